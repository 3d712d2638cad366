"""One socket to a service: JSON messages, keep-alives, liveness, and faults as `ProviderError`."""

import json
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeAlias

import trio
from attrs import field, frozen

from ..._net import websocket as _websocket
from ...actors.core.channels import open_service_nursery
from ...actors.errors import ProviderError
from .account import Account

Message: TypeAlias = dict[str, Any]
Outgoing: TypeAlias = Mapping[str, Any] | str | bytes
Fault: TypeAlias = tuple[int, str]
"""The HTTP status that is nearest in meaning, and what the service said."""

LIVENESS = 6.0
_INBOX_BYTES = 32 << 20
_LIMITS = _websocket.SocketLimits(
    max_message_size=16 << 20, send_buffer=8 << 20, close_timeout=0.25
)


@frozen
class SocketProtocol:
    """What the shared code must know of a vendor's protocol."""

    headers: Mapping[str, str] = field(factory=dict)
    fault: Callable[[Message], Fault | None] = lambda message: None
    """An error in a context ends that context. Any other ends the connection."""
    close_status: Callable[[int, str], int | None] = lambda code, reason: None
    """The HTTP status that a close code and reason stand for. None is a passing fault."""
    context: Callable[[Message], Any] | None = None
    """For a socket that carries several contexts at once: the one that a message belongs to."""
    binary_is_audio: bool = False
    """A binary message is read as `{"audio": its bytes}`. Otherwise it must be JSON."""
    opening: tuple[Outgoing, ...] = ()
    """Sent first on each connection."""
    keep_alive: Outgoing | None = None
    keep_alive_interval: float = math.inf


@contextmanager
def reading(account: Account) -> Iterator[None]:
    """Around code that takes a message apart: a wrong shape is the service's fault."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise account.error(f"a message could not be read ({error!r})") from None


class MessageQueue:
    """Messages, then the fault that ended them. A reader too far behind gets a fault."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._messages: deque[tuple[Message, int]] = deque()
        self._size = 0
        self._failure: ProviderError | None = None
        self._changed = trio.Event()

    async def receive(self) -> Message:
        await trio.lowlevel.checkpoint()
        while not self._messages:
            if self._failure is not None:
                raise self._failure
            self._changed = trio.Event()
            await self._changed.wait()
        message, size = self._messages.popleft()
        self._size -= size
        return message

    def put(self, message: Message, size: int) -> None:
        if self._size + size > _INBOX_BYTES:
            self.fail(self._account.error("far more was sent than could be used"))
        if self._failure is None:
            self._messages.append((message, size))
            self._size += size
            self._changed.set()

    def fail(self, error: ProviderError) -> None:
        self._failure = self._failure or error
        self._changed.set()


class Connection:
    """Its own task reads the socket, so a slow or cancelled user holds nothing up."""

    def __init__(
        self, socket: _websocket.WebSocket, account: Account, protocol: SocketProtocol
    ) -> None:
        self.failure: ProviderError | None = None
        self.ended = trio.Event()
        self.unfinished: dict[str, Callable[[Message], bool]] = {}
        """Contexts that the service still holds, whether or not anyone listens, and their tests
        for a last message."""
        self.last_message = self.last_sent = trio.current_time()
        self._socket, self._account, self._protocol = socket, account, protocol
        self._inbox = MessageQueue(account)
        self._contexts: dict[str, MessageQueue] = {}
        self._retired = self._has_contexts = False

    @property
    def usable(self) -> bool:
        return self.failure is None and not self._retired and self._socket.closed is None

    @property
    def closed_normally(self) -> bool:
        return self._socket.closed is not None and self._socket.closed.code in (1000, 1005)

    def send(self, message: Outgoing) -> None:
        """Never waits and never raises: `receive` reports what went wrong."""
        if self.failure is not None:
            return
        self.last_sent = trio.current_time()
        try:
            self._socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
        except _websocket.SocketFull as error:
            self.fail(self._account.error(str(error)))
        except _websocket.SocketClosed:
            pass

    def send_all(self, messages: Iterable[Outgoing]) -> None:
        for message in messages:
            self.send(message)

    async def receive(self) -> Message:
        """The next JSON object, on a socket without contexts. Raises `ProviderError` at the end."""
        return await self._inbox.receive()

    @contextmanager
    def listen(self, context: str, is_last: Callable[[Message], bool]) -> Iterator[MessageQueue]:
        """Receive one context's messages. Any that come after the block are dropped."""
        inbox = self._contexts[context] = MessageQueue(self._account)
        self.unfinished[context], self._has_contexts = is_last, True
        if self.failure is not None:
            inbox.fail(self.failure)
        try:
            yield inbox
        finally:
            del self._contexts[context]
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Close once no context is being listened to."""
        self._retired = True
        if not self._contexts:
            self.fail(self._account.error("the connection was replaced"))

    def fail(self, error: ProviderError) -> None:
        self.failure = self.failure or error
        for inbox in (self._inbox, *self._contexts.values()):
            inbox.fail(self.failure)
        self.ended.set()

    async def _read(self) -> None:
        try:
            while True:
                data = await self._socket.receive()
                self.last_message = trio.current_time()
                with reading(self._account):
                    self._deliver(data)
        except ProviderError as error:
            self.fail(error)
        except _websocket.SocketClosed as closed:
            status = self._protocol.close_status(closed.code, closed.reason)
            account, said = self._account, str(closed)
            self.fail(account.status_error(status, said) if status else account.error(said))

    def _deliver(self, data: str | bytes) -> None:
        protocol = self._protocol
        try:
            is_audio = protocol.binary_is_audio and isinstance(data, bytes)
            message = {"audio": data} if is_audio else json.loads(data)
        except ValueError:
            return
        if not isinstance(message, dict):
            return
        named = protocol.context(message) if protocol.context else None
        # A protocol without ids carries one context at a time.
        context = named if protocol.context else next(iter(self.unfinished), None)
        has_contexts = self._has_contexts or protocol.context
        inbox = self._contexts.get(context or "") if has_contexts else self._inbox
        if context in self.unfinished and self.unfinished[context](message):
            del self.unfinished[context]
        fault = protocol.fault(message)
        if fault is not None and not named:
            self.fail(self._account.status_error(*fault))
        elif fault is not None and inbox is not None:
            inbox.fail(self._account.status_error(*fault))
        elif inbox is not None:
            inbox.put(message, len(data))

    async def _watch(self, liveness: float) -> None:
        """A half-open socket takes writes and says nothing, so a quiet one is pinged."""
        alive = self.last_message
        with suppress(_websocket.SocketClosed):
            while True:
                await trio.sleep_until(alive + liveness / 2)
                if self.last_message <= alive:
                    with trio.move_on_after(liveness / 2) as wait:
                        await self._socket.ping()
                    if wait.cancelled_caught and self.last_message <= alive:
                        self.fail(self._account.error(f"no sign of life for {liveness:g} s"))
                        return
                    alive = trio.current_time()
                else:
                    alive = self.last_message

    async def _keep_alive(self, message: Outgoing) -> None:
        while self.failure is None:
            sent = self.last_sent
            await trio.sleep_until(sent + self._protocol.keep_alive_interval)
            if self.last_sent == sent:
                self.send(message)


@asynccontextmanager
async def open_connection(
    account: Account, url: str, protocol: SocketProtocol, liveness: float = LIVENESS
) -> AsyncIterator[Connection]:
    """Connect, or raise `ProviderError`. A socket that is dead for `liveness` seconds fails."""
    headers = {**protocol.headers, **account.headers()}
    try:
        async with (
            _websocket.connect(url, headers, limits=_LIMITS) as socket,
            open_service_nursery() as nursery,
        ):
            connection = Connection(socket, account, protocol)
            connection.send_all(protocol.opening)
            nursery.start_soon(connection._read)
            nursery.start_soon(connection._watch, liveness)
            if protocol.keep_alive is not None:
                nursery.start_soon(connection._keep_alive, protocol.keep_alive)
            try:
                yield connection
            finally:
                connection.fail(account.error("the connection was closed"))
    except _websocket.SocketRefused as refusal:
        raise account.status_error(refusal.status, refusal.body, refusal.headers) from None
    except _websocket.SocketError as error:
        raise account.error(f"{error}. Check base_url and the network.") from None
