"""Reading the files that users write: TOML and `.env`."""

import codecs
import io
import os
from pathlib import Path
from typing import Any

from ..actors.errors import ConfigError

MAX_TEXT_BYTES = 1_000_000


def read_toml(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """Read a TOML file. `kind`, such as "graph", is what errors call it."""
    import tomllib

    try:
        return tomllib.loads(_read_text(Path(path), kind))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: this {kind} file is not valid TOML: {error}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: this {kind} file has a value too deep or too long") from None


def load_env(folder: Path) -> None:
    """Add the folder's `.env` file, if it has one, to the environment. What is set stays."""
    path = folder / ".env"
    if path.is_file():
        import dotenv

        dotenv.load_dotenv(stream=io.StringIO(_read_text(path, "settings")))


def _read_text(path: Path, kind: str) -> str:
    data = _read_bytes(path, kind)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}: this {kind} file is not UTF-8 text (at line {line}). Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise ConfigError(f"{path}: this {kind} file is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, kind: str) -> bytes:
    if path.is_dir():
        raise ConfigError(f"{path}: this is a folder, not a {kind} file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such {kind} file") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot read this {kind} file: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise ConfigError(f"{path}: a {kind} file may be at most {MAX_TEXT_BYTES / 1e6:g} MB")
    return data
