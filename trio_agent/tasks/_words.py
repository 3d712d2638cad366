"""What all the readers of answers share: plain text, corrections, and numbers in words."""

import re
import unicodedata

from attrs import frozen

_LONGEST_ANSWER = 1000
_KEYPAD = "[keypad]"
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_SMALL_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth "
    "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_CARDINALS = {word: n for n, word in enumerate(_SMALL.split())} | {"nought": 0, "niner": 9}
_CARDINALS |= {word: n * 10 for n, word in enumerate(_TENS.split(), 2)}
_ORDINALS = {word: n for n, word in enumerate(_SMALL_ORDINALS.split(), 1)} | {"thirtieth": 30}
_SOUND_ALIKES = {"to": "two", "too": "two", "for": "four", "won": "one", "ate": "eight"}
_SCALES = {"hundred": 100, "thousand": 1000}
_REPEATS = {"double": 2, "triple": 3, "treble": 3}

IDIOMS = re.compile(
    r"\b(?:(?:just |wait )?(?:a|one) (?:moment|minute|second|sec|more time)|no problem"
    r"|one of|(?<=n't have )one|(?<=n't got )one"
    r"|(?<!ends )(?:wrong|right|that|this|other|another|new|old|which|no|that's the) one(?= *[.!?]"
    r"| *$|, *(?:it|sorry|no))|u+[hm]+|erm?|hm+)\b",
    re.IGNORECASE,
)
CORRECTION = re.compile(
    r"(?<![@_])\b(?:no|sorry|wait|actually|i meant?|make that|scratch that|oops)\b(?!\S*@)",
    re.IGNORECASE,
)
_DENIED = re.compile(r"(?:\bnot|n't)\b.*?(?=[,.;!?]|\bbut\b|\bit's\b|\bit is\b|$)")
_TOKEN = re.compile(r"[0-9]+(?:st|nd|rd|th)?|[^\W0-9_]+(?:'[a-z]+)?|[,./;-]")


@frozen
class Number:
    digits: str
    """With any zeros that it was written with."""
    ordinal: bool = False


def tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_LONGEST_ANSWER]).replace("’", "'").strip()


def plain(text: str) -> str:
    return tidy(text).casefold()


def keys_in(text: str) -> str | None:
    """The keys of a keypad turn. A star starts again."""
    return text.removeprefix(_KEYPAD).rpartition("*")[2].strip() if _KEYPAD in text else None


def versions(text: str) -> list[str]:
    """The parts of an answer, each correcting the one before, without what is denied."""
    return CORRECTION.split(_DENIED.sub(" ", IDIOMS.sub(" ", text)))


def with_numbers(text: str) -> list[Number | str]:
    """The words and punctuation of `text`, with each number as one item."""
    words = _as_meant(_TOKEN.findall(re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text)))
    words.reverse()
    items: list[Number | str] = []
    while words:
        if words[-1] in _REPEATS and _is_numeric(_peek(words, 1)):
            times, digits = _REPEATS[words.pop()], _take_small(words).digits
            items += [Number(digits[0])] * times + [Number(digit) for digit in digits[1:]]
        else:
            items.append(_take_number(words) if _is_numeric(words[-1]) else words.pop())
    return items


def is_number_word(word: str) -> bool:
    return _is_numeric(word) or word in _SCALES or word in _REPEATS


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:'[a-z]+)?", plain(text))


def _is_numeric(word: str) -> bool:
    return word in _CARDINALS or word in _ORDINALS or "0" <= word[:1] <= "9"


def _as_meant(words: list[str]) -> list[str]:
    """Next to a number, "oh" is a zero. Between two, "for" is a four."""
    spots = [n for n, word in enumerate(words) if word not in ",.-"]
    for at, spot in enumerate(spots):
        word, before = words[spot], words[spots[at - 1]] if at else ""
        later = (words[n] for n in spots[at + 1 :])
        after = next((each for each in later if each not in ("oh", "o")), "")
        follows = _is_numeric(before) or before in _REPEATS or before in _SCALES
        leads = _is_numeric(after) or after in _REPEATS
        if word in ("oh", "o") and (follows or leads):
            words[spot] = "zero"
        elif word in _SOUND_ALIKES and follows and leads:
            words[spot] = _SOUND_ALIKES[word]
    return words


def _peek(words: list[str], ahead: int = 0) -> str:
    return words[-1 - ahead] if ahead < len(words) else ""


def _take_small(words: list[str]) -> Number:
    word = words.pop()
    if word in _ORDINALS:
        return Number(str(_ORDINALS[word]), ordinal=True)
    if word not in _CARDINALS:
        return Number(word.rstrip("stndrh"), ordinal=not word.isdigit())
    value, following = _CARDINALS[word], _peek(words)
    unit = _CARDINALS.get(following) or _ORDINALS.get(following, 0)
    if value >= 20 and 0 < unit < 10 and _peek(words, 1) != "thousand":
        return Number(str(value + unit), ordinal=words.pop() in _ORDINALS)
    return Number(str(value))


def _take_number(words: list[str]) -> Number:
    number = _take_small(words)
    if _peek(words) not in _SCALES:
        return number
    value = int(number.digits) * _SCALES[words.pop()]
    if value >= 1000 and _is_numeric(_peek(words)) and _peek(words, 1) == "hundred":
        value += int(_take_small(words).digits) * _SCALES[words.pop()]
    if _peek(words) == "and" and _peek(words, 1) in _CARDINALS:
        words.pop()
    else:
        # "Eight hundred five five" is 800 55, but "two thousand five" is 2005.
        rest = _CARDINALS.get(_peek(words), 0)
        if rest == 0 or (rest < 10 and _is_numeric(_peek(words, 1))):
            return Number(str(value))
    return Number(str(value + int(_take_small(words).digits)))
