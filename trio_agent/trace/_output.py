"""Writes what is made from a trace."""

from pathlib import Path

from ..actors.errors import ConfigError
from ._reader import Trace


def write_beside(trace: Trace, out: Path, text: str) -> None:
    """Never over the call's own files."""
    own = (trace.path, *map(trace.path.with_name, ("call.wav", "events.jsonl")))
    if out.resolve() in {each.resolve() for each in own}:
        raise ConfigError(f"{out} is part of the recorded call. Choose another name.")
    write_text(out, text)


def write_text(out: Path, text: str) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(text.encode("utf-8", "replace"))
    except OSError as error:
        raise ConfigError(f"cannot write {out}: {error.strerror}") from None
