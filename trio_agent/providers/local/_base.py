"""What the local providers have in common: loading, sharing, and taking turns on the CPU."""

import copy
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

import trio

from trio_agent.actors.core.clock import run_blocking
from trio_agent.actors.core.runtime import CallContext, Runtime
from trio_agent.actors.errors import ConfigError, TrioAgentError, describe
from trio_agent.actors.ports import Provider

from ._store.catalog import Kind, resolve
from ._store.store import Store, require_extra

if TYPE_CHECKING:
    from ._models.onnx import Stop

M = TypeVar("M")
T = TypeVar("T")

_LONGEST_YIELD = 0.3


class Cores:
    """One queue for each kind of model, and a way for the LLM to let the others go first."""

    def __init__(self) -> None:
        self._queues: dict[Kind, trio.CapacityLimiter] = {}
        self._urgent = 0
        self._idle = trio.Event()

    def queue(self, kind: Kind) -> trio.CapacityLimiter:
        return self._queues.setdefault(kind, trio.CapacityLimiter(1))

    @contextmanager
    def urgent(self) -> Iterator[None]:
        self._urgent += 1
        try:
            yield
        finally:
            self._urgent -= 1
            if not self._urgent:
                self._idle.set()
                self._idle = trio.Event()

    async def give_way(self) -> None:
        """Waits for urgent work, but not for so long that a busy server starves the caller."""
        if self._urgent:
            with trio.move_on_after(_LONGEST_YIELD):
                await self._idle.wait()


class LocalProvider(Provider, Generic[M]):
    _kind: ClassVar[Kind]

    def __init__(self, model: str | Path, threads: int | None, *others: str | Path) -> None:
        self.model = model
        self._names = [_checked_model(name, self._kind) for name in (model, *others)]
        self._threads = None if threads is None else whole("threads", threads, 1, 256)
        self._loaded: dict[str | Path, M] = {}
        self._cores = Cores()

    async def prepare(self, runtime: Runtime) -> None:
        for name in self._names:
            self._loaded[name] = await self._shared(runtime, name)
        self._cores = await runtime.shared(Cores, _new_cores)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        # A copy, because this object may be serving calls on another runtime too.
        bound = copy.copy(self)
        await bound.prepare(call.runtime)
        yield bound

    def _load(self, folder: Path) -> M:
        """Loads the model and runs it once, so that the caller does not pay for the first run."""
        raise NotImplementedError

    def _model(self, name: str | Path | None = None) -> M:
        if not self._loaded:
            raise TrioAgentError(f"{self.label} was used before `await prepare(runtime)`")
        return self._loaded[name or self.model]

    async def _run_urgently(self, work: Callable[["Stop"], T], stop: "Stop | None" = None) -> T:
        from ._models.onnx import Stop

        stop, queue = stop or Stop(), self._cores.queue(self._kind)
        with self._cores.urgent():
            return await run_blocking(partial(work, stop), limiter=queue, stop=stop.request)

    async def _shared(self, runtime: Runtime, name: str | Path) -> M:
        return await runtime.shared((self._kind, name, self._threads), partial(self._obtain, name))

    async def _obtain(self, name: str | Path) -> M:
        if name in self._loaded:
            return self._loaded[name]
        return await run_blocking(partial(self._fetch_and_load, name))

    def _fetch_and_load(self, name: str | Path) -> M:
        require_extra()
        folder = Store().get(name, self._kind)
        try:
            return self._load(folder)
        except Exception as error:  # A user's own file can be wrong in any number of ways.
            raise ConfigError(f"{self.label} cannot load {name}: {describe(error)}") from error


async def _new_cores() -> Cores:
    return Cores()


def _checked_model(model: str | Path, kind: Kind) -> str | Path:
    if not isinstance(model, str | Path):
        raise ConfigError(f"model must be a name or a path, not {model!r}")
    if not model or not Path(model).expanduser().exists():
        resolve(model, kind)
    return model


def number(name: str, value: float, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise ConfigError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return value


def whole(name: str, value: int, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        raise ConfigError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return value


def language_tag(language: str) -> str:
    if not isinstance(language, str) or not language:
        raise ConfigError(f"a language must be a code such as 'en', not {language!r}")
    return language.lower().replace("_", "-")
