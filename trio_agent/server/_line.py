"""One call's socket: reading it within limits, and ending it for a stated reason."""

import logging
from collections.abc import Callable

import trio
from attrs import frozen

from .._net.websocket import SocketClosed, SocketFull
from ._logs import log
from ._wire import Socket

GOING_AWAY, POLICY_VIOLATION, TOO_BIG, INTERNAL_ERROR, REFUSED = 1001, 1008, 1009, 1011, 4403
_MAX_BAD_MESSAGES = 50


class BadMessage(Exception):
    """The client is told, and the call goes on. The text must not quote the message."""


@frozen
class Ending:
    reason: str
    code: int = 1000
    detail: str = ""
    """Set when the server ends a call against the caller's will, and safe to show to them."""


class TokenBucket:
    """A token bucket."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._rate, self._burst = per_second, burst
        self._left, self._at = burst, trio.current_time()

    def spend(self, amount: float, now: float) -> bool:
        self._left = min(self._burst, self._left + (now - self._at) * self._rate) - amount
        self._at = now
        return self._left >= 0


class CallSocket:
    def __init__(self, socket: Socket) -> None:
        self.ending: Ending | None = None
        self.ended = trio.Event()
        self.hang_up_reason = "hang_up"
        """What it means if the client goes away now."""
        self.opened_at = self.heard_at = trio.current_time()
        self._socket = socket
        self._messages = TokenBucket(per_second=500, burst=2000)
        self._bad_messages = 0

    def end(self, reason: str, code: int = 1000, detail: str = "") -> None:
        """The first reason stands."""
        if self.ending is None:
            self.ending = Ending(reason, code, detail)
            self.ended.set()

    def send(self, message: str | bytes) -> None:
        try:
            self._socket.send(message)
        except SocketFull:
            self.end("client_too_slow", POLICY_VIOLATION, "the client has stopped reading")
        except SocketClosed:
            pass  # The reader reports this, once it has read what came first.

    async def read(
        self, handle: Callable[[str | bytes], None], complain: Callable[[str], None]
    ) -> None:
        """Run until the socket closes. That needs its last messages read, even after the end."""
        try:
            while True:
                message = await self._socket.receive()
                self.heard_at = trio.current_time()
                if not self._messages.spend(1, self.heard_at):
                    self.end("message_rate", POLICY_VIOLATION, "too many messages a second")
                if self.ending is None:
                    try:
                        handle(message)
                    except BadMessage as fault:
                        self._count_fault(str(fault), complain)
        except SocketClosed as closed:
            too_big = closed.code == TOO_BIG
            self.end("message_too_big" if too_big else self.hang_up_reason)

    async def aclose(self) -> None:
        ending = self.ending or Ending("closed")
        text = f"{ending.reason}: {ending.detail}" if ending.detail else ending.reason
        # A close frame holds 123 bytes.
        fitted = text.encode(errors="replace")[:123].decode(errors="ignore")
        await self._socket.aclose(ending.code, fitted)

    def _count_fault(self, fault: str, complain: Callable[[str], None]) -> None:
        self._bad_messages += 1
        complain(fault)
        if self._bad_messages == 1:
            log("bad message", logging.WARNING, fault=fault)
        elif self._bad_messages >= _MAX_BAD_MESSAGES:
            self.end("protocol_error", POLICY_VIOLATION, "too many malformed messages")
