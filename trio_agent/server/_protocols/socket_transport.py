"""The base of transports that a WebSocket carries. A call may go on over a later socket."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress

import trio
from attrs import field, frozen

from ..._net.websocket import SocketClosed, SocketError, SocketFull
from .._http import Handshake, PushingSocket, Request, Response, Socket
from .._logs import current_call_id
from .._settings import Settings
from .._transport import POLICY_VIOLATION, TOO_BIG, Ending
from .._worker import Worker
from .messages import MessageGuard
from .playback import Playback
from .stream_transport import StreamTransport


@frozen
class _AttachedSocket:
    socket: Socket
    unwanted: trio.Event = field(factory=trio.Event)
    closed: trio.Event = field(factory=trio.Event)


class SocketTransport(StreamTransport):
    def __init__(self, settings: Settings, sample_rate: int) -> None:
        super().__init__(settings, sample_rate)
        self.sample_rate = sample_rate
        self._playback = Playback(sample_rate)
        self._guard = MessageGuard(self.life, self.handle, self.complain)
        self._attached: _AttachedSocket | None = None
        self._first_socket = trio.CancelScope()

    @abstractmethod
    def handle(self, message: str | bytes) -> None:
        """Take one message from the client, or raise `BadMessage`."""

    def _lose_socket(self) -> None:
        """The client's socket has closed. A call that expects another can go on instead."""
        self.life.end(self.life.hang_up_reason)

    async def _finish(self) -> None:
        """The call is over, and the socket is about to close."""

    async def parameters(self) -> Mapping[str, str] | None:
        with self._first_socket:
            await self.life.ended.wait()
        return {} if self._first_socket.cancel_called else None

    @property
    def latency(self) -> float:
        return self._playback.latency

    def send(self, message: str | bytes) -> None:
        """With no socket, the message is lost."""
        try:
            if self._attached is not None:
                self._attached.socket.send(message)
        except SocketFull:
            self.life.end("client_too_slow", POLICY_VIOLATION, "the client has stopped reading")
        except SocketClosed:
            pass  # The reader reports this, once it has read what came first.

    async def accept(self, handshake: Handshake) -> None:
        """Finish the handshake, then `attach` its socket."""
        socket = None
        try:
            with suppress(SocketError):
                socket = await handshake.accept()
        finally:
            if socket is None:
                self._lose_socket()
        if socket is not None:
            await self.attach(socket)

    async def attach(self, socket: Socket) -> None:
        """Carry the call on this socket, in place of any other, and return once it has closed."""
        current_call_id.set(self.id)
        if self._attached is not None:
            self._attached.unwanted.set()
        self._attached = attached = _AttachedSocket(socket)
        self._first_socket.cancel()
        if self.life.ending is not None:
            attached.unwanted.set()
        try:
            async with trio.open_nursery() as nursery:
                # Closing needs the last messages read, so the reader outlasts the call.
                nursery.start_soon(self._read, attached)
                await attached.unwanted.wait()
                await _close(socket, self.life.ending or Ending("closed"))
                nursery.cancel_scope.cancel()
        finally:
            attached.closed.set()
            self._detach(attached)

    async def _read(self, attached: _AttachedSocket) -> None:
        def take(message: str | bytes) -> None:
            if self._attached is attached:
                self._guard.take(message)

        try:
            if isinstance(attached.socket, PushingSocket):
                await attached.socket.push_to(take)
            while True:
                take(await attached.socket.receive())
        except SocketClosed as closed:
            if closed.code == TOO_BIG:
                self.life.end("message_too_big")
            self._detach(attached)

    def _detach(self, attached: _AttachedSocket) -> None:
        if self._attached is attached and not attached.unwanted.is_set():
            self._lose_socket()
            if self.life.ending is None or attached.closed.is_set():
                self._attached = None
                attached.unwanted.set()

    async def _disconnect(self) -> None:
        await self._finish()
        if (attached := self._attached) is not None:
            attached.unwanted.set()
            await attached.closed.wait()


async def _close(socket: Socket, ending: Ending) -> None:
    text = f"{ending.reason}: {ending.detail}" if ending.detail else ending.reason
    # A close frame holds 123 bytes.
    await socket.aclose(ending.code, text.encode(errors="replace")[:123].decode(errors="ignore"))


async def explain_socket(worker: Worker, request: Request) -> Response:
    """Browsers hide why a handshake failed, so a page asks again without the upgrade."""
    worker.admission.check()
    return Response.text(426, "this route takes a WebSocket", {"upgrade": "websocket"})
