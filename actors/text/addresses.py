"""Street addresses in English, as people say them."""

import re
from collections.abc import Iterator

from .timing import Rewrite


def _table(entries: str) -> dict[str, str]:
    return dict(entry.split(" ", 1) for entry in entries.split(", "))


_STREETS = _table(
    "St Street, Ave Avenue, Blvd Boulevard, Rd Road, Dr Drive, Ln Lane, Ct Court, Pl Place, "
    "Sq Square, Ter Terrace, Cir Circle, Hwy Highway, Pkwy Parkway, Way Way"
)
_DIRECTIONS = _table(
    "N North, S South, E East, W West, NE Northeast, NW Northwest, SE Southeast, SW Southwest"
)
_UNITS = _table("Apt Apartment, Ste Suite, Bldg Building, Fl Floor, Rm Room")
_STATES = _table(
    "AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, "
    "DE Delaware, DC D.C., FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, "
    "IA Iowa, KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, "
    "MI Michigan, MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada, "
    "NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, NC North Carolina, "
    "ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, "
    "SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, "
    "VA Virginia, WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming"
)
_DIRECTION = "|".join(_DIRECTIONS)
# An abbreviation's dot goes too, unless it may also end a sentence.
_DOT = r"\b(?:\.(?=\s*\S))?"
_STREET = re.compile(
    rf"(?<![\w$.,:-])(?P<house>\d{{1,5}})(?P<letter>[A-Z])? (?:(?P<lead>(?:{_DIRECTION}){_DOT}) )?"
    r"(?:(?![AP]M\b)(?:[A-Z][\w'’-]+|\d+(?:st|nd|rd|th)) ){1,3}?"
    rf"(?P<kind>(?:{'|'.join([*_STREETS.values(), *_STREETS])})\b"
    rf"(?:\.(?=,|\s*[a-z#]| (?:{_DIRECTION})\b))?)"
    rf"(?: (?P<trail>{_DIRECTION})\b)?"
)
_UNIT = re.compile(rf"\b({'|'.join(_UNITS)})\b\.?(?: #)?(?= ?\d| [A-Z]\b)")
_STATE = re.compile(rf"(?:(?<=[a-z],)|(?<=^)) ({'|'.join(_STATES)}),? (\d{{5}}(?:-\d{{4}})?)\b")
_POSTCODE = re.compile(r"\b([A-Z]{1,2}\d[A-Z\d]?) (\d[A-Z][A-Z\d])\b(?<![AP]M)")


def _house_number(digits: str) -> str:
    """In pairs: 1234 is "twelve thirty-four", and 905 is "nine oh five"."""
    if len(digits) < 3 or digits.endswith("000"):
        return digits
    if len(digits) == 5:
        return " ".join(digits)
    head, tail = digits[:-2], digits[-2:]
    return f"{head} {'hundred' if tail == '00' else f'oh {tail[1]}' if tail[0] == '0' else tail}"


def say_addresses(text: str) -> Iterator[Rewrite]:
    for found in _STREET.finditer(text):
        house = f"{_house_number(found['house'])} {found['letter'] or ''}".strip()
        yield Rewrite(found.start(), max(found.end("house"), found.end("letter")), house)
        for part, names in (("lead", _DIRECTIONS), ("kind", _STREETS), ("trail", _DIRECTIONS)):
            if name := names.get((found[part] or "").rstrip(".")):
                yield Rewrite(*found.span(part), name)
    for found in _UNIT.finditer(text):
        yield Rewrite(*found.span(), _UNITS[found[1]] + (" " if found[0].endswith("#") else ""))
    for found in _STATE.finditer(text):
        yield Rewrite(*found.span(1), _STATES[found[1]])
        yield Rewrite(*found.span(2), ", ".join(map(" ".join, found[2].split("-"))))
    for found in _POSTCODE.finditer(text):
        yield Rewrite(*found.span(1), ", ".join(found[1]) + ",")
        yield Rewrite(*found.span(2), ", ".join(found[2]))
