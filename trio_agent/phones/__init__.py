"""Phone calls: how dialling and transfers end, and tools for menus."""

from ._dialing import DialRequest, DialResult, NotAnswered, TransferFailed

__all__ = [
    "DialRequest",
    "DialResult",
    "NotAnswered",
    "TransferFailed",
]
