"""Names, email addresses, phone numbers, addresses, codes and choices, as STTs write them."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from task_kit import Asker

from trio_agent import ConfigError
from trio_agent.tasks import (
    AskAddress,
    AskChoice,
    AskCode,
    AskEmail,
    AskName,
    AskPhone,
    AskYesNo,
)
from trio_agent.testing import open_chat

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)

NAMES = """
John Smith | yes = John Smith
my name is john smith | that's me = John Smith
JOHN SMITH | yes = John Smith
Hi, yes, this is Mary-Jane O'Brien. | Yes, perfect. = Mary-Jane O'Brien
Jo Lee | Yes. What time do you close? = Jo Lee
It's María de la Cruz, thanks. | yes = María de la Cruz
Um, Will McDonald | yes = Will McDonald
Sandra Oh | yes = Sandra Oh
Anna Person | yes = Anna Person
Mike Oscar | yes = Mike Oscar
John F. Kennedy | yes = John F Kennedy
first name John, last name Smith | yes = John Smith
John | Smith | yes = John Smith
John Smith, S M Y T H | yes = John Smyth
John Smith. That's S-M-Y-T-H. | yes = John Smyth
Jon Smith, spelled j o h n s m y t h | yes = John Smyth
J-O-H-N S-M-I-T-H | yes = John Smith
J O H N, S M I T H | yes = John Smith
k as in kilo, e, double l, y | yes = Kelly
K for kilo, I for India, M for Mike. | yes = Kim
B as in Peter, A, T | yes = Pat
sierra mike yankee tango hotel | yes = Smyth
John Smith with a Y | yes = John Smyth
Catherine with a K, Jones | yes = Katherine Jones
John Smith, sorry, Smyth | yes = John Smyth
John Smith | no, it's Smyth with a y | yes = John Smyth
John Smith | No, it's Smith with a Y. | yes = John Smyth
John Smith | it's Smyth with a y | yes = John Smyth
John Smith | no, with a y | yes = John Smyth
John Smith | Yes, but Smith with a Y | yes = John Smyth
John Smith | No, S M Y T H E | yes = John Smythe
John Smith | no, the last name is Jones | yes = John Jones
John Smith | No, Joan, not John | yes = Joan Smith
John Smith | No, Jon without the h | yes = Jon Smith
John Smith | No, it's Jane Doe. | yes = Jane Doe
John Smith | No, that's wrong. | Jane Doe | yes = Jane Doe
Sara Lee | no, Sara with an h | yes = Sarah Lee
Ann Lee | no, Ann with an e | yes = Anne Lee
Steven King | no, Steven with a ph | yes = Stephen King
Philip Hall | no, Philip with two l's | yes = Phillip Hall
get me a person | why do you need that | I already told you = NoAnswer: not_understood
I have a question | What? | I'd rather not say = NoAnswer: not_understood
"""
EMAILS = """
John.Smith@Example.com. | yes = john.smith@example.com
john dot smith at example dot com | Yes, that's right. = john.smith@example.com
JOHN DOT SMITH AT EXAMPLE DOT COM | yes = john.smith@example.com
Sure, my email address is john.smith at example.com, thanks. | yes = john.smith@example.com
You can reach me at jo at example dot co dot uk | yes = jo@example.co.uk
It's john smith@example.com | yes = johnsmith@example.com
John, dot, Smith. At example. Dot com. | yes = john.smith@example.com
k as in kilo, e, double l, y at example dot com | yes = kelly@example.com
K-E-L-L-Y at example dot org, all lowercase | yes = kelly@example.org
a n n a at example dot com | yes = anna@example.com
j a n e dot d o e at g m a i l dot c o m | yes = jane.doe@gmail.com
maria dot m a r t i n at example dot com | yes = maria.martin@example.com
first dot last at example dot com | yes = first.last@example.com
bil, double l, at example dot com | yes = bill@example.com
it's a n n a at example dot com | yes = anna@example.com
j underscore doe eighty-five at my dash site dot net | yes = j_doe85@my-site.net
bob one two three plus shop at g mail dot com | yes = bob123+shop@gmail.com
mike at hotel dot com | yes = mike@hotel.com
hello at example dot com | yes = hello@example.com
agent at example dot com | yes = agent@example.com
no.reply@example.com | yes = no.reply@example.com
john smith, that's s m y t h, at example dot com | yes = johnsmyth@example.com
john dot smith with a y at example dot com | yes = john.smyth@example.com
john at example com | yes = john@example.com
john dot smith | at example dot com | yes = john.smith@example.com
j o h n | at | example | dot com | yes = john@example.com
john | example dot com | yes = john@example.com
john | john at example dot com | yes = john@example.com
jo at example dot co | dot uk | yes = jo@example.co.uk
john at gmail dot com, sorry, at yahoo dot com | yes = john@yahoo.com
john.smith@example.com | no, it's Smyth with a y | yes = john.smyth@example.com
johnsmith@example.com | no, it's Smith with a y | yes = johnsmyth@example.com
john.smith@example.com | no, s m y t h | yes = john.smyth@example.com
john.smith@example.com | No, dot org. | yes = john.smith@example.org
john.smith@gmail.com | no, it's yahoo, not gmail | yes = john.smith@yahoo.com
john.smith@gmail.com | no, at outlook dot com | yes = john.smith@outlook.com
john.smith@example.com | no, there's no dot | yes = johnsmith@example.com
john.smith@example.com | no, underscore, not dot | yes = john_smith@example.com
cate@example.com | no, the first letter is k as in kilo | yes = kate@example.com
john@example.com | No, it's jane at example dot org | yes = jane@example.org
john@example.com | no | jane@example.org | yes = jane@example.org
I don't have one | why do you need that | get me a person = NoAnswer: not_understood
"""
PHONES = """
(202) 555-0123 | yes = 2025550123
It's two oh two, triple five, oh one twenty-three. | yes = 2025550123
202 | 555 | 0123 | yes = 2025550123
202 | 202 555 0123 | yes = 2025550123
020 7946 | 0958 | yes = 02079460958
[keypad] 2025550123 | [keypad] 1 = 2025550123
+1 202-555-0123 | yes = +12025550123
plus four four | twenty, 7946 0958 | yes = +442079460958
+1 202 555 0124 | no, the last digit is three | yes = +12025550123
202 555 0124, sorry, 0123 | yes = 2025550123
202 555 0124 | no, the last digit is five | yes = 2025550125
202 555 0124 | No, the last one is a 5, not a 4. | yes = 2025550125
202 555 0124 | the last four digits are 9876 | yes = 2025559876
202 555 0124 | no, the first digit is three | yes = 3025550124
202 555 0124 | no, the third digit should be 7 | yes = 2075550124
202 555 0124 | no, the second to last digit is nine | yes = 2025550194
202 555 0124 | no, the area code is 415 | yes = 4155550124
202 555 0124 | no, it's 556, not 555 | yes = 2025560124
202 555 0124 | no, 0123 | yes = 2025550123
202 555 0124 | 202 555 0123 | yes = 2025550123
202 556 | no, the last digit is five | 0123 | yes = 2025550123
I have been waiting for two hours now | 202 555 0123 | yes = 2025550123
"""
ADDRESSES = """
12 Main Street, Springfield, IL 62704. | yes = 12 Main Street, Springfield, IL 62704
I live at one twenty three main street springfield | yes = 123 Main Street Springfield
It's 1205 N. Main St., Apt 4B, Austin, TX 78701 | yes = 1205 N Main St, Apt 4B, Austin, TX 78701
forty two fifth avenue in new york | yes = 42 5th Avenue, New York
221 B Baker Street, London NW1 6XE | yes = 221B Baker Street, London NW1 6XE
12 Main Street | Springfield | six two seven oh four | yes = 12 Main Street, Springfield 62704
12 | Main Street | It's in Springfield. | yes = 12 Main Street, Springfield
10 Well Street, Tulsa, OK 74101 | yes = 10 Well Street, Tulsa, OK 74101
5 High Street, Columbus, OH 43215. | yes = 5 High Street, Columbus, OH 43215
Rose Cottage | Ambridge | yes = Rose Cottage, Ambridge
12 Smith Road, that's S M Y T H, Leeds | yes = 12 Smyth Road, Leeds
40 Main Street, Springfield | no, fourteen | yes = 14 Main Street, Springfield
40 Main Street, Springfield | no, it's 14, not 40 | yes = 14 Main Street, Springfield
40 Main Street, Springfield | no, 14 Main Street | yes = 14 Main Street, Springfield
40 Main Street, Springfield | No, it's Elm Street. | yes = 40 Elm Street, Springfield
40 Main Street, Springfield | no, the city is Boston | yes = 40 Main Street, Boston
40 Main Street, Springfield | apartment five | yes = 40 Main Street, Apartment 5, Springfield
4 Elm Road, Salem 01970 | no, the zip code is 01971 | yes = 4 Elm Road, Salem 01971
4 Elm Road, Salem 01970 | no, the last digit is five | yes = 4 Elm Road, Salem 01975
4 Smith Road, Salem | no, it's Smith with a y | yes = 4 Smyth Road, Salem
4 Elm Road, Salem | no, 9 Oak Lane, Dover | yes = 9 Oak Lane, Dover
get me a person | why do you need that | I'm not telling you = NoAnswer: not_understood
"""
CODES = """
X7K-9P2 | yes = X7K9P2
It's x7k9p2. | yes = X7K9P2
x-ray seven kilo nine papa two | yes = X7K9P2
X as in x-ray, 7, K as in kilo, 9, P for Peter, 2 | yes = X7K9P2
My booking reference is abc 123 | yes = ABC123
A B C one two three | yes = ABC123
ABC | one twenty-three | yes = ABC123
a double l, double oh seven | yes = ALL007
O as in Oscar, one, oh, two, zed, double you | yes = O102ZW
It's a 482913 | yes = 482913
four eight two | nine one three | yes = 482913
[keypad] 482913 | [keypad] 1 = 482913
ABN123 | no, M as in Mike, not N | yes = ABM123
ABC123 | no, the second letter is D as in delta | yes = ADC123
ABC123 | no, the last digit is five | yes = ABC125
I need a minute | I lost my bag | ABC123 | yes = ABC123
"""
SEATS = """
Window. = window
I'd like the aisle, please = aisle
Can I have the window? = window
not the window, the aisle = aisle
window, sorry, aisle = aisle
the second one = aisle
number one = window
the last one = extra legroom
legroom = extra legroom
[keypad] 2 = aisle
the corridor side = aisle
isle | yes = aisle
window or aisle | How much is extra legroom? | window = window
I don't want the window | [keypad] 7 | banana = NoAnswer: not_understood
"""
LETTERS = """
A. = a
b = b
I'll take B, please. = b
option a = a
get me a person | I have a question | b = b
"""
TIMES = """
ten = 10:00
Two thirty, please = 2:30
ten o'clock = 10:00
the first one = 10:00
"""
WHO = """
Speaking. = True
This is she. = True
this is her = True
That's me. = True
Yes, speaking = True
It's me, how can I help? = True
Maria speaking. = True
This is Maria. = True
Yes, this is Maria Lopez. = True
You're speaking to her. = True
I am. = True
Yes. Who is calling? = True
Yes, you're speaking to Maria. = True
No, this is her husband. = False
That's not me. = False
Wrong number. = False
Yes, this is her husband | no = False
Yeah, I'm Maria's daughter | no = False
This is her mother speaking | no = False
Yes, this is John. | no = False
John speaking | no = False
Yes, I'll get her | no = False
Yeah, she's right here | no = False
Yes, one moment | no = False
Who's speaking? | no = False
"""
AGREEING = """
Speaking. | no = False
Sure, how much is it? | no = False
Yes, I am happy with that = True
Yes, this is her husband | no = False
No, get me a person | yes = True
"""
seats = {"window": [], "aisle": ["corridor"], "extra legroom": []}
TABLES = [
    (partial(AskName, "Name?"), NAMES),
    (partial(AskEmail, "Email?"), EMAILS),
    (partial(AskPhone, "Phone?"), PHONES),
    (partial(AskAddress, "Address?"), ADDRESSES),
    (partial(AskCode, "Code?", length=6), CODES),
    (partial(AskChoice, "Seat?", seats), SEATS),
    (partial(AskChoice, "Which?", ["a", "b"]), LETTERS),
    (partial(AskChoice, "When?", ["10:00", "2:30"]), TIMES),
    (partial(AskYesNo, "Is this Maria?"), WHO),
    (partial(AskYesNo, "Hello. Am I speaking with Maria Lopez?"), WHO),
    (partial(AskYesNo, "Do you agree to the terms?"), AGREEING),
]


async def outcome(task, turns):
    """What the task gives at the last turn, and not before."""
    agent = Asker(task)
    async with open_chat(agent, llm=None) as chat:
        for text in turns:
            if agent.outcomes:
                return f"{agent.outcomes[0]}, too early"
            reply = (await chat.send(text)).reply
    return str(agent.outcomes[0]) if agent.outcomes else f"still asking: {reply}"


@pytest.mark.parametrize(("make", "table"), TABLES, ids=[make.args[0] for make, _ in TABLES])
async def test_ways_to_answer(autojump_clock, make, table):
    rows = [line.split(" = ") for line in table.strip().splitlines()]
    got = [(turns, await outcome(make(), turns.split(" | ")), right) for turns, right in rows]
    assert not (wrong := [row for row in got if row[1] != row[2]]), "\n".join(map(str, wrong))


@pytest.mark.parametrize(
    ("task", "value", "said"),
    [
        (AskName("?"), "Jo Lee", "Jo Lee, spelled J O, L E E"),
        (AskEmail("?"), "j.o1@gmail.com", "J dot O 1, at gmail dot com"),
        (AskEmail("?"), "jo@ab.org", "J O, at A B dot org"),
        (
            AskPhone("?"),
            "+15550123456",
            "plus one, five five five, zero one two, three four five six",
        ),
        (AskCode("?"), "AB120000", "A B one two, zero zero zero zero"),
    ],
)
def test_read_backs(task, value, said):
    assert task.spoken(value) == said


@seeded
@given(st.text("ABCDEFGHJKLMNPQRSTUVWXYZ0123456789", min_size=1, max_size=20))
def test_a_code_survives_its_own_read_back(code):
    task = AskCode("?", length=len(code))
    assert task._read(task.spoken(code), None).value == code


VOCABULARY = (
    "no not with a an y at dot double oh o as in kilo is the last first - , . @ 1 st street"
)
babble = st.lists(st.sampled_from(VOCABULARY.split())).map(" ".join) | st.text()


@seeded
@given(babble)
def test_any_text_can_be_read_and_can_correct(text):
    known = ["Jo Lee", "jo@example.com", "2025550123", "4 Elm Road, Salem", "ABC123", "aisle"]
    for (make, _), value in zip(TABLES, known, strict=False):
        task = make()
        for reading in (task._read(text, None), task._correct(text, value)):
            assert getattr(reading, "value", "none").strip()


@pytest.mark.parametrize("choices", ["ab", ["a"], ["a", "A"], ["a", ""], [1, 2], None])
def test_bad_choices_are_named(choices):
    with pytest.raises(ConfigError, match="choices must be two or more"):
        AskChoice("Which?", choices)
