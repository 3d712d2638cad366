"""Phone calls: how dialling and transfers end, and tools for menus."""

from ._dialing import DialRequest, DialResult, NotAnswered, TransferFailed
from ._tools import keep_waiting, send_dtmf

__all__ = [
    "DialRequest",
    "DialResult",
    "NotAnswered",
    "TransferFailed",
    "keep_waiting",
    "send_dtmf",
]
