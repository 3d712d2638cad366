"""The words with which a listener says "go on", by language."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from .words import bare


def sound_of(word: str) -> str:
    """A spelling that ignores how long a sound was held, so that "mmm-hmm" equals "mhm"."""
    return re.sub(r"(.)\1+", r"\1", bare(word))


@cache
def vocabulary(language: str | None) -> tuple[str, ...]:
    """The shipped backchannels of a language such as `en-GB`, English by default."""
    table = tomllib.loads(files(__package__).joinpath("backchannels.toml").read_text("utf-8"))
    code = re.split("[-_]", (language or "en").lower())[0]
    return (*table["any"], *table.get(code, ()))


@cache
def _sounds(language: str | None) -> frozenset[str]:
    return frozenset(sound_of(word) for entry in vocabulary(language) for word in entry.split())


def is_backchannel(word: str, language: str | None) -> bool:
    return sound_of(word) in _sounds(language)
