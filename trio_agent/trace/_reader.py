"""Opens a trace, whole or cut off."""

import json
import math
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

from attrs import field, frozen

from ..actors.errors import ConfigError
from ..actors.messages.options import check_options
from ._fields import Record
from ._format import FORMAT, RECORDS, VERSION, misfit

_LONGEST_HEADER = 1 << 20


@frozen(eq=False)
class Trace:
    """A recorded call. Make one with `read_trace`."""

    path: Path
    records: tuple[Record, ...]
    warnings: tuple[str, ...] = ()
    private: bool = False
    """In some or all of it, placeholders stand for the words."""
    _by_type: dict[str, list[int]] = field(init=False, factory=dict, repr=False)
    _hidden: list[tuple[float, float]] = field(init=False, factory=list, repr=False)

    def __attrs_post_init__(self) -> None:
        for index, record in enumerate(self.records):
            self._by_type.setdefault(record["type"], []).append(index)
        if "private" in self._by_type:
            self._hidden.append((-math.inf, math.inf))
        for change, following in pairwise([*self.of_type("privacy_changed"), {"t": math.inf}]):
            if change["private"]:
                self._hidden.append((change["t"], following["t"]))

    @property
    def header(self) -> Record:
        return self.records[0]

    @property
    def complete(self) -> bool:
        return bool(self.records[-1]["type"] == "closed")

    @property
    def duration(self) -> float:
        return float(self.records[-1]["t"])

    def of_type(self, *types: str) -> list[Record]:
        found = sorted(index for type in set(types) for index in self._by_type.get(type, ()))
        return [self.records[index] for index in found]

    def _hides(self, t: float) -> bool:
        """Whether the words of that moment are not to be shown."""
        return any(start <= t <= end for start, end in self._hidden)


def clock_time(seconds: float) -> str:
    """As a player shows it, such as `0:42.15`."""
    minutes, hundredths = divmod(round(max(seconds, 0) * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Read a `trace.jsonl`, or the one in a call's folder. A bad one raises `ConfigError`."""
    file = Path(path)
    try:
        file = file / "trace.jsonl" if file.is_dir() else file
        with file.open("rb") as lines:
            records = (_read_header(lines, file), *_read_records(lines, file))
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    private = any(each["type"] == "private" or _begins_private_task(each) for each in records)
    return Trace(file, records, (*_drop_unknown_options(records), *_warnings(records)), private)


def _begins_private_task(record: Record) -> bool:
    return record["type"] == "privacy_changed" and bool(record["private"])


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _read_header(lines: BinaryIO, file: Path) -> Record:
    header = _parse(lines.readline(_LONGEST_HEADER))
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ConfigError(
            f"{file} is not a trio-agent trace. Give the trace.jsonl that `--out` or `record=` "
            "writes, or its folder."
        )
    version = header.get("version")
    if type(version) is int and version > VERSION:
        raise ConfigError(
            f"{file} is a trace of version {version}, which is newer than this trio-agent reads "
            f"(up to {VERSION}). Upgrade trio-agent."
        )
    is_sound = version == VERSION and header.get("type") == "trace" and not misfit(header)
    if not is_sound or not 1000 <= header["sample_rate"] <= 384000:
        raise ConfigError(f"{file}, line 1: the trace's header is damaged")
    return header


def _read_records(lines: BinaryIO, file: Path) -> Iterator[Record]:
    for number, line in enumerate(lines, 2):
        record = _parse(line)
        if not isinstance(record, dict) or not isinstance(record.get("type"), str):
            # A crash may tear the last line.
            if not line.strip() or not lines.read(_LONGEST_HEADER).strip(b"\0 \r\n"):
                continue
            raise ConfigError(f"{file}, line {number}: this is not a trace record")
        if record["type"] not in RECORDS:
            continue
        if name := misfit(record):
            raise ConfigError(
                f"{file}, line {number}: {name!r} of this {record['type']!r} record is damaged"
            )
        yield record


def _drop_unknown_options(records: tuple[Record, ...]) -> list[str]:
    """Another release may have other options. Returns a warning for each."""
    unknown: set[str] = set()
    for record in records:
        if record["type"] not in ("trace", "agent", "update_options"):
            continue
        advice = record["stages"].values() if record["type"] == "agent" else ()
        for table in (record["options"], *(each for each in advice if isinstance(each, dict))):
            for key in list(table):
                try:
                    check_options({key: table[key]})
                except ConfigError:
                    unknown.add(key)
                    del table[key]
    return [f"this release cannot use the call's option {key!r}" for key in sorted(unknown)]


def _warnings(records: tuple[Record, ...]) -> Iterator[str]:
    for record in records:
        if record["type"] == "lost":
            yield (
                f"{record['count']} records before {clock_time(record['t'])} were lost, "
                "because the disk was too slow"
            )
    if records[-1]["type"] != "closed":
        yield f"the trace is cut off at {clock_time(records[-1]['t'])}, before the call closed"
