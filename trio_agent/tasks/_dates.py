"""Reads dates as people say them.

Date libraries cannot read "March third nineteen eighty-five", and they fill in what was not said.
"""

import re
from datetime import date, timedelta
from typing import Literal, TypeAlias

from attrs import asdict, evolve, frozen

from ._words import Number, keys_in, plain, versions, with_numbers

When: TypeAlias = Literal["past", "future", "any"]
Order: TypeAlias = Literal["month_first", "day_first", "ask"]

# The calendar module's names follow the locale.
_MONTHS = "January February March April May June July August September October November December"
MONTHS = tuple(_MONTHS.split())
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_NUMBERS = {name[:n].lower(): at for at, name in enumerate(MONTHS, 1) for n in (3, 4, 9)}
_NEAR_DAYS = {
    "day after tomorrow": 2,
    "day before yesterday": -2,
    "tomorrow": 1,
    "yesterday": -1,
    "today": 0,
    "tonight": 0,
}
_ASIDES = re.compile(
    r"\bmay (?:i|we|be|have)\b|\b(?:i|we) may\b|^oh,(?= *(?:the|it|[0-9]+[a-z]))"
    r"|\bat .*?(?=\bon\b|$)|\b\w+ o'clock"
    r"|\b[0-9]+(?::[0-9]+)? ?[ap]\.?m\b|\b[0-9]+:[0-9]+"
)
_SUMS = re.compile(
    r"\b(?:weeks?|months|years|days|after|before|ago|or|(?:next|last) (?:year|month))\b"
)
_DAY_AND_SHORT_YEAR = re.compile(r"\b(?:19|20)(?:, *'?| +')(?:[0-9]{2}\b|[a-z])")
_YEARS = range(1900, 2200)


@frozen
class Parts:
    """What is known of a date."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    short_year: int | None = None
    pair: tuple[int, int] | None = None
    """The month and the day, in an order that is not known."""
    weekday: int | None = None

    def merged(self, newer: "Parts") -> "Parts":
        older = self
        if newer.short_year is not None:
            older = evolve(older, year=None)
        if newer.pair:
            older = evolve(older, month=None, day=None)
        elif older.pair and newer.month in older.pair:
            older = evolve(older, day=sum(older.pair) - (newer.month or 0), pair=None)
        elif newer.month:
            older = evolve(older, pair=None)
        if self.day and self.month and newer.weekday is None:
            older = evolve(older, weekday=None)
        said = {
            key: value for key, value in asdict(newer, recurse=False).items() if value is not None
        }
        return evolve(older, **said)


@frozen
class DateReader:
    today: date
    when: When = "any"
    order: Order = "ask"

    def read(self, text: str, known: Parts) -> Parts | None:
        """`known` with what `text` adds or corrects. None if it holds no date that can be read."""
        text = plain(text)
        keys, found = keys_in(text), None
        for version in versions(_ASIDES.sub(" ", text)) if keys is None else [keys]:
            parts = self._read_one(version, found or known)
            if parts is None:
                found = None
            elif parts != Parts():
                only_weekday = parts == Parts(weekday=parts.weekday)
                found = parts if only_weekday else (found or known).merged(parts)
        return found

    def _read_one(self, text: str, known: Parts) -> Parts | None:
        near = next((phrase for phrase in _NEAR_DAYS if phrase in text), None)
        if _SUMS.search(text.replace(near or "\0", " ")):
            return None
        items = with_numbers(text)
        months = {month for name, month in _MONTH_NUMBERS.items() if name in items}
        weekday = next((n for n, name in enumerate(WEEKDAYS) if name.lower() in items), None)
        numbers = _fields(items, text)
        if near and not months:
            day = self.today + timedelta(_NEAR_DAYS[near])
            return None if numbers else Parts(day.year, day.month, day.day, weekday=weekday)
        if len(months) > 1:
            return None
        parts = self._place(numbers, min(months, default=None), known)
        return parts and evolve(parts, weekday=weekday)

    def _place(self, numbers: list[Number], month: int | None, known: Parts) -> Parts | None:
        """Tell the year from the month and the day."""
        years = [n for n in numbers if _must_be_a_year(n)]
        asked_for_year = month is None and known.month and known.day and known.year is None
        only_year_left = len(numbers) == (2 if month else 3) or (
            asked_for_year and len(numbers) == 1
        )
        if not years and only_year_left and not numbers[-1].ordinal:
            years = numbers[-1:]
        rest = [n for n in numbers if not any(n is year for year in years)]
        if len(years) > 1 or len(rest) > (1 if month else 2):
            return None
        parts = Parts(month=month)
        if years:
            if (size := len(years[0].digits)) not in (2, 4):
                return None
            value = int(years[0].digits)
            parts = evolve(parts, year=value) if size == 4 else evolve(parts, short_year=value)
        if len(rest) == 2:
            year_first = parts.year is not None and years[0] is numbers[0]
            return self._with_pair(parts, rest, year_first)
        if rest and month is None and known.month is None and (known.day or known.pair):
            return parts if years else evolve(parts, month=int(rest[0].digits))
        return evolve(parts, day=int(rest[0].digits)) if rest else parts

    def _with_pair(self, parts: Parts, pair: list[Number], year_first: bool) -> Parts:
        first, second = (int(number.digits) for number in pair)
        if first > 12 or (pair[0].ordinal and second <= 12):
            return evolve(parts, day=first, month=second)
        if second > 12 or first == second or pair[1].ordinal or year_first:
            return evolve(parts, month=first, day=second)
        if self.order == "ask":
            return evolve(parts, pair=(first, second))
        month, day = (first, second) if self.order == "month_first" else (second, first)
        return evolve(parts, month=month, day=day)

    def missing(self, parts: Parts) -> Literal["month", "day", "year"] | None:
        if self._is_only_a_weekday(parts):
            return None
        if parts.month is None:
            return "month"
        if parts.day is None:
            return "day"
        follows = self.when == "future" or (self.when == "past" and parts.short_year is not None)
        return None if parts.year is not None or follows else "year"

    def _is_only_a_weekday(self, parts: Parts) -> bool:
        return self.when == "future" and parts != Parts() and parts == Parts(weekday=parts.weekday)

    def resolve(self, parts: Parts) -> date | None:
        """For when nothing is missing. None if no such date is on the right side of today."""
        today = self.today
        if self._is_only_a_weekday(parts):
            return today + timedelta(((parts.weekday or 0) - today.weekday() - 1) % 7 + 1)
        if parts.year is not None:
            years = [parts.year]
        elif parts.short_year is not None:
            years = [year for year in _YEARS if year % 100 == parts.short_year]
        else:
            years = list(range(today.year, today.year + 9))
        days = [day for year in years if (day := _date(year, parts)) and self._is_in_range(day)]
        nearest = min(days, key=lambda day: abs(day - today), default=None)
        return nearest if nearest and parts.weekday in (None, nearest.weekday()) else None

    def _is_in_range(self, day: date) -> bool:
        return {"past": day <= self.today, "future": day >= self.today, "any": True}[self.when]


def _date(year: int, parts: Parts) -> date | None:
    try:
        return date(year, parts.month or 0, parts.day or 0) if year in _YEARS else None
    except ValueError:
        return None


def _must_be_a_year(number: Number) -> bool:
    return not number.ordinal and (len(number.digits) > 2 or not 0 < int(number.digits) <= 31)


def _fields(items: list[Number | str], text: str) -> list[Number]:
    at = next((n for n, item in enumerate(items) if item in _MONTH_NUMBERS), None)
    before, after = (
        _joined([item for item in side if isinstance(item, Number)], at is not None)
        for side in ((items, []) if at is None else (items[:at], items[at:]))
    )
    only_a_year = not before and [len(number.digits) for number in after] == [4]
    if only_a_year and _DAY_AND_SHORT_YEAR.search(text):
        return [Number(after[0].digits[:2]), Number(after[0].digits[2:])]
    return before + after


def _joined(numbers: list[Number], has_month: bool) -> list[Number]:
    """One number for each field, however they were cut up."""
    digits, sizes = "".join(n.digits for n in numbers), [len(n.digits) for n in numbers]
    has_ordinal = any(number.ordinal for number in numbers)
    unbroken = len(numbers) == 1 or set(sizes) == {1}
    if unbroken and not has_month and not has_ordinal and len(digits) in (6, 8):
        year_first = len(digits) == 8 and digits[4:6] not in ("19", "20", "21")
        cuts = (4, 6) if year_first else (2, 4)
        return [
            Number(each) for each in (digits[: cuts[0]], digits[slice(*cuts)], digits[cuts[1] :])
        ]
    if sizes[-4:] == [1] * 4 and digits[-4:-2] in ("19", "20") and not numbers[-4].ordinal:
        numbers = [*numbers[:-4], Number(digits[-4:])]
    fields: list[Number] = []
    for number in numbers:
        if fields and fields[-1].digits == "0" and len(number.digits) == 1:
            fields[-1] = evolve(number, digits=f"0{number.digits}")
        else:
            fields.append(number)
    # "Three nineteen eighty-five" has its three fields already.
    if len(fields) >= 2 and (has_month or has_ordinal or len(fields) != 3):
        century, rest = fields[-2:]
        is_year = century in (Number("19"), Number("20")) and len(rest.digits) == 2
        if is_year and not rest.ordinal:
            return [*fields[:-2], Number(century.digits + rest.digits)]
    return fields


def spoken_date(day: date, *, with_weekday: bool) -> str:
    suffix = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    weekday = f"{WEEKDAYS[day.weekday()]}, " if with_weekday else ""
    return f"{weekday}{MONTHS[day.month - 1]} {day.day}{suffix}, {day.year}"
