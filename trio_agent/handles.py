"""What the session's methods return at once, and can be awaited."""

import math
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Self

import trio

if TYPE_CHECKING:
    from .actors.messages.commands import Outcome


class SpeechHandle:
    """One `say()` or reply, with its tools and their follow-ups. Await it to wait for its end."""

    def __init__(self, speech_id: str, cut: Callable[[bool], None]) -> None:
        self.id = speech_id
        self.outcome: Outcome | None = None
        """`played`, `cut`, `dropped` or `failed`; None until it has ended."""
        self.reason: str | None = None
        self.unheard = math.inf
        """Seconds of it that were not heard: 0 once it has played, and infinite if not known."""
        self._cut = cut
        self._ended = trio.Event()

    @property
    def done(self) -> bool:
        return self.outcome is not None

    @property
    def interrupted(self) -> bool:
        return self.outcome in ("cut", "dropped")

    def interrupt(self, *, force: bool = False) -> None:
        """Cut this speech, or drop it from the queue. A protected one needs `force`."""
        if not self.done:
            self._cut(force)

    def _end(self, outcome: "Outcome", reason: str, unheard: float = math.inf) -> None:
        self.outcome, self.reason, self.unheard = outcome, reason, unheard
        self._ended.set()

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._ended.wait().__await__()
        return self

    def __repr__(self) -> str:
        return f"<SpeechHandle {self.id} {self.outcome or 'pending'}>"


class Update:
    """A change that may have to load a model or connect first. It needs no `await`.

    Awaiting it waits until it is in force, and raises if it failed. A failure is also an event.
    """

    def __init__(self) -> None:
        self._done = trio.Event()
        self._error: Exception | None = None

    def _end(self, error: Exception | None = None) -> Self:
        self._error = error
        self._done.set()
        return self

    def __await__(self) -> Generator[Any, None, None]:
        yield from self._done.wait().__await__()
        if self._error is not None:
            raise self._error
