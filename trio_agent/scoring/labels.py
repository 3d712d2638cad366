"""Reads the files that say what each recording holds."""

import csv
import io
import math
from pathlib import Path
from typing import Annotated, Literal

import pydantic
from attrs import frozen

from .._config.files import _read_text
from .._config.settings import blame
from ..actors.errors import ConfigError, suggest

MUST_STOP = ("command", "sentence", "takeover")
MUST_GO_ON = ("backchannel", "vocal_noise", "room_noise")
TURN = "turn"

_Seconds = Annotated[float, pydantic.Field(ge=0, le=600)]


@frozen
class Clip:
    path: Path
    kind: str
    text: str
    speech_end: float | None
    asked: str
    """What the agent says before a turn."""


class TimedWords(pydantic.BaseModel):
    """An overlap with no audio: each word, its start and its end."""

    id: str = ""
    kind: Literal["backchannel", "takeover"]
    words: list[tuple[str, _Seconds, _Seconds]] = pydantic.Field(min_length=1)


def read_clips(path: Path) -> list[Clip]:
    text = _read_text(path, "labels").lstrip()
    # A spreadsheet saves with semicolons wherever the comma is the decimal mark.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    clips = []
    try:
        columns = [name.strip().lower() for name in next(rows, [])]
        if "file" not in columns:
            raise ConfigError(
                f"{path}: its first line must name the columns, such as file,kind,text"
            )
        for row in filter(any, rows):
            with blame(f"{path}, line {rows.line_num}"):
                if any(row[len(columns) :]):
                    raise ConfigError("it has too many cells. Put quotes round text with commas.")
                cells = dict(zip(columns, map(str.strip, row), strict=False))
                clips.append(_clip(cells, path.parent))
    except csv.Error as error:
        raise ConfigError(f"{path}, line {rows.line_num}: this is not CSV: {error}") from None
    return clips


def _clip(cells: dict[str, str], folder: Path) -> Clip:
    kind, kinds = (
        cells.get("kind", "").lower().replace(" ", "_") or TURN,
        (TURN, *MUST_STOP, *MUST_GO_ON),
    )
    if kind not in kinds:
        raise ConfigError(f"unknown kind {kind!r}. {suggest(kind, kinds)}")
    path = folder / cells.get("file", "").replace("\\", "/")
    if not path.is_file():
        raise ConfigError(f"there is no recording {path}")
    end = _seconds(cells["speech_end"]) if cells.get("speech_end") else None
    return Clip(path, kind, cells.get("text", ""), end, cells.get("asked", ""))


def _seconds(cell: str) -> float:
    try:
        seconds = float(cell.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ConfigError(f"speech_end must be a number of seconds above 0, not {cell!r}")
    return seconds


def read_timed_words(path: Path) -> list[TimedWords]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path}: cannot read it as UTF-8 text: {error}") from None
    cases = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                case = TimedWords.model_validate_json(line)
                cases.append(case.model_copy(update={"id": case.id or f"line {number}"}))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the line"
            raise ConfigError(f"{path}, line {number}: {place}: {first['msg']}") from None
    return cases
