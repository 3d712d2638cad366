"""WebSocket frames for a server, with no I/O.

wsproto reads and writes them. The exception is the frame that comes fifty times a second, a whole
short message, which is unmasked here in a quarter of the time.
"""

from collections.abc import Iterator

from attrs import frozen
from wsproto.frame_protocol import FrameProtocol, Opcode, ParseFailed

from ..._net.websocket import SocketClosed
from .._transport import POLICY_VIOLATION, TOO_BIG

_WHOLE_TEXT, _WHOLE_BINARY, _MASKED = 0x81, 0x82, 0x80
_LENGTH_BYTES = {126: 2, 127: 8}
_NOT_UTF8 = 1007
_MAX_SPARE_FRAMES = 1000


@frozen
class Ping:
    payload: bytes


class FrameReader:
    def __init__(self, max_message_size: int) -> None:
        self._max_size = max_message_size
        self._protocol = FrameProtocol(client=False, extensions=[])
        self._unread = b""
        self._parts: list[bytes] = []
        self._size = 0
        self._spare_frames = 0
        """Pings, pongs and fragments since the last message. No other limit counts those."""

    def read(self, data: bytes) -> Iterator[str | bytes | Ping]:
        """Raises `SocketClosed` with the code to close with, at a close frame or a fault."""
        data, at = self._unread + data, 0
        while len(data) - at >= 2:
            size = data[at + 1] & 0x7F
            mask_at = at + 2 + _LENGTH_BYTES.get(size, 0)
            if mask_at > len(data):
                break
            if size > 125:
                size = int.from_bytes(data[at + 2 : mask_at])
            if self._size + size > self._max_size:
                raise SocketClosed(TOO_BIG, "message_too_big")
            is_masked = data[at + 1] & _MASKED
            if (end := mask_at + (4 if is_masked else 0) + size) > len(data):
                break
            if is_masked and data[at] in (_WHOLE_TEXT, _WHOLE_BINARY) and not self._parts:
                self._spare_frames = 0
                payload = _unmask(data[mask_at : mask_at + 4], data[mask_at + 4 : end])
                yield payload if data[at] == _WHOLE_BINARY else _decode(payload)
            else:
                yield from self._read_other(data[at:end])
            at = end
        self._unread = data[at:]

    def _read_other(self, data: bytes) -> Iterator[str | bytes | Ping]:
        self._spare_frames += 1
        if self._spare_frames > _MAX_SPARE_FRAMES:
            raise SocketClosed(POLICY_VIOLATION, "message_rate: too many frames for one message")
        self._protocol.receive_bytes(data)
        try:
            frames = list(self._protocol.received_frames())
        except ParseFailed as fault:
            raise SocketClosed(int(fault.code), "protocol_error") from None
        for frame in frames:
            payload = frame.payload
            if isinstance(payload, tuple):
                raise SocketClosed(int(payload[0]), payload[1])
            payload = payload.encode() if isinstance(payload, str) else bytes(payload)
            if frame.opcode is Opcode.PING:
                yield Ping(payload)
            elif frame.opcode is not Opcode.PONG:
                self._parts.append(payload)
                self._size += len(payload)
                if frame.message_finished:
                    whole, self._parts, self._size = b"".join(self._parts), [], 0
                    self._spare_frames = 0
                    yield _decode(whole) if frame.opcode is Opcode.TEXT else whole


def _unmask(mask: bytes, payload: bytes) -> bytes:
    size = len(payload)
    key = int.from_bytes((mask * (size // 4 + 1))[:size], "little")
    return (int.from_bytes(payload, "little") ^ key).to_bytes(size, "little")


def _decode(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise SocketClosed(_NOT_UTF8, "protocol_error") from None
