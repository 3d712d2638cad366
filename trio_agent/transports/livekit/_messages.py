"""What passes between the SDK's thread and Trio. Nothing here can be changed once it is made."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import TypeAlias

from attrs import field, frozen

from ...actors.errors import ToolError
from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import HangUp, Keypress, TypedText

OUTPUT_RATE = 24000
KEYS = "0123456789*#ABCD"
"""In the order of their DTMF codes."""


@frozen
class Participant:
    identity: str
    name: str
    kind: str
    """LiveKit's, in lower case, such as "standard", "sip" or "agent"."""
    metadata: str = field(repr=False)
    attributes: Mapping[str, str] = field(repr=False)


@frozen
class DataMessage:
    sender: str | None
    """A participant's identity, or None if it came through the server's API."""
    topic: str
    data: bytes = field(repr=False)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@frozen
class RpcRequest:
    caller_identity: str
    payload: str = field(repr=False)


class RpcError(ToolError):
    """A remote call failed. Raise it in a method to send the other side this code and message."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


@frozen
class RpcCall:
    method: str
    request: RpcRequest
    timeout: float
    response: Future[str]


@frozen
class RoomState:
    name: str = ""
    metadata: str = ""
    participants: Mapping[str, Participant] = field(factory=dict)
    caller: str | None = None
    """Who is listened to. It stays set while they are out of the room."""
    reconnecting: bool = False


@frozen
class Caption:
    """The text so far of one utterance."""

    segment_id: str
    by_agent: bool
    text: str
    final: bool


Report: TypeAlias = RoomState | AudioFrame | TypedText | Keypress | HangUp | DataMessage | RpcCall
