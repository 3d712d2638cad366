"""What the demo's caller does, and what should come of it."""

from collections.abc import Callable

from attrs import frozen

from ..actors.messages.events import (
    Event,
    PlaybackFinished,
    PlaybackPaused,
    PlaybackResumed,
    PlaybackStarted,
    UserTurnDropped,
)

INSTRUCTIONS = "You are a friendly science guide on the phone. Answer in plain spoken sentences."


@frozen
class Outcome:
    description: str
    is_shown_by: Callable[[Event], bool]
    needs_answer: bool = True
    """It can come about only while an answer lasts."""


@frozen
class Step:
    """It begins `delay` seconds after the last outcome of the step before it."""

    action: str
    words: str | None
    """None is a laugh."""
    delay: float
    outcomes: tuple[Outcome, ...]


def _is(kind: type[Event], **fields: object) -> Callable[[Event], bool]:
    return lambda event: (
        isinstance(event, kind) and all(getattr(event, key) == fields[key] for key in fields)
    )


STEPS = (
    Step(
        "asks a question",
        "Can you explain in detail why the sky is blue?",
        delay=0.5,
        outcomes=(Outcome("the agent answers", _is(PlaybackStarted), needs_answer=False),),
    ),
    # In a speech's first second, a short sound pauses it. Later, only this one's length would.
    Step(
        "laughs over the answer",
        None,
        delay=0.6,
        outcomes=(
            Outcome("it pauses", _is(PlaybackPaused)),
            Outcome("it resumes", _is(PlaybackResumed)),
        ),
    ),
    # Any word interrupts in a resume's first second, and "yes" might answer a question.
    Step(
        'says "wow"',
        "Wow.",
        delay=1.5,
        outcomes=(Outcome("the agent talks on", _is(UserTurnDropped, reason="backchannel")),),
    ),
    Step(
        "barges in",
        "Now tell me what is the capital of France?",
        delay=0.5,
        outcomes=(
            Outcome("the answer is cut", _is(PlaybackFinished, interrupted=True)),
            Outcome(
                "a new one plays", _is(PlaybackFinished, interrupted=False), needs_answer=False
            ),
        ),
    ),
)

ASK_FOR_MORE = Step(
    "asks for more", "Please explain that again, step by step.", delay=2.0, outcomes=()
)
"""Taken when an answer ends before the caller has finished talking over it."""
