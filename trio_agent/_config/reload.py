"""Loading users' code again when its files change."""

import linecache
import os
import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import trio

from ..actors.errors import ConfigError, describe

T = TypeVar("T")

_POLL_EVERY = 0.3
_MAX_FOLDERS = 200
_SUFFIXES = (".py", ".toml")
_NOT_SOURCES = re.compile(r"\..*|__pycache__|node_modules|site-packages|call_[0-9a-f]{16}")
_PACKAGE = Path(__file__).resolve().parents[1]


async def reload_on_change(
    file: Path,
    load: Callable[[], T],
    use: Callable[[T], Awaitable[None]],
    complain: Callable[[str], None],
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Whenever a Python or TOML file in or under `file`'s folder changes, `await use(load())`.

    `load` runs in a thread, and gets new copies of the user's modules, so whatever is running keeps
    the old ones. If either step raises, `complain` is told why and the old modules stay.
    """
    folder = await trio.to_thread.run_sync(lambda: file.resolve().parent)
    known = await trio.to_thread.run_sync(_stamps, folder)
    task_status.started()
    previous = known
    while True:
        await trio.sleep(_POLL_EVERY)
        latest = await trio.to_thread.run_sync(_stamps, folder)
        # An editor saves in steps, so the files must stand still for one poll.
        if latest != known and latest == previous:
            known = latest
            old = await trio.to_thread.run_sync(_forget_modules, folder)
            try:
                await use(await trio.to_thread.run_sync(load, abandon_on_cancel=True))
            except Exception as error:
                await trio.to_thread.run_sync(_forget_modules, folder)
                sys.modules.update(old)
                complain(str(error) if isinstance(error, ConfigError) else describe(error))
        previous = latest


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    stamps = {}
    for path in _sources(folder):
        with suppress(OSError):
            status = os.stat(path)
            stamps[path] = status.st_mtime_ns, status.st_size
    return stamps


def _sources(folder: Path) -> Iterator[str]:
    for parent, children, names in islice(os.walk(folder), _MAX_FOLDERS):
        children[:] = [name for name in sorted(children) if _may_hold_sources(Path(parent, name))]
        wanted = (name for name in names if name.endswith(_SUFFIXES) and name[0] != ".")
        yield from (os.path.join(parent, name) for name in wanted)


def _may_hold_sources(folder: Path) -> bool:
    if _NOT_SOURCES.fullmatch(folder.name):
        return False
    return folder != _PACKAGE and not (folder / "pyvenv.cfg").exists()


def _forget_modules(folder: Path) -> dict[str, ModuleType]:
    sources = set(_sources(folder))
    for source in sources:
        # Bytecode counts as fresh if its source has the same size and the same whole second.
        with suppress(OSError):
            os.unlink(cache_from_source(source))
    linecache.clearcache()
    modules = {name: getattr(each, "__dict__", {}) for name, each in list(sys.modules.items())}
    own = {name for name, space in modules.items() if str(space.get("__file__")) in sources}
    # A package with no `__init__.py` has no file, but would hand out its old modules.
    packages = {name.rsplit(".", n)[0] for name in own for n in range(1, name.count(".") + 1)}
    names = (own | packages) & modules.keys()
    kept = ("__main__", "trio_agent")
    return {name: sys.modules.pop(name) for name in names if name.partition(".")[0] not in kept}
