"""Reads an email address: written by the STT, said in words, or spelled."""

import re

from ._asides import COMMON, FILLERS
from ._edits import edited, has_hint, with_hints
from ._spelling import Piece, closest, pieces_of, respelled
from ._words import CORRECTION, keys_in, tidy

LONGEST = 254
_VALID = re.compile(r"[\w%+'-]+(?:\.[\w%+'-]+)*@(?:[^\W_]+(?:-+[^\W_]+)*\.)+[^\W\d_]{2,}")
_SYMBOLS = {"at": "@", "dot": ".", "period": ".", "point": ".", "underscore": "_", "plus": "+"}
_SYMBOLS |= {"dash": "-", "hyphen": "-", "minus": "-"}
_PHRASES = {"at (?:sign|symbol)": "at", "full stop": "dot", "under score": "underscore"}
_LEAD_IN = re.compile(
    r"(?i)^.*?(?<!\S)(?:(?:e-?mail|address|domain|it|that)(?: address)?"
    r"(?:'s| is| would be| should be)|its"
    r"|(?:reach|e-?mail|contact|write to|find) me (?:at|on)"
    r"|send (?:it|that) to|use|i said)[,:]? "
)
_OPENING = re.compile(rf"(?i)^\W*(?:(?:{'|'.join(sorted(FILLERS))})\b\W*)*")
_SPELLED = re.compile(r"(?i)(?<!\S)(?:that's|that is|spel(?:led|t)|thank you|of course|and then)\b")
_ENDINGS = "com|org|net|edu|gov|io"
_DOMAIN = re.compile(rf"[\w-]+(?:\.(?:{_ENDINGS}|co))(?:\.\w\w)?")
_WITHOUT = re.compile(r"(?i)\b(?:no|without(?: the| an?)?) (dot|period|underscore|dash|hyphen)\b")


def is_email(text: str) -> bool:
    return len(text) <= LONGEST and bool(_VALID.fullmatch(text))


def read_email(text: str, draft: str = "") -> str:
    """`draft` and what `text` adds, which may not be a whole address yet. Empty if it adds none."""
    address = ""
    for version in CORRECTION.split(with_hints(tidy(text))) if keys_in(text) is None else ():
        if part := _characters(version):
            address = _merged(address, part) if address else _continued(draft, part)
    return address


def corrected_email(address: str, text: str) -> str:
    """Empty if the text corrects nothing."""
    local, at, domain = address.partition("@")
    if found := _WITHOUT.search(text):
        return local.replace(_SYMBOLS[found[1].lower()], "") + at + domain
    if has_hint(text):
        text = with_hints(tidy(text), local)
    elif changed := edited(local, text, _characters):
        is_domain = "." in changed.removeprefix(local[:1]) and re.search(r"(?i)\bend", text)
        if "@" not in changed and not is_domain:
            return changed + at + domain
    if changed := edited(address, text, _characters):
        return changed
    part = read_email(text)
    return part and _merged(address, part)


def _continued(draft: str, part: str) -> str:
    if not draft or (part.find("@") > 0 and ("@" in draft or part.startswith(draft[:3]))):
        return part
    if "@" not in draft + part and _DOMAIN.fullmatch(part):
        return f"{draft}@{part}"
    return draft + (part.lstrip("@") if draft.endswith("@") else part)


def _merged(address: str, part: str) -> str:
    """`address` with the stretch that `part` is meant for replaced."""
    local, at, domain = address.partition("@")
    if part.find("@") > 0:
        return part if "." in part.partition("@")[2] else part.partition("@")[0] + at + domain
    if part.startswith("@") or _DOMAIN.fullmatch(part):
        new = part.lstrip("@")
        return f"{local}@{new if '.' in new else new + domain[domain.find('.') :]}"
    if part.startswith(".") and "." in domain:
        return f"{local}@{domain.partition('.')[0]}{part}"
    # Whole words are tried first, and then any stretch of the name.
    words = re.findall(r"[^\W\d_]+|\d+|.", address)
    for parts, least, rest in ((words, 0.75, ""), ([*local], 0.7, at + domain), (words, 0.5, "")):
        if spot := closest(parts, part, least):
            return "".join(parts[: spot.start]) + part + "".join(parts[spot.stop :]) + rest
    return part + at + domain if at else part


def _characters(text: str) -> str:
    for phrase, word in _PHRASES.items():
        text = re.sub(rf"(?i)\b{phrase}\b", word, text)
    lead_in = _LEAD_IN.match(text)
    # In "john smith, that's s m y t h", what comes first is part of the address.
    if lead_in and not re.search(r"(?i)\w,? that(?:'s| is)|@", _OPENING.sub("", lead_in[0])):
        text = text[lead_in.end() :]
    written = [word for word in text.split() if is_email(word.strip(".,!?<>\"'"))]
    if len(written) == 1 and not _has_more_before(text.partition(written[0])[0]):
        return written[0].strip(".,!?<>\"'").lower()
    pieces = _trimmed(pieces_of(_SPELLED.sub(" ", text)))
    talk = [p for p in pieces if p.kind == "word" and p.lower in COMMON - {"at", "mail"}]
    characters = "".join(map(_character, _without_pauses(respelled(pieces))))
    if len(talk) > (2 if is_email(characters) else 0):
        return ""
    if "@" in characters and "." not in characters.partition("@")[2]:
        characters = re.sub(rf"(?<=\w\w)(?={_ENDINGS[:-3]})(?=\w{{3}}$)", ".", characters)
    return characters


def _has_more_before(text: str) -> bool:
    """An STT may write only the end of "john smith@example.com" as an address."""
    pieces = [piece for piece in pieces_of(text) if piece.kind != "mark"]
    return bool(pieces) and (pieces[-1].kind != "word" or pieces[-1].lower not in COMMON)


def _trimmed(pieces: list[Piece]) -> list[Piece]:
    def is_filler(piece: Piece) -> bool:
        is_article = piece.kind == "word" and piece.text in ("a", "an")
        return piece.text in ",.;?!" or piece.lower in FILLERS or is_article

    def starts_it(rest: list[Piece]) -> bool:
        return len(rest) > 1 and rest[0].kind == "word" and rest[1].lower in ("at", "@", "dot")

    while pieces and is_filler(pieces[0]) and not starts_it(pieces):
        pieces = pieces[1:]
    while pieces and is_filler(pieces[-1]):
        pieces = pieces[:-1]
    return pieces


def _without_pauses(pieces: list[Piece]) -> list[Piece]:
    """A full stop is a dot only with no space after it."""
    return [
        piece
        for piece, after in zip(pieces, [*pieces[1:], Piece("mark", "")], strict=False)
        if piece.kind != "mark" or piece.text in "@_+" or (piece.text in ".-" and after.tight)
    ]


def _character(piece: Piece) -> str:
    return (
        _SYMBOLS.get(piece.lower, piece.lower)
        if piece.kind == "word"
        else piece.ordinal or piece.lower
    )
