"""Reads a street address. It is kept as it was said, with its numbers in digits."""

import re

from ._asides import COMMON, FILLERS
from ._digits import read_digits
from ._edits import edited, has_hint, swapped, with_hints
from ._spelling import Piece, closest, pieces_of, respelled
from ._words import CORRECTION, keys_in, tidy

LONGEST = 200
_TYPES = (
    "street|st|avenue|ave|road|rd|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|pl|terrace"
    "|circle|close|crescent|square|highway|hwy|parkway|pkwy|trail|gardens|grove|row|broadway|loop"
)
_UNITS = "apartment|apt|unit|suite|flat|floor"
_UNIT = re.compile(rf"(?i)(?:\b(?:{_UNITS})\b |#)\w+")
_STREET = re.compile(
    rf"(?i)^.*?\d.*?\b(?:{_TYPES})\b(?: (?:{_TYPES})\b)?"
    r"(?: (?:north|south)(?:east|west)| [NS][EW]\b)?"
    r"|^.*?\bbox \d+"
)
_POSTCODE = re.compile(r"\b(?:\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{1,2}\d?)$")
_STATE = re.compile(r"(?<=[a-z]),? (HI|IN|ME|OH|OK|OR)\b(?=,? \d{5}|\W*$)")
"""Those whose abbreviations are words."""
_LEAD_IN = re.compile(
    r"(?i)\b(?:(?:and )?(?:(?:my|our|the) )?(?:\w+ )?(?:address|house number)(?:'s| is)"
    r"|(?:and )?(?:(?:my|the) )?(?:(?:zip|post|postal) ?code|zip)(?:'s| is)?"
    r"|(?:and )?the (?:city|town|street|state|number)(?: name)?(?:'s| is)"
    r"|(?:i|we) live (?:at|on|in)|(?:i'm|i am|we're) (?:at|on|in)|(?:send|ship|deliver) it to"
    r"|(?:it|that)(?:'s| is| would be| should be)(?: in| at| on)?|spel(?:led|t)|thank you|i said"
    r"|of course|in(?= \w\w)|wrong)\b"
)


def read_address(text: str) -> str:
    """The part of an address that the text holds, if any."""
    address = ""
    for version in _versions(with_hints(tidy(text))):
        if part := _written(version):
            address = merged(address, part, version) or part
    return address


def _versions(text: str) -> list[str]:
    return CORRECTION.split(re.sub(r"(?i)\bnot \w+", " ", text.replace("[keypad]", "")))


def corrected_address(address: str, text: str) -> str:
    """Empty if the text corrects nothing that can be found."""
    if re.search(r"(?i)\b(?:digits?|ends|starts)\b", text) and (
        numbers := [*re.finditer(r"\d+", address)]
    ):
        is_postcode = re.search(r"(?i)\b(?:zip|post|last|ends)", text) and "house" not in text
        number = numbers[-1 if is_postcode else 0]
        new = edited(number[0], text, lambda words: "".join(read_digits(words)[-1:]))
        return address[: number.start()] + new + address[number.end() :] if new else ""
    if keys_in(text) is None and not has_hint(text) and (new := swapped(address, text, _written)):
        return new
    part = read_address(text)
    return part and (merged(address, part, text) or (part if has_street(part) else ""))


def has_street(address: str) -> bool:
    return bool(_STREET.match(address) or re.match(r"\d+\w? [^\W\d]{2}", address))


def has_town(address: str) -> bool:
    street = _STREET.match(address)
    rest = address[street.end() :] if street else address.partition(",")[2]
    if not street and "," not in address:
        return len(address.split()) > 3
    return bool(re.search(r"\w\w", _UNIT.sub("", rest)))


def extended(address: str, part: str) -> str:
    if not address or (has_street(part) and has_street(address) and not _POSTCODE.fullmatch(part)):
        return part
    if has_street(part) and not address.isdigit():
        return f"{part}, {address}"
    if _UNIT.fullmatch(part) and (street := _STREET.match(address)):
        return f"{street[0]}, {part}{address[street.end() :]}"
    is_close = address.isdigit() or (_POSTCODE.fullmatch(part) and has_town(address))
    return f"{address}{' ' if is_close else ', '}{part}"


def merged(address: str, part: str, text: str) -> str | None:
    """`address` with the part that `part` is meant for replaced."""
    street, text = _STREET.match(address), text.lower()
    if not address or (has_street(part) and has_town(part)):
        return None
    if _POSTCODE.fullmatch(part) and "house" not in text:
        old = _POSTCODE.search(address)
        return address[: old.start()] + part if old else extended(address, part)
    if _UNIT.fullmatch(part):
        return (
            _UNIT.sub(lambda _: part, address, 1)
            if _UNIT.search(address)
            else extended(address, part)
        )
    if re.fullmatch(r"\d+[A-Z]?", part):
        return re.sub(r"\d+[A-Z]?", part, address, count=1)
    if street and has_street(part):
        return part + address[street.end() :]
    if street and re.search(rf"(?i)\w (?:{_TYPES})$", part):
        return f"{address.split()[0]} {part}{address[street.end() :]}"
    words = re.findall(r"\w+|\W+", address)
    if spot := closest(words, part, 0.55):
        old_words = "".join(words[spot])
        before, after = "".join(words[: spot.start]), "".join(words[spot.stop :])
        return before + old_words.replace(old_words.strip(" ,"), part) + after
    if street and re.search(r"\b(?:city|town|in)\b", text):
        return street[0] + re.sub(
            r"^,? *[^,\d]*[^,\d ]|^$", lambda _: f", {part}", address[street.end() :], count=1
        )
    return None


def _written(text: str) -> str:
    if state := _STATE.search(text):
        parts = (_written(text[: state.start()]), _written(text[state.end() :]))
        return f"{parts[0]}, {state[1]} {parts[1]}".strip(" ,")
    pieces = respelled(pieces_of(_LEAD_IN.sub(",", text)))
    pieces = [each for n, each in enumerate(pieces) if not _is_filler(pieces, n)]
    talk = [p for p in pieces if p.kind == "word" and p.lower in COMMON and not p.text.istitle()]
    written = ""
    for n, piece in enumerate(pieces):
        if piece.text in ",;?!" or (piece.text == "." and not _is_abbreviation(pieces[n - 1])):
            written += ","
        elif piece.text != ".":
            written += ("" if n and _is_attached(pieces, n) else " ") + _cased(piece)
    written = re.sub(r",[ ,]*", ", ", written).strip(" ,")
    # An STT puts commas between digits that are said slowly.
    written = (
        re.sub(r"(?<=\b\d), (?=\d\b)", "", written)
        if re.search(r"\d, \d, \d", written)
        else written
    )
    is_talk = len([p for p in talk if p.lower not in ("the", "of", "way", "number")]) > has_street(
        written
    )
    return "" if is_talk or written.lower() in COMMON else written


def _is_filler(pieces: list[Piece], n: int) -> bool:
    """Not the "Well" of "10 Well Street"."""
    piece, is_inside = pieces[n], n > 0 and pieces[n - 1].kind != "mark"
    is_name = is_inside and piece.text.istitle()
    return piece.kind == "word" and piece.lower in FILLERS - {"of"} and not is_name


def _is_abbreviation(piece: Piece) -> bool:
    return piece.kind == "letters" or piece.lower in ("st", "ave", "rd", "dr", "apt", "blvd", "mt")


def _is_attached(pieces: list[Piece], n: int) -> bool:
    """Numbers said in words run together, and so do the "221 B" of a house and a postcode."""
    piece, before = pieces[n], pieces[n - 1]
    if piece.tight:
        return before.text not in ",."
    if piece.kind == "letters" and before.kind == "number":
        return len(piece.text) <= 2 and piece.text.upper() not in (
            "N",
            "S",
            "E",
            "W",
            "NW",
            "NE",
            "SW",
            "SE",
        )
    is_short = piece.kind == "number" and len(piece.text) <= 2
    if is_short and before.kind == "letters":
        return len(before.text) <= 2
    are_digits = is_short and before.kind == "number" and len(before.text) == len(piece.text) == 1
    return are_digits and not before.tight


def _cased(piece: Piece) -> str:
    if piece.kind == "letters":
        return piece.text.upper() if len(piece.text) <= 2 else piece.text.capitalize()
    return piece.text.title() if piece.kind == "word" and piece.text.islower() else piece.text
