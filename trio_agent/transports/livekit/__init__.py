"""Calls in LiveKit rooms. LiveKit's SDK is imported only when a room is joined."""

from ._account import LiveKitAccount
from ._messages import DataMessage, Participant, RpcError, RpcRequest
from ._room import LiveKitRoom

__all__ = ["DataMessage", "LiveKitAccount", "LiveKitRoom", "Participant", "RpcError", "RpcRequest"]
