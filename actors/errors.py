"""The one error tree."""

import difflib
from collections.abc import Iterable


class TrioAgentError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(TrioAgentError):
    """Bad input or a missing part. The message names the cause and, if there is one, the fix."""


class ProviderError(TrioAgentError):
    """A provider failed. The message reaches events and logs, so it must hold no secret."""

    def __init__(
        self, message: str, *, retryable: bool = True, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class ContextOverflowError(ProviderError):
    """The request is longer than the model takes. `limit` is its window in tokens, if it said."""

    def __init__(self, message: str, *, limit: int | None = None) -> None:
        super().__init__(message, retryable=False)
        self.limit = limit


class ToolError(TrioAgentError):
    """Raise this in a tool to show its message to the model. Other exceptions stay hidden."""


class TaskAborted(ToolError):
    """The dialogue that was awaited ended early: the call closed, or another agent took over."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The dialogue ended before it was complete ({reason}).")
        self.reason = reason


class StopResponse(TrioAgentError):
    """Raise this in `on_user_turn_completed` to keep the user's words and give no reply."""


class QueueFullError(TrioAgentError):
    """The application asked for more than a bounded queue holds."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the right ones."""
    names = sorted(choices)
    close = difflib.get_close_matches(wrong, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def leaves(error: BaseException) -> list[BaseException]:
    """The exceptions inside any nesting of groups."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]


def describe(error: BaseException) -> str:
    first = leaves(error)[0]
    return str(first) if isinstance(first, TrioAgentError) else f"{type(first).__name__}: {first}"
