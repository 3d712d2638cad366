"""Append-only files whose faults never end a call."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any


class GuardedFile:
    """Holds only whole blocks. After a fault it keeps what it has and takes nothing more.

    Every method blocks, so call them in a thread. None raises `OSError`: see `fault`.
    """

    def __init__(self, path: Path) -> None:
        self.fault: str | None = None
        self.size = 0
        self._path = path
        self._file: FileIO | None = None

    def append(self, block: bytes) -> None:
        if self.fault is None:
            with self._guard():
                self._write_at(self.size, block)
                self.size += len(block)

    def overwrite_start(self, header: bytes) -> None:
        if self.fault is None:
            with self._guard():
                self._write_at(0, header)

    def give_up(self, cause: str) -> None:
        self.fault = self.fault or f"stopped writing {self._path}: {cause}"

    def close(self) -> None:
        if self._file is not None:
            with self._guard():
                self._file.close()

    def _write_at(self, position: int, block: bytes) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a killed process loses nothing that was appended.
            self._file = FileIO(self._path, "w")
        self._file.seek(position)
        rest = memoryview(block)
        while rest:
            rest = rest[self._file.write(rest) :]

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.give_up(error.strerror or str(error))
            if self._file is not None and not self._file.closed:
                with suppress(OSError):
                    self._file.truncate(self.size)


class JsonLinesFile(GuardedFile):
    """One JSON object to a line, in UTF-8."""

    def write(self, records: Iterable[Mapping[str, Any]]) -> None:
        text = "".join(f"{_to_json(record)}\n" for record in records)
        # A lone surrogate becomes its JSON escape.
        self.append(text.encode("utf-8", "backslashreplace"))


def _to_json(record: Mapping[str, Any]) -> str:
    text = json.dumps(record, ensure_ascii=False, default=str)
    # Readers that use `str.splitlines` would break a line at these.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text
