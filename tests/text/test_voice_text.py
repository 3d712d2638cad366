"""From an LLM's tokens to the text that is read and the text that is said."""

import random

import pytest

from trio_agent import ToolSchema
from trio_agent.actors.text.hidden import HiddenTextFilter
from trio_agent.actors.text.sentences import SentenceSplitter
from trio_agent.actors.text.timing import TimedText
from trio_agent.actors.text.voice_text import VoiceText
from trio_agent.actors.text.words import split_words, word_ends

TOOLS = [ToolSchema("book", "", {"properties": {"day": {}, "people": {}}})]


def prepare(*tokens, language=None, names=None, normalize=False, ssml=True, brackets=False):
    hidden, splitter = HiddenTextFilter(TOOLS), SentenceSplitter()
    splitter.language = language
    shown = [*map(hidden.push, tokens), hidden.finish()]
    sentences = [piece for text in shown for piece in splitter.push(text)] + splitter.finish()
    text = VoiceText(language, names or {}, True, normalize)
    pieces = [text.prepare(sentence) for sentence in sentences]
    said = [text.for_voice(p.spoken, takes_ssml=ssml, takes_bracket_tags=brackets) for p in pieces]
    return pieces, [each for each in said if each]


def said(text, **more):
    return " ".join(prepare(text, **more)[1])


def read(text, **more):
    return "".join(piece.written for piece in prepare(text, **more)[0])


LITERAL = [
    "To go back, press *.",
    "Press this key: *.",
    "Dial *67, then the number. Or dial *82.",
    'Press "*" or "#", never "*" twice.',
    "Dial *123*456# or *#06#.",
    "Delete *.txt, *.md and *.* now.",
    "So x**2 + y**2 is 5 * 5, and 2*3*4 is more.",
    "It takes *args and **kwargs. That is all.",
    "The card is ****1234, or **** 1234.",
    "Terms apply*. Ask _us or my_name here.",
    "Please say [yes] or [no].",
    "Dear <name>, hello. Bye.",
    "Use List<int> if x < 3 and y > 2.",
    "You can book(s) or rebook(1) a table {if you like}.",
    'It gave {"colour": "red"} back.',
]


@pytest.mark.parametrize("text", LITERAL)
def test_what_is_not_markup_is_said_and_read(text):
    assert said(text) == read(text) == text


MARKDOWN = {
    "It is ~~$50~~ $40.": "It is $40.",
    "~~Monday, at 9. No wait.~~ Tuesday.": "Tuesday.",
    "Now <del>ten</del> five.": "Now five.",
    "**Sure, I can. Really.** Dial *67, it is *free*.": (
        "Sure, I can. Really. Dial *67, it is free."
    ),
    "It is *very, very good. Yes*, and **$5, or less**.": (
        "It is very, very good. Yes, and $5, or less."
    ),
    "***All*** of **it *now***, un**believ**able": "All of it now, unbelievable",
    "**Press ***, then `__init__` or `*.py*`.": "Press *, then __init__ or *.py*.",
    'A \\*star\\* and (**"this"**) and **Note:**read': 'A *star* and ("this") and Note:read',
    "这是**重点**内容。": "这是重点内容。",
    "See [the menu](http://a.org) or [help][1].": "See the menu or help 1.",
}


@pytest.mark.parametrize(("text", "spoken"), MARKDOWN.items())
def test_paired_markers_are_markdown_and_stay_in_the_written_text(text, spoken):
    assert (said(text), read(text)) == (spoken, text)


TAGGED = {
    "Good one! [laughter] Anything else?": "Good one! Anything else?",
    "[sighs, then smiles] Well [Pause], I see [laughs].": "Well, I see.",
    "[strong French accent] Hello.": "Hello.",
    'Hello. <break time="0.5s"/> How are you?': "Hello. How are you?",
    "<whisper>No, really. Yes.</whisper> Hi.": "No, really. Yes. Hi.",
    "One<break/>two.": "One two.",
    '<emotion value="happy"/> Great news.': "Great news.",
    '<prosody rate="slow">Wait. Listen,\nplease.</prosody> Now go.': (
        "Wait. Listen,\nplease. Now go."
    ),
    "Your code is <spell>AB, CD</spell>.": "Your code is AB, CD.",
}


@pytest.mark.parametrize(("text", "written"), TAGGED.items())
def test_tags_are_for_a_voice_that_takes_them(text, written):
    assert read(text) == written
    assert said(text, brackets=True) == " ".join(text.split())
    assert not set("<>[]") & set(said(text, ssml=False))


def test_an_element_is_one_piece_and_ends_its_sentence():
    element = '<say-as interpret-as="a, b">Yes, 4155550123. No.</say-as>'
    assert prepare(f"{element} Next.", normalize=True)[1] == [element, "Next."]


def test_spelling_and_aliases_are_done_for_a_voice_without_ssml():
    text = 'It is <spell>AB, CD</spell> at <sub alias="the web">WWW</sub>.'
    assert (said(text, ssml=False), read(text)) == (
        "It is A B, C D at the web.",
        "It is AB, CD at WWW.",
    )


HIDDEN = [
    "<|channel>thought\nThey want hours.<channel|>",
    "<think>Hm. 1 < 2.</think>",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>",
    '<tool_call>{"name": "other"}</tool_call>',
    "<function=book>{}</function>",
    'book({"day": "Mon :) \\" }"})',
    "functions.book(day='Mon', people=2)",
    "book()",
    'to=functions.book {"day": "Mon"}',
    '{"name": "book", "arguments": {"day": "Mon"}}',
    '{\n "day": "Mon"}',
    "```tool_code\nprint(default_api.book())\n```",
    "<|im_end|>",
]


@pytest.mark.parametrize("hidden", HIDDEN)
def test_reasoning_and_written_calls_are_neither_said_nor_read(hidden):
    text = f"Well. {hidden}We open at nine."
    assert said(text) == read(text) == "Well. We open at nine."


def test_hidden_text_that_is_cut_off_stays_hidden():
    assert [read(f"Hi. {rest}") for rest in ("<think>So", 'book({"da', "<th")] == [
        "Hi. ",
        "Hi. ",
        "Hi. <th",
    ]


FORMS = {
    "Call (415) 555-0123.": "Call 4 1 5, 5 5 5, 0 1 2 3.",
    "Try +44 20 7946 0958 or 1-800-555-0199": (
        "Try plus 4 4, 2 0, 7 9 4 6, 0 9 5 8 or 1, 8 0 0, 5 5 5, 0 1 9 9"
    ),
    "It is 4155550123.": "It is 4 1 5, 5 5 5, 0 1 2 3.",
    "Your code is: **482913**.": "Your code is: 4 8 2, 9 1 3.",
    "Order #4521, card ending in 4242, seat X7K-9P2.": (
        "Order number 4 5 2 1, card ending in 4 2 4 2, seat X 7 K, 9 P 2."
    ),
    "Pay $1,234.50, $1, $0.99 or £3.01.": (
        "Pay 1,234 dollars and 50 cents, 1 dollar, 99 cents or 3 pounds and 1 penny."
    ),
    "A $5 fee, $10-$20, €1.5M, USD 9.00/mo, -$3.": (
        "A 5 dollar fee, 10 to 20 dollars, 1.5 million euros, 9 dollars per month, minus 3 dollars."
    ),
    "On 2027-03-01 or 12/25/2026.": "On March 1st, 2027 or December 25th, 2026.",
    "From Jan. 22 to 3 March, or May 11-13.": (
        "From January 22nd to the 3rd of March, or May 11th to 13th."
    ),
    "At 9:00 AM, 9:05 or 10:00.": "At 9 AM, 9 oh 5 or 10 o'clock.",
    "At 1205 N. Main St., Apt. 4, Austin, TX 78701.": (
        "At 12 oh 5 North Main Street, Apartment 4, Austin, Texas 7 8 7 0 1."
    ),
    "See Dr. Lee at 221B Elm Dr.": "See Dr. Lee at 2 21 B Elm Drive.",
    "Seat A1B2C.": "Seat A, 1 B 2 C.",
    "At 10 Elm St. We open.": "At 10 Elm Street. We open.",
    "London SW1A 1AA": "London S, W, 1, A, 1, A, A",
}


@pytest.mark.parametrize(("text", "spoken"), FORMS.items())
def test_numbers_are_said_as_people_say_them(text, spoken):
    assert (said(text, normalize=True), read(text, normalize=True)) == (spoken, text)


@pytest.mark.parametrize(
    "text",
    [
        "From 1990-2020 we sold 4521 beds, 1,234,567 pins and 2000000 nails.",
        "Pi is 3.14159265, and 3/4 of 100-2000 is at 192.168.1.10.",
        "COVID-19, MP3, 500MB, 9AM-5PM and 10:30 in March 2027.",
        "See a.org/?id=4155550123@x or https://a.org/2027-03-01 or b12c34@x.org.",
        "Your order is 1500 dollars.",
    ],
)
def test_plain_numbers_are_left_to_the_voice(text):
    assert said(text, normalize=True) == text


def test_the_language_decides_a_dates_order_and_which_rules_apply():
    assert said("3/4/2027", normalize=True, language="en-GB") == "the 3rd of April 2027"
    german = said("5 € am 3/4/2027 unter 030 123456", normalize=True, language="de")
    assert german == "5 € am 3/4/2027 unter 0 3 0, 1 2 3, 4 5 6"


def test_pronunciations_match_whole_words_and_the_longest_first():
    names = {
        "Nguyen": "Win",
        "US": "U S",
        "SQL": "sequel",
        "SQL Server": "it",
        "C++": "C plus plus",
    }
    text = "NGUYEN's US team told us of SQL Server, MySQL, SQL and C++."
    assert said(text, names=names) == "Win's U S team told us of it, MySQL, sequel and C plus plus."
    assert said("去重庆吧", names={"重庆": "崇庆"}) == "去崇庆吧"
    assert said("Pay $5", names={"$5": "a fiver"}, normalize=True) == "Pay a fiver"


@pytest.mark.parametrize("seed", range(4))
def test_neither_text_depends_on_how_the_tokens_were_split(seed):
    rng = random.Random(seed)
    whole = [*LITERAL, *MARKDOWN, *TAGGED, *HIDDEN, *FORMS, "am 3. Oktober", "สวัสดีค่ะ ยินดี"]
    atoms = [*whole, *" ".join(whole).split(" "), *"\n*_~`<>[]{}."]
    for _ in range(100):
        text = "".join(rng.choice(atoms) + rng.choice(["", " "]) for _ in range(rng.randrange(12)))
        cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randrange(80)))
        tokens = [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
        more = {"normalize": True, "names": {"Lee": "Li"}, "language": rng.choice([None, "de"])}
        pieces, spoken = prepare(*tokens, **more)
        assert (pieces, spoken) == prepare(text, **more)
        timed = TimedText(split_words)
        for piece in pieces:
            timed.add_text(piece.written, piece.rewrites)
        ends = [word.end for word in timed.words(10.0)]
        assert len(ends) == len(word_ends(timed.text)) and ends == sorted(ends)
