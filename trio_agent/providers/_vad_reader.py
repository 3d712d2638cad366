"""Reads the VAD audio of a runtime's calls together, which is cheaper than waking each of them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import trio
from attrs import define, field
from trio.abc import SendChannel

from trio_agent.actors.audio.voice_tracker import VoiceTracker
from trio_agent.actors.core.runtime import Runtime
from trio_agent.actors.core.ticker import PERIOD
from trio_agent.actors.messages.audio import VADEvent
from trio_agent.actors.ports import VADInput

_BATCH_FROM = 8
"""From this many streams on, they are read once a tick instead of waking for each chunk."""
_HALVE_FROM = 32
"""From this many on, every second tick: half the rounds, for 10 ms more on average."""
_IDLE_AFTER = 0.25
"""A stream in the batch that gets no audio for this long is left to wait for some."""
_MOST_ITEMS = 16


@define(eq=False)
class Stream(ABC):
    """One call's audio, and the events that were found in it."""

    audio: trio.MemoryReceiveChannel[VADInput]
    tracker: VoiceTracker
    events: list[VADEvent] = field(factory=list, init=False)
    failure: Exception | None = field(default=None, init=False)
    heard_at: float = field(default=0.0, init=False)
    is_full: bool = field(default=False, init=False)
    """What it has taken must be judged before it takes more."""

    @abstractmethod
    def take(self, item: VADInput) -> None: ...

    def catch_up(self, now: float) -> None:
        """Take what is waiting. It never raises, because it runs beside other calls' streams."""
        try:
            for _ in range(_MOST_ITEMS):
                if self.is_full:
                    return
                self.take(self.audio.receive_nowait())
                self.heard_at = now
        except (trio.WouldBlock, trio.EndOfChannel):
            pass
        except Exception as error:
            self.failure = error


S = TypeVar("S", bound=Stream)


class VADBatchReader(Generic[S]):
    def __init__(
        self, runtime: Runtime, judge: Callable[[list[S]], Awaitable[None]] | None = None
    ) -> None:
        """`judge` finishes the streams' work in one batch, and must not raise."""
        self._judge, self._ticker = judge, runtime.ticker
        self._size = 0
        self._followed: dict[S, trio.Event] = {}
        self._wake = trio.Event()
        runtime.start_soon(self._serve)

    async def run(self, stream: S, events: SendChannel[VADEvent]) -> None:
        """Send on the stream's events until its audio ends."""
        self._size += 1
        try:
            async for item in stream.audio:
                stream.take(item)
                if self._judge or (self._size >= _BATCH_FROM and not stream.events):
                    await self._follow(stream)
                while stream.events:
                    await events.send(stream.events.pop(0))
        finally:
            self._size -= 1

    async def _follow(self, stream: S) -> None:
        done = self._followed[stream] = trio.Event()
        stream.heard_at = trio.current_time()
        self._wake.set()
        try:
            await done.wait()
        finally:
            self._followed.pop(stream, None)
        if stream.failure is not None:
            raise stream.failure

    async def _serve(self) -> None:
        while True:
            if not self._followed:
                self._wake = trio.Event()
                await self._wake.wait()
            began, streams = trio.current_time(), list(self._followed)
            for stream in streams:
                stream.catch_up(began)
            if self._judge:
                await self._judge(streams)
            is_batching = self._size >= _BATCH_FROM
            for stream in streams:
                has_news = stream.events or stream.failure
                rests = has_news or not is_batching or began - stream.heard_at > _IDLE_AFTER
                if rests and stream in self._followed:
                    self._followed.pop(stream).set()
            if is_batching:
                skipped = PERIOD if self._size >= _HALVE_FROM else 0.0
                await self._ticker.sleep_until(began + skipped + PERIOD / 100)
