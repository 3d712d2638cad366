"""Reading answers: what people say, and round trips through the ways that STTs write it."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trio_agent.tasks import AskDate, AskDigits
from trio_agent.tasks._dates import MONTHS, DateReader, Parts
from trio_agent.tasks._digits import read_digits
from trio_agent.tasks._yes_no import read_yes_no

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
TODAY = date(2030, 6, 12)  # A Wednesday.

YES = """Yes. | Yeah, that's right | yep | Uh-huh. | Mm-hmm | That's correct. | Sure, why not?
 | OK | Yes, please. | Of course! | That’s it | It is. | I think so | No problem. | um, yes it is
 | Sounds good, thanks | No, sorry, I mean yes | That's the one. | [keypad] 1
 | Yes I'd like a slot | y | You got it | Okay, yes | All right. | Okay, thanks"""
NO = """No. | no, that's not right | That's not right. | That isn't correct | Nope | Wrong.
 | I don't think so | Absolutely not! | No thanks | not quite | Yes, wait, no | It isn't
 | No, it's the fourth | That's not my number | You got it wrong | I'd rather not | [keypad] 2
 | No, please don't | Sorry, no. | not okay | No, I'm not | No, sorry
 | Okay, wrong number | not yet"""
NEITHER = """I'm not sure | I don't know | maybe | No idea | My right leg hurts | What? | yes no
 | Yes, but the year is off | That's not wrong | nobody | yesterday | [keypad] 12 | Yes. Wait.
 | I didn't hear you | Thank you. | Please | ... | Yeah, that's not right | Is that right?
 | Okay, so what time? | Yes, hold on | I'm good"""


@pytest.mark.parametrize(("texts", "verdict"), [(YES, True), (NO, False), (NEITHER, None)])
def test_yes_and_no(texts, verdict):
    read = {text.strip(): read_yes_no(text) for text in texts.split("|")}
    assert read == dict.fromkeys(read, verdict)


@seeded
@given(
    st.sampled_from(["", "um, ", "well ", "No, ", "yes, ", "Okay. "]),
    st.sampled_from(["that's not", "that isn't", "it is not", "not", "I don't think that's"]),
    st.sampled_from(["", "quite ", "really "]),
    st.sampled_from(["right", "correct", "okay", "fine", "good"]),
    st.sampled_from(["", ".", " at all", ", thanks", " for me"]),
)
def test_a_denial_is_never_a_yes(opening, denial, degree, good, ending):
    assert read_yes_no(f"{opening}{denial} {degree}{good}{ending}") is not True


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("five five five, 0 1 double 2", ["5550122"]),
        ("It's (202) 555-0123.", ["2025550123"]),
        ("Oh one twenty-three", ["0123"]),
        ("twenty, three", ["203"]),
        ("triple five oh one double oh", ["5550100"]),
        ("eight hundred five five five", ["800555"]),
        ("five hundred and five", ["505"]),
        ("five hundred fifty-five", ["555"]),
        ("one thousand two hundred thirty-four", ["1234"]),
        ("ninety-nine hundred", ["9900"]),
        ("5,550,123", ["5550123"]),
        ("one to three for five", ["12345"]),
        ("Oh, it's 12, for sure", ["12"]),
        ("One moment, um, 12", ["12"]),
        ("my ten-digit number is 12", ["12"]),
        ("the last four are 0123", ["0123"]),
        ("0124, sorry, 0123", ["0124", "0123"]),
        ("not 0124, 0123", ["0123"]),
        ("５５５", ["555"]),
        ("[keypad] 0123", ["0123"]),
        ("[keypad] 99*0123", ["0123"]),
        ("[keypad] 1A", []),
        ("No, that's the wrong one.", []),
        ("Oh.", []),
        ("I want to go too", []),
    ],
)
def test_digits(text, digits):
    assert read_digits(text) == digits


UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
ODD_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth"}
ODD_ORDINALS |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth"}


def in_words(n):
    if n < 20:
        return [*UNITS, *TEENS.split()][n]
    return TENS.split()[n // 10 - 2] + (f"-{UNITS[n % 10]}" if n % 10 else "")


def ordinal(n):
    head, dash, last = in_words(n).rpartition("-")
    return head + dash + ODD_ORDINALS.get(last, last.replace("ty", "tie") + "th")


def pair_in_words(n):
    return in_words(n) if n > 9 else f"oh {UNITS[n]}"


digit, pair = st.integers(0, 9), st.integers(10, 99)
groups = st.one_of(
    st.text("0123456789", min_size=1, max_size=4).map(lambda text: (text, text)),
    digit.map(lambda n: (str(n), UNITS[n])),
    digit.map(lambda n: (f"{n}{n}", f"double {UNITS[n]}")),
    digit.map(lambda n: (f"{n}{n}{n}", f"Triple {n}")),
    digit.map(lambda n: (f"0{n}", f"oh {n}")),
    pair.map(lambda n: (str(n), in_words(n) + ("," if n % 10 == 0 else ""))),
)


@seeded
@given(st.lists(groups, min_size=1, max_size=8), st.sampled_from([" ", ", ", "-", ". ", " um "]))
def test_digits_survive_any_mix_of_spellings(parts, gap):
    text = gap.join(said for _, said in parts)
    assert read_digits(f"It's {text}.") == ["".join(digits for digits, _ in parts)]


@seeded
@given(st.text("0123456789", min_size=1, max_size=64))
def test_digits_are_read_back_as_they_are(digits):
    assert read_digits(AskDigits("?").spoken(digits)) == [digits]


def outcome(*turns, **settings):
    reader, parts = DateReader(TODAY, **settings), Parts()
    for text in turns:
        if (parts := reader.read(text, parts)) is None:
            return "unread"
    return reader.missing(parts) or str(reader.resolve(parts) or "impossible")


@pytest.mark.parametrize(
    ("when", "turns", "expected"),
    [
        ("past", "March third nineteen eighty-five", "1985-03-03"),
        ("past", "I was born on the 21st of Sept. 2005.", "2005-09-21"),
        ("past", "May twenty two thousand and five", "2005-05-20"),
        ("past", "May twenty-second, two thousand", "2000-05-22"),
        ("past", "May I say June first nineteen oh five", "1905-06-01"),
        ("past", "Oh, March 3rd, 19, 85", "1985-03-03"),
        ("past", "Oh, 3rd of March 1985", "1985-03-03"),
        ("past", "three nineteen eighty-five", "1985-03-19"),
        ("past", "the third of the fourth, eighty-five", "1985-04-03"),
        ("past", "oh three two five one nine eight five", "1985-03-25"),
        ("past", "March 3rd, '45", "1945-03-03"),
        ("past", "June 12th, 30", "2030-06-12"),
        ("past", "June 13th, 30", "1930-06-13"),
        ("past", "March 3rd, sorry, 4th, 1985", "1985-03-04"),
        ("past", "March 3rd 1985 | no, not the 3rd, the 4th", "1985-03-04"),
        ("past", "March 3rd 1985 | No, eighty-six", "1986-03-03"),
        ("past", "March 3rd", "year"),
        ("past", "March 3rd | twelve", "2012-03-03"),
        ("past", "March nineteen eighty-five", "day"),
        ("past", "March 19, 85", "1985-03-19"),
        ("past", "1985 | March | nine", "1985-03-09"),
        ("past", "3/4/85", "month"),
        ("past", "3/4/85 | April", "1985-04-03"),
        ("past", "[keypad] 03041985 | [keypad] 3", "1985-03-04"),
        ("past", "[keypad] 19850304", "1985-03-04"),
        ("past", "February 29th 1985", "impossible"),
        ("past", "13/13/1985", "impossible"),
        ("past", "March 3rd 2031", "impossible"),
        ("past", "March or April", "unread"),
        ("past", "Wait a second", "unread"),
        ("past", "I am 45 years old", "unread"),
        ("any", "March 3rd, 85", "year"),
        ("any", "yesterday", "2030-06-11"),
        ("future", "the day after tomorrow", "2030-06-14"),
        ("future", "Tomorrow at ten thirty", "2030-06-13"),
        ("future", "I may come June 20th, 2 o'clock", "2030-06-20"),
        ("future", "tomorrow 9", "unread"),
        ("future", "Wednesday", "2030-06-19"),
        ("future", "March 3rd 10:30", "2031-03-03"),
        ("future", "February 29th", "2032-02-29"),
        ("future", "Friday the 14th | June", "2030-06-14"),
        ("future", "Thursday, June 14th", "impossible"),
        ("future", "a week from tomorrow", "unread"),
        ("future", "Monday or Tuesday", "unread"),
        ("future", "yesterday", "impossible"),
    ],
)
def test_dates(when, turns, expected):
    assert outcome(*turns.split(" | "), when=when) == expected


births = st.dates(date(1931, 1, 1), TODAY)


@seeded
@given(births, st.data())
def test_a_date_survives_any_mix_of_spellings(day, data):
    century, short = divmod(day.year, 100)
    years = [str(day.year), f"{in_words(century)} {pair_in_words(short)}"]
    years += [f"'{short:02}", pair_in_words(short), " ".join(UNITS[int(n)] for n in str(day.year))]
    if century == 20:
        years.append("two thousand" + (f" and {in_words(short)}" if short else ""))
    year = data.draw(st.sampled_from(years))
    month = data.draw(st.sampled_from([MONTHS[day.month - 1], MONTHS[day.month - 1][:3]]))
    nth = data.draw(st.sampled_from([ordinal(day.day), f"{day.day}th", str(day.day)]))
    form = data.draw(st.sampled_from(["{0} {1}, {2}", "the {1} of {0} {2}", "{0} the {1}, {2}."]))
    assert outcome(form.format(month, nth, year), when="past") == str(day)
    assert outcome(AskDate("?").spoken(day)) == outcome(day.isoformat()) == str(day)


@seeded
@given(births, st.sampled_from(["{}/{}/{}", "{:02}.{:02}.{}", "[keypad] {:02}{:02}{}"]))
def test_the_order_of_month_and_day_is_never_guessed(day, form):
    for order, fields in {
        "month_first": (day.month, day.day),
        "day_first": (day.day, day.month),
    }.items():
        text = form.format(*fields, day.year)
        assert outcome(text, order=order) == str(day)
        if day.day > 12 or day.day == day.month:
            assert outcome(text) == str(day)
        else:
            assert (outcome(text), outcome(text, MONTHS[day.month - 1])) == ("month", str(day))


VOCABULARY = "oh double hundred thousand and twenty first may no not 0 19 00 1985 99999999999 , ² ٣"
babble = st.lists(st.sampled_from(VOCABULARY.split())).map(" ".join) | st.text()


@seeded
@given(babble, babble)
def test_any_text_can_be_read(first, second):
    assert read_yes_no(first) in (True, False, None)
    assert set("".join(read_digits(first))) <= set("0123456789")
    found = outcome(first, second, when="past")
    assert found.isalpha() or date.fromisoformat(found) <= TODAY
