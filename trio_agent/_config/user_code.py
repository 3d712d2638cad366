"""Loading users' Python by reference: `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import re
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType

from ..actors.errors import ConfigError, describe, suggest

_REFERENCE = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):(?P<name>\w+(\.\w+)*)")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def load_object(reference: str, base: Path | None = None) -> object:
    """The object that `reference` names. Files and packages are looked for in the folder `base`."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise ConfigError(f"{reference!r} must look like 'file.py:name' or 'package.module:name'")
    folder, source = base or Path(), match["module"]
    is_file = source.endswith(".py")
    found: object = (
        load_module(folder / Path(source).expanduser()) if is_file else _import(source, folder)
    )
    for name in match["name"].split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if not each.startswith("_")]
            hint = f" {suggest(name, public)}" if public else ""
            raise ConfigError(f"{source} has no {match['name']!r}.{hint}")
        found = getattr(found, name)
    return found


def load_module(path: Path) -> ModuleType:
    """Run a Python file, once. It can import the files beside it."""
    if not path.is_file():
        raise ConfigError(f"{path}: no such Python file")
    path = path.resolve()
    _allow_imports_from(path.parent)
    name = _module_name(path)
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ConfigError(f"{path}: this is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise ConfigError(_explain(error, path)) from error
    return module


def _module_name(path: Path) -> str:
    """The name that a sibling's `import` would use, so that both get the same module."""
    if _is_file_of(sys.modules["__main__"].__dict__.get("__file__"), path):
        return "__main__"
    if path.stem.isidentifier():
        if path.stem in sys.modules:
            origin = getattr(sys.modules[path.stem], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(path.stem), "origin", None)
        if _is_file_of(origin, path):
            return path.stem
    return f"_user_{zlib.crc32(bytes(path)):08x}_{path.stem.replace('.', '_')}"


def _is_file_of(origin: str | None, path: Path) -> bool:
    return origin is not None and Path(origin).resolve() == path


def _allow_imports_from(folder: Path) -> None:
    # Last on the path, so that a user's `email.py` or `mcp.py` cannot hide the real module.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _import(name: str, folder: Path) -> ModuleType:
    _allow_imports_from(folder.resolve())
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import {name}: {describe(error)}") from error


def _explain(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or path}, line {error.lineno or 1}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    return f"{path}{f', line {lines[-1]}' if lines else ''}: {describe(error)}"
