"""Corrections of part of an answer: "the last digit is five", "M, not N", "Smyth with a y"."""

import re
from collections.abc import Callable

from ._spelling import pieces_of
from ._words import CORRECTION, Number, tidy, with_numbers

_UNIT = r"(?:digit|number|letter|character|one)s?"
_IS = r"(?:'s|,? (?:is|are|was|were|should be|should have been|needs to be))"
_AT_PLACE = re.compile(
    r"(?i)\b(?P<place>(?:second|next|third)[ -](?:to[ -]|from )?(?:the )?last|last|final|first"
    r"|second|third|[a-z]+th|[0-9]+(?:st|nd|rd|th))(?: (?P<count>two|three|four|five|six|[2-6]))?"
    rf"(?: {_UNIT}{_IS}?|{_IS}),? (?P<new>.+)"
)
_AT_START = re.compile(rf"(?i)\b(?:(?:starts?|begins?) with|area code{_IS}?),? (?P<new>.+)")
_AT_END = re.compile(
    r"(?i)\bend(?:s|ing)?(?: in| with| is)?,? (?P<new>.+)|(?P<before>.+) at the end"
)
_SWAPS = [
    re.compile(rf"(?i){pattern}")
    for pattern in (
        r"\bchange (?:the )?(?P<old>.+?) (?:to|for) (?P<new>.+)",
        r"(?:\bnot|n't) (?P<old>.+?)(?:[,.;] | but |(?= it's | it is ))(?P<new>.+)",
        r"(?P<new>.+?),? (?:and )?(?:not|instead of|rather than) (?P<old>.+)",
        r"\bthe (?P<old>\w+) (?:should be|is) (?P<new>.+)",
    )
]
_WITH = re.compile(
    r"(?i),? (?:spel(?:led|t) )?\b(?P<how>with(?:out| no)?) (?:an? |the |just )?"
    r"(?:(?P<count>one|two|double|single|[12])[ -])?(?P<letters>[a-z]|p[ -]?h|c[ -]?k|why)(?:'?s)?"
    r"(?![\w'])(?! [a-z]\b)(?: (?:as in|for) \w+)?(?P<end> (?:at|on) the end)?"
    r"(?:,? (?:not|instead of) (?:an? )?(?P<old>[a-z])\b)?"
)
_HEARD_AS = "y:ie,i,e i:y,e e:a,i,y,o a:e,o o:a,e,u u:o,e c:k,s k:ck,ch,c ck:k,c s:z,c z:s ph:v,f"
_HEARD_AS += " f:ph,v v:ph,f,b j:g g:j m:n n:m b:p,d,v p:b d:t,b t:d"
_MISTAKEN = {pair.split(":")[0]: pair.split(":")[1].split(",") for pair in _HEARD_AS.split()}


def edited(value: str, text: str, read: Callable[[str], str]) -> str | None:
    """`value` with the change that `text` asks for. `read` gives the characters in some words."""
    text = CORRECTION.sub(" ", tidy(text))
    if found := _AT_PLACE.search(text):
        new = read(_without_denial(found["new"]))
        if new and (start := _start(found["place"].lower(), len(value), len(new))) is not None:
            return value[:start] + new + value[start + len(new) :]
    if (found := _AT_START.search(text)) and (new := read(_without_denial(found["new"]))):
        return new + value[len(new) :]
    if (found := _AT_END.search(text)) and (
        new := read(_without_denial(found["new"] or found["before"]))
    ):
        return value[: -len(new)] + new
    return swapped(value, text, read)


def swapped(value: str, text: str, read: Callable[[str], str]) -> str | None:
    """For "five, not nine". If there are several nines, it is the last."""
    for pattern in _SWAPS:
        if found := pattern.search(CORRECTION.sub(" ", tidy(text))):
            old, new = read(found["old"]), read(found["new"])
            is_part = len(new) <= 2 * len(old) + 2 or not value.isalnum()
            if old and new and is_part and (at := value.lower().rfind(old.lower())) >= 0:
                return value[:at] + new + value[at + len(old) :]
    return None


def _without_denial(text: str) -> str:
    return re.split(r"(?i)\b(?:not|instead of)\b", text)[0]


def _start(place: str, length: int, size: int) -> int | None:
    if place in ("last", "final"):
        start = length - size
    elif place.endswith("last"):
        start = length - (3 if place.startswith("third") else 2)
    else:
        number = with_numbers(place)[0]
        start = int(number.digits) - 1 if isinstance(number, Number) else -1
    return start if 0 <= start <= length - size else None


def with_hints(text: str, known: str = "") -> str:
    """Applies each "with a y" to the words before it. `known` stands in if there are none."""
    while found := _WITH.search(f" {text}"):
        before, after = f" {text}"[: found.start()], f" {text}"[found.end() :]
        if known and not _has_a_name(before):
            before, known = f"{before} {known}", ""
        words = list(re.finditer(r"[^\W\d_]{2,}", before))[::-1][:3]
        letters = re.sub(r"[ -]", "", found["letters"].lower()).replace("why", "y")
        for word in words:
            if (changed := _hinted(word[0], letters, found)) is not None:
                break
        else:
            word = words[0] if words else found
            changed = word[0] + letters if words and found["how"].lower() == "with" else None
        if changed is not None:
            before = before[: word.start()] + changed + before[word.end() :]
        text = before + after
    return text.strip()


def has_hint(text: str) -> bool:
    return bool(_WITH.search(f" {text}"))


def _has_a_name(text: str) -> bool:
    fillers = ("no", "it's", "its", "that's", "it", "is", "but", "yes", "sorry", "actually")
    return any(each.kind == "word" and each.lower not in fillers for each in pieces_of(text))


def _hinted(word: str, letters: str, hint: re.Match[str]) -> str | None:
    """None if the hint says nothing about this word."""
    lower, count = word.lower(), (hint["count"] or "").lower()
    if hint["how"].lower() != "with":
        changes = [(letters, "")]
    elif hint["end"]:
        return word if lower.endswith(letters) else word + letters
    elif count in ("one", "single", "1"):
        changes = [(letters * 2, letters), (letters, letters)]
    elif count:
        changes = [(letters * 2, letters * 2), (letters, letters * 2)]
    elif hint["old"]:
        changes = [(hint["old"].lower(), letters), (letters, letters)]
    elif letters == "e" and re.search(r"(?:nn|[^aeiou]|ee.)$", lower) and len(lower) <= 5:
        return word if letters in lower and "ee" not in lower else word + letters
    else:
        changes = [(old, letters) for old in (letters, *_MISTAKEN.get(letters, ()))]
        changes += [("jon", "john")] if letters == "h" else []
    for old, new in changes:
        at = 0 if lower.startswith(old) and new in "ckjg" else lower.rfind(old)
        if at >= 0:
            changed = word[:at] + new + word[at + len(old) :]
            return changed.capitalize() if word.istitle() else changed
    return None
