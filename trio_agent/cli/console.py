"""Holding calls from the command line: what is shown, and what Ctrl-C does."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO

import trio

from ..actors.core.channels import open_service_nursery
from ..actors.core.runtime import Runtime, open_runtime
from ..actors.errors import ConfigError
from ..actors.messages.events import ErrorOccurred
from ..actors.ports import Transport
from ..graph import Graph
from ..session import open_session
from ..session._session import Session
from .terminal import printable
from .views import LiveView, PlainView, TypingView, View

_RELOADED = "reloaded"
_TIME_TO_SAVE = 2.0
"""Ctrl-C often comes twice, from an impatient hand or a parent process."""


def tell(text: str) -> None:
    """Say something beside the conversation, where it cannot spoil piped output."""
    print(printable(text), file=sys.stderr, flush=True)


def view_for(output: TextIO, *, typing: bool = False) -> PlainView:
    if not output.isatty() or os.environ.get("TERM") == "dumb":
        return PlainView()
    return (TypingView if typing else LiveView)(colour=not os.environ.get("NO_COLOR"))


def check_writable(folder: Path) -> None:
    """Find out now, not when the call is over."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise ConfigError(f"cannot write to the folder {folder}: {reason}") from None


class Console:
    """Holds one call at a time, all on one runtime."""

    def __init__(self, graph: Graph, output: TextIO, make_view: Callable[[], View]) -> None:
        self.was_interrupted = False
        self.last_failure: ErrorOccurred | None = None
        self.graph = graph
        self.was_reloaded = False
        """Whether the last call ended to make way for new code."""
        self._output = output
        self._make_view = make_view
        self._session: Session | None = None

    async def hold_call(self, runtime: Runtime, transport: Transport, record: Path | None) -> None:
        agent, view = self.graph.make_agent(), self._make_view()
        try:
            async with open_session(
                agent, transport, self.graph, runtime=runtime, record=record
            ) as self._session:
                async for event in self._session.events():
                    if isinstance(event, ErrorOccurred) and not event.recoverable:
                        self.last_failure = event
                    if text := view.render(event):
                        # In a thread, so that a slow reader of the output cannot stall the audio.
                        await trio.to_thread.run_sync(self._write, text)
            self.was_reloaded = self._session.close_reason == _RELOADED
        finally:
            self._session = None

    def make_way(self) -> None:
        """End the call, once its speech and its tools are done."""
        if self._session is not None:
            self._session.close(reason=_RELOADED)

    def status(self) -> int:
        """1 if something failed for good, which is then said once more."""
        if self.last_failure is None:
            return 0
        tell(f"trio-agent: {self.last_failure.source} failed: {self.last_failure.message}")
        return 1

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Runtime]:
        """Ctrl-C hangs up, or with no call leaves the block. Pressed again, it ends the process."""
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_runtime() as runtime, open_service_nursery() as nursery:
                nursery.start_soon(self._watch, signals, nursery.cancel_scope)
                yield runtime

    async def _watch(self, signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
        await anext(signals)
        self.was_interrupted, since = True, time.monotonic()
        if self._session is None:
            scope.cancel()
        else:
            self._session.close(reason="interrupted", drain=False)
        async for _ in signals:
            # A closing session waits for its tools, and no cancellation can hurry it.
            if time.monotonic() - since > _TIME_TO_SAVE:
                os._exit(130)

    def _write(self, text: str) -> None:
        self._output.write(text)
        self._output.flush()
