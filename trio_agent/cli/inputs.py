"""Which recordings `run --input` plays, and what their calls are named."""

import itertools
from collections.abc import Sequence
from pathlib import Path


def files_left_out(source: Path, recordings: Sequence[Path]) -> list[Path]:
    """The visible files of the folder `source` that are not among its recordings."""
    others = set(source.iterdir()) - set(recordings) if source.is_dir() else ()
    return sorted(each for each in others if each.is_file() and not each.name.startswith("."))


def call_names(recordings: Sequence[Path]) -> list[str]:
    """Each file's stem, numbered where it repeats. Case is ignored, as some disks ignore it."""
    stems = [each.stem if each.stem.strip(".") else "call" for each in recordings]
    reserved = {stem.casefold() for stem in stems}
    names: dict[str, str] = {}
    for stem in stems:
        name, numbered = stem, (f"{stem}-{number}" for number in itertools.count(2))
        while name.casefold() in names or (name != stem and name.casefold() in reserved):
            name = next(numbered)
        names[name.casefold()] = name
    return list(names.values())
