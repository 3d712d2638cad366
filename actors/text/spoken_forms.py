"""Rewrites phone numbers, codes, prices, dates and addresses as people say them.

Plain numbers stay digits, which every voice reads well. Only what voices get wrong is rewritten.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TypeAlias

from .addresses import say_addresses
from .timing import Rewrite
from .words import is_unspaced

_Match: TypeAlias = re.Match[str]
_START, _END = r"(?<![\w$€£¥₹])(?<!\d[.,:/-])", r"(?![\w%°]|[.,:/-]\d)"
_LEFT_ALONE = re.compile(r"(?:\w+://|www\.)\S+|\S+@\S+|`[^`]+`|\]\([^)]*\)")

_PHONE = re.compile(
    rf"{_START}(?:\+\d{{1,3}}[ .-]?|1[ .-])?(?:\(\d{{1,5}}\)[ .-]?)?\d+(?:[ .‑-]\d+){{0,5}}{_END}"
)
_PHONE_SHAPE = re.compile(
    r"[+(].*|0\d+(?:[ -]\d+)*|0\d(?:\.\d\d){4}|(?:1[ .-])?\d{3}[ .‑-]\d{3}[ .‑-]\d{4}"
    r"|\d{3}-\d\d-\d{4}|\d{4}(?:[ -]\d{4}){2,3}|(?!\d\d0-\d\d00)\d{3}[‑-]\d{4}|\d+(?<!000)"
)
_PHONE_CUE = re.compile(r"\b(?:call|dial|phone|number|fax|text|reach)\b\D{0,16}$", re.IGNORECASE)
_CODE = re.compile(rf"{_START}(?=[A-Z-]*\d)[A-Z\d]+(?:-[A-Z\d]+)*{_END}")
_CODE_CUE = re.compile(
    r"(?:\b(?:(?P<short>code|pin|passcode|otp|cvv|extension|ext)|order|number|reference|ref|id|zip"
    r"|confirmation|ticket|account|booking|invoice|policy|tracking|digits|end(?:ing|s) "
    r"(?:in|with))\b(?:\W+(?:is|was|are|it|s|will|be|no|now))*[\s:.#*\"“]*|#)$",
    re.IGNORECASE,
)
_CODE_SHAPE = re.compile(
    r"0\d{2,}|[A-Z]{1,3}-?\d{3,}|(?=.{5}).*(?:\d-?[A-Z]+-?\d|[A-Z]-?\d+-?[A-Z]).*"
)
_MEASURE = re.compile(r"\d+(?:ST|ND|RD|TH|[AP]M|[KMGT]B?)(?:-\d+[AP]M)?")
_COUNTED = re.compile(r" (?:dollars|euros|pounds|points|miles|units|items|people)\b")

_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
_CURRENCY_CODES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_PERIODS = {"mo": "month", "yr": "year", "hr": "hour", "wk": "week"}
_AMOUNT = r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d+)?"
_PRICE = re.compile(
    rf"(?P<minus>(?<![\w.])[-−])?(?<![A-Za-z])\\?(?P<sign>US\$|[$€£₹]|USD|EUR|GBP|INR) ?"
    rf"(?P<amount>{_AMOUNT})(?:(?:[-–]| to )[$€£₹]?(?P<upper>{_AMOUNT}))?"
    r"(?P<scale>[kKMB]|bn| (?:thousand|[mb]illion|trillion))?(?![\w%]|[.,]\d)"
    r"(?: (?:dollars?|euros?|pounds?|rupees?|USD|EUR|GBP)\b)?(?:/(?P<period>[a-z]+))?"
)

_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_MONTH = "|".join([*_MONTHS, r"Sept\b\.?", *(rf"{month[:3]}\b\.?" for month in _MONTHS)])
_DAY = r"0?[1-9]|[12]\d|3[01]"
_ISO_DATE = re.compile(rf"{_START}(\d{{4}})-(0[1-9]|1[0-2])-({_DAY}){_END}")
_SLASHED_DATE = re.compile(rf"{_START}({_DAY})/({_DAY})/(\d{{4}}|\d\d){_END}")
_MONTH_DAY = re.compile(rf"\b({_MONTH}) ({_DAY})(?:st|nd|rd|th)?(?:[-–]({_DAY}))?{_END}")
_DAY_MONTH = re.compile(rf"(\b[Tt]he )?{_START}({_DAY})(?:st|nd|rd|th)? ({_MONTH})(?<!\.)(?!\w)")
_TIME = re.compile(rf"{_START}(0?[1-9]|1[0-2]):0(\d)(?:( ?[AaPp]\.?[Mm]\b)|{_END})")


def _characters(text: str) -> str:
    """One at a time, with a breath after each group. Long groups are read in threes and fours."""
    groups = []
    for group in re.findall(r"[^\W_]+", text):
        while len(group) > 5:
            size = 4 if len(group) % 4 == 0 else 3
            groups.append(group[:size])
            group = group[size:]
        groups.append(group)
    # Without a pause after it, the letter is read as the article.
    return ", ".join(map(" ".join, groups)).replace("A ", "A, ")


def _say_phones(text: str, before: str, plus: str) -> Iterator[Rewrite]:
    for found in _PHONE.finditer(text):
        number = found[0]
        if not 7 <= sum(map(str.isdigit, number)) <= 19:
            continue
        has_cue = "." not in number and _PHONE_CUE.search(before + text[: found.start()])
        if has_cue or _PHONE_SHAPE.fullmatch(number):
            # A rewrite for each written word, so that a cut keeps the groups that were heard.
            for word in re.finditer(r"\S+", number):
                spoken = (plus if word[0].startswith("+") else "") + _characters(word[0])
                pause = "," if word.end() < len(number) else ""
                yield Rewrite(
                    found.start() + word.start(), found.start() + word.end(), spoken + pause
                )


def _say_codes(text: str, before: str, *, says_sign: bool) -> Iterator[Rewrite]:
    for found in _CODE.finditer(text):
        code, cue = found[0], _CODE_CUE.search((before + text[: found.start()])[-60:])
        is_named = cue is not None and len(code) >= (3 if cue["short"] else 4)
        is_quantity = _MEASURE.fullmatch(code) or _COUNTED.match(text, found.end())
        if (is_named or _CODE_SHAPE.fullmatch(code)) and not is_quantity:
            sign = says_sign and text.endswith("#", 0, found.start())
            word = "number " if sign and not text.endswith("number #", 0, found.start()) else ""
            yield Rewrite(found.start() - sign, found.end(), word + _characters(code))


def _say_price(found: _Match) -> str:
    one, many, small_one, small_many = _CURRENCIES[
        _CURRENCY_CODES.get(found["sign"], found["sign"])
    ]
    amount, scale = found["amount"].removesuffix(".00"), (found["scale"] or "").strip()
    whole, _, cents = amount.partition(".")
    is_adjective = re.search(r"\b[Aa]n? $", found.string[: found.start()])
    unit = one if is_adjective else many
    if found["upper"] or scale or len(cents) not in (0, 2):
        upper = f"to {found['upper']}" if found["upper"] else ""
        parts = [amount, upper, _SCALES.get(scale.lower(), scale), unit]
    else:
        parts = [] if whole == "0" and cents else [whole, one if whole == "1" else unit]
        if cents:
            small = small_one if cents == "01" or is_adjective else small_many
            parts += ["and" if parts else "", str(int(cents)), small]
    period = f"per {_PERIODS.get(found['period'], found['period'])}" if found["period"] else ""
    return " ".join(filter(None, ["minus" if found["minus"] else "", *parts, period]))


def _ordinal(day: str) -> str:
    number = int(day)
    suffixes = {} if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _month(name: str) -> str:
    return next(month for month in _MONTHS if month.startswith(name[:3]))


def _say_dates(text: str, *, day_first: bool) -> Iterator[Rewrite]:
    def date(year: str, month: str, day: str) -> str:
        name = _MONTHS[int(month) - 1]
        return (
            f"the {_ordinal(day)} of {name} {year}"
            if day_first
            else f"{name} {_ordinal(day)}, {year}"
        )

    for found in _ISO_DATE.finditer(text):
        yield Rewrite(*found.span(), date(*found.groups()))
    for found in _SLASHED_DATE.finditer(text):
        first, second, year = found.groups()
        swapped = int(first) > 12 or (day_first and int(second) <= 12)
        month, day = (second, first) if swapped else (first, second)
        if int(month) <= 12:
            yield Rewrite(*found.span(), date(year, month, day))
    for found in _MONTH_DAY.finditer(text):
        days = " to ".join(map(_ordinal, filter(None, found.groups()[1:])))
        yield Rewrite(*found.span(1), _month(found[1]))
        yield Rewrite(found.start(2), found.end(), days)
    for found in _DAY_MONTH.finditer(text):
        article = "" if found[1] else "the "
        yield Rewrite(found.start(2), found.start(3) - 1, f"{article}{_ordinal(found[2])} of")
        yield Rewrite(*found.span(3), _month(found[3]))


def _say_time(found: _Match) -> str:
    hour, minute, half = int(found[1]), found[2], (found[3] or "").strip()
    if minute != "0":
        return f"{hour} oh {minute} {half}".strip()
    return f"{hour} {half}" if half else f"{hour} o'clock"


def _each(pattern: re.Pattern[str], text: str, say: Callable[[_Match], str]) -> Iterator[Rewrite]:
    return (Rewrite(*found.span(), say(found)) for found in pattern.finditer(text))


def _say_numbers(text: str, before: str, language: str | None) -> Iterator[Rewrite]:
    """In order of priority. Digits that are read one by one need no words, so suit any language."""
    name, _, region = (language or "en").lower().replace("_", "-").partition("-")
    if name == "en":
        yield from _each(_PRICE, text, _say_price)
        yield from _say_dates(text, day_first=region not in ("", "us", "ca", "ph"))
        yield from _each(_TIME, text, _say_time)
        yield from say_addresses(text)
    yield from _say_phones(text, before, "plus " if name == "en" else "+ ")
    yield from _say_codes(text, before, says_sign=name == "en")


def _alternatives(names: Iterable[str]) -> str:
    patterns = ["(?!)"]
    for name in sorted(names, key=len, reverse=True):
        words = r"\s+".join(map(re.escape, name.split()))
        # A name in capitals, such as "US", is another word in lower case.
        patterns.append(words if name.isupper() else f"(?i:{words})")
    return "|".join(patterns)


@lru_cache(maxsize=32)
def _any_of(names: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words, except in the scripts that have no spaces to tell them by."""
    unspaced = {name for name in names if any(map(is_unspaced, name))}
    spaced = _alternatives(name for name in names if name not in unspaced)
    letter = r"[^\W_\u2e80-\u9fff]"
    return re.compile(f"{_alternatives(unspaced)}|(?<!{letter})(?:{spaced})(?!{letter})")


def _say_names(text: str, pronunciations: Mapping[str, str]) -> Iterator[Rewrite]:
    def say(found: _Match) -> str:
        written = " ".join(found[0].split())
        alike = (
            v
            for k, v in pronunciations.items()
            if k.casefold().split() == written.casefold().split()
        )
        return pronunciations[written] if written in pronunciations else next(alike, written)

    return _each(_any_of(tuple(pronunciations)), text, say)


def find_rewrites(
    text: str,
    before: str,
    language: str | None,
    pronunciations: Mapping[str, str],
    *,
    numbers: bool,
) -> list[Rewrite]:
    """Spans of `text`, in order and apart, that are said differently. `before` led up to it."""
    chosen = list(_say_names(text, pronunciations)) if pronunciations else []
    if numbers and any(map(str.isdigit, text)):
        taken = [(each.start, each.end) for each in chosen]
        taken += [found.span() for found in _LEFT_ALONE.finditer(text)]
        for each in _say_numbers(text, before, language):
            if all(each.end <= start or end <= each.start for start, end in taken):
                taken.append((each.start, each.end))
                chosen.append(each)
    changes = [each for each in chosen if each.spoken != text[each.start : each.end]]
    return sorted(changes, key=lambda each: each.start)
