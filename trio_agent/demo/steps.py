"""What the demo's caller does, and what should come of it."""

from collections.abc import Callable

from attrs import frozen

from ..actors.messages.events import (
    Event,
    PlaybackFinished,
    PlaybackPaused,
    PlaybackResumed,
    PlaybackStarted,
)

INSTRUCTIONS = "You are a friendly science guide on the phone. Answer in plain spoken sentences."


@frozen
class Outcome:
    description: str
    is_shown_by: Callable[[Event], bool]


@frozen
class Step:
    """It begins `delay` seconds after the last outcome of the step before it."""

    action: str
    words: str | None
    """None is a laugh."""
    delay: float
    outcomes: tuple[Outcome, ...]


def _on(kind: type[Event], description: str) -> Outcome:
    return Outcome(description, lambda event: isinstance(event, kind))


def _on_finish(description: str, *, interrupted: bool) -> Outcome:
    return Outcome(
        description,
        lambda event: isinstance(event, PlaybackFinished) and event.interrupted == interrupted,
    )


STEPS = (
    Step(
        "asks a question",
        "Can you explain in detail why the sky is blue?",
        delay=0.5,
        outcomes=(_on(PlaybackStarted, "the agent answers"),),
    ),
    Step(
        "laughs over the answer",
        None,
        delay=1.2,
        outcomes=(_on(PlaybackPaused, "it pauses"), _on(PlaybackResumed, "it resumes")),
    ),
    Step(
        "barges in",
        "Now tell me the capital of France instead.",
        delay=1.2,
        outcomes=(
            _on_finish("the answer is cut", interrupted=True),
            _on_finish("a new one plays", interrupted=False),
        ),
    ),
)
