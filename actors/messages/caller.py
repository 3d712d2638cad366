"""What a transport can bring in from the caller."""

from typing import TypeAlias

from attrs import frozen

from .audio import AudioFrame, InputEnabled


@frozen
class TypedText:
    text: str
    when_idle: bool = False
    """Wait for the agent to finish first. Nothing more is read from the transport until then."""


@frozen
class Keypress:
    digit: str


@frozen
class CommitTurn:
    """The user's turn is over, as when a push-to-talk key comes up."""

    timeout: float = 2.0


@frozen
class EndOfInput:
    """The caller has no more to say. The call ends once the agent has been idle for `linger`."""

    linger: float = 0.0


@frozen
class AudioLate:
    """From the mic: the caller's audio is overdue, and has been heard only up to this time.

    None once it has caught up, or has been given up on.
    """

    heard_until: float | None


@frozen
class HangUp:
    reason: str = "hang_up"


CallerInput: TypeAlias = (
    AudioFrame | TypedText | Keypress | CommitTurn | InputEnabled | EndOfInput | HangUp
)
