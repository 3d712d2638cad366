"""What is asked of a carrier when we ring someone, and the ways that it can end."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypeAlias

from attrs import field, frozen

from ..actors.errors import ConfigError, ToolError, TrioAgentError

if TYPE_CHECKING:
    from ..session._session import Session

Unanswered: TypeAlias = Literal["busy", "no_answer", "failed"]
TransferFault: TypeAlias = Literal[
    "declined", "voicemail", "busy", "no_answer", "failed", "colleague_left", "caller_left"
]

RING_TIMEOUT = 30.0
_PUNCTUATION = re.compile(r"[\s().\-\u2010-\u2015\u200e\u200f\u202a-\u202e]")
_TRANSFER_FAULTS: Mapping[TransferFault, str] = {
    "declined": "the colleague did not accept the call",
    "voicemail": "the colleague's line was answered by a machine",
    "busy": "the colleague's line is busy",
    "no_answer": "the colleague did not answer",
    "failed": "the call to the colleague could not be made",
    "colleague_left": "the colleague hung up",
    "caller_left": "the caller hung up",
}


def check_number(number: str) -> str:
    """A number in E.164 form, from one as people write it; or a SIP address, as it is."""
    text = number.strip() if isinstance(number, str) else ""
    if re.fullmatch(r"sips?:[!-~]+", text, re.IGNORECASE):
        return text
    # In "+44 (0)20 ...", the zero is for those who dial from inside the country.
    bare = _PUNCTUATION.sub("", text.removeprefix("tel:").replace("(0)", ""))
    if not re.fullmatch(r"\+[1-9][0-9]{6,14}", bare):
        raise ConfigError(
            f"{number!r} is not a number that can be dialled: give it with + and its country "
            "code, as in +15555550100, or give a sip: address"
        )
    return bare


def check_ring_timeout(seconds: float) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= 600:
        raise ConfigError(f"ring_timeout must be above 0 and at most 600 seconds, not {seconds!r}")
    return seconds


def _check_caller_id(number: str | None) -> str | None:
    return None if number is None else check_number(number)


@frozen
class DialRequest:
    """What a carrier's module is given. It holds only checked values."""

    to: str = field(converter=check_number)
    from_number: str | None = field(default=None, converter=_check_caller_id)
    ring_timeout: float = field(default=RING_TIMEOUT, converter=check_ring_timeout)
    params: Mapping[str, str] = field(factory=dict, repr=False)


@frozen
class DialResult:
    """How a call that was dialled out went."""

    status: Literal["answered"] | Unanswered
    detail: str = ""
    """Why it failed, or why an answered call has no session."""
    session: "Session | None" = field(default=None, repr=False)
    """The closed session, with its `history` and `close_reason`."""
    may_have_rung: bool = True
    """False only if it is certain that the phone did not ring, so that dialling again is safe."""

    @property
    def answered_by(self) -> str | None:
        """The `who` of the call's last `answered_by` event."""
        return self.session.answered_by if self.session else None


class NotAnswered(TrioAgentError):
    """A transport or a carrier raises this when the party that it rang does not pick up."""

    def __init__(
        self, status: Unanswered, detail: str = "", *, may_have_rung: bool | None = None
    ) -> None:
        super().__init__(f"{status}: {detail}" if detail else status)
        self.status, self.detail = status, detail
        self.may_have_rung = status == "no_answer" if may_have_rung is None else may_have_rung


class TransferFailed(ToolError):
    """A warm transfer did not go through. If a tool lets this pass, the model reads why."""

    def __init__(self, reason: TransferFault, said: str = "") -> None:
        quote = f' They said: "{said}"' if said else ""
        super().__init__(f"The transfer did not go through: {_TRANSFER_FAULTS[reason]}.{quote}")
        self.reason = reason
        self.said = said
        """The colleague's last words, if they declined."""
