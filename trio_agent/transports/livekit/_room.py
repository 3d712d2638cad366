"""The transport for a LiveKit room, with what an application can do in one."""

import inspect
import logging
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

import trio

from ...actors.core.runtime import CallContext, Runtime
from ...actors.errors import ConfigError, QueueFullError, TrioAgentError
from ...actors.messages.caller import HangUp
from ...actors.ports import Transport
from ...phones import DialRequest, NotAnswered, TransferFailed
from ._account import LiveKitAccount, agent_token, socket_url
from ._api import ServerAPI, check_trunk
from ._messages import KEYS, DataMessage, Participant, Report, RpcCall
from ._rpc import RpcMethod, RpcMethods
from ._transport import RoomTransport

logger = logging.getLogger("trio_agent.livekit")

DIALLED_ROOM_PREFIX = "trio-agent-dialled-"
"""A room that we made for a call of our own. It needs no other agent."""
_MAX_UNREAD = 256
_KEY_GAP, _PAUSES = 0.3, {"w": 0.5, "W": 1.0}


class LiveKitRoom(RoomTransport):
    """Joins the room that `token` names, and talks with one participant: the caller.

    That is `participant`, or else the first person to come. Opening a session waits for them, for
    up to `caller_timeout` seconds. `account` is needed only for phones, and defaults to the one in
    the environment.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        participant: str | None = None,
        caller_timeout: float = 300.0,
        account: LiveKitAccount | None = None,
    ) -> None:
        super().__init__(caller_timeout)
        self._address = socket_url(url), token.strip()
        self._wanted, self._account = participant, account
        self._runtime: Runtime | None = None
        self._methods = RpcMethods()
        self._text_topics: list[str] = []
        self._unread = trio.open_memory_channel[DataMessage](_MAX_UNREAD)
        self._handing_on = trio.Lock()
        self._is_handed_on = False

    @property
    def name(self) -> str:
        return self._connection.state.name

    @property
    def metadata(self) -> str:
        return self._connection.state.metadata

    @property
    def participants(self) -> Mapping[str, Participant]:
        """Everybody else in the room, by identity."""
        return self._connection.state.participants

    @property
    def caller(self) -> Participant | None:
        """Who is listened to, as they were last seen. None until they have come."""
        return self._connection.last_caller

    async def wait_for_participant(self, identity: str, timeout: float = 60.0) -> Participant:
        if not await self._connection.wait_until(lambda: identity in self.participants, timeout):
            raise TrioAgentError(f"{identity!r} did not join the room")
        return self.participants[identity]

    async def listen_to(self, identity: str) -> None:
        """Make another participant the caller. The call then ends when they leave."""
        if identity not in self.participants:
            present = ", ".join(self.participants) or "nobody"
            raise TrioAgentError(f"{identity!r} is not in the room, which has {present}")
        self._connection.tell(lambda client: client.listen_to(identity))
        await self._connection.wait_until(lambda: self._connection.state.caller == identity, 5.0)

    def set_attributes(self, attributes: Mapping[str, str]) -> None:
        """Add to the agent's attributes, which every participant can read."""
        values = dict(attributes)
        if not all(isinstance(each, str) for each in [*values, *values.values()]):
            raise TypeError("the names and values of attributes must be strings")
        if self._connection.nursery is None:
            raise TrioAgentError("cannot set attributes: the agent is not in the room")
        self._connection.tell(lambda client: client.frontend.set_attributes(values))

    async def publish_data(
        self,
        data: bytes | str,
        *,
        topic: str = "",
        to: str | Sequence[str] = (),
        reliable: bool = True,
    ) -> None:
        """Send one packet to these identities, or to everybody."""
        await self._connection.ask(
            "send data",
            lambda client: client.room.local_participant.publish_data(
                data, topic=topic, destination_identities=_listed(to), reliable=reliable
            ),
        )

    async def send_text(self, text: str, *, topic: str, to: str | Sequence[str] = ()) -> None:
        """Send a text stream, of any length, to these identities or to everybody."""
        await self._connection.ask(
            "send text",
            lambda client: client.room.local_participant.send_text(
                text, topic=topic, destination_identities=_listed(to)
            ),
        )

    def subscribe_text(self, topic: str) -> None:
        """Have `messages` give this topic's text streams too, each once it is whole."""
        self._text_topics.append(topic)
        self._connection.tell(lambda client: client.data.subscribe_text(topic))

    def messages(self) -> trio.abc.ReceiveChannel[DataMessage]:
        """The data that participants send, until the call ends. Unread, the oldest go."""
        return self._unread[1].clone()

    def register_rpc_method(self, name: str, method: RpcMethod) -> None:
        """Let any participant call `await method(request)`, which returns a string."""
        if not inspect.iscoroutinefunction(method):
            raise TypeError(f"the RPC method {name!r} must be an async function")
        self._methods.by_name[name] = method
        if self.name:
            self._connection.tell(lambda client: client.data.register_rpc_method(name))

    async def perform_rpc(
        self, method: str, payload: str = "", *, to: str | None = None, timeout: float = 10.0
    ) -> str:
        """Call a method of the caller's frontend, or of `to`'s. Raises `RpcError`."""
        identity = to or self._connection.state.caller or ""
        return await self._connection.ask(
            f"call {method}",
            lambda client: client.data.perform_rpc(identity, method, payload, timeout),
            timeout + 10,
        )

    async def send_dtmf(self, keys: str) -> None:
        async def press(key: str) -> None:
            await self._connection.ask(
                "send a key",
                lambda c: c.room.local_participant.publish_dtmf(code=KEYS.index(key), digit=key),
            )

        for key in keys:
            if key not in _PAUSES:
                await press(key)
            await trio.sleep(_PAUSES.get(key, _KEY_GAP))

    async def transfer(self, destination: str) -> None:
        caller = self._connection.caller
        if caller is None or caller.kind != "sip":
            raise TrioAgentError("only a caller who is on a phone can be transferred")
        async with self._handing_on:
            await self._api().transfer(self.name, caller.identity, destination)
            self._is_handed_on = True

    @asynccontextmanager
    async def open_leg(self, to: str, *, ring_timeout: float) -> AsyncIterator["LiveKitRoom"]:
        api = self._api()
        check_trunk(api.account)
        leg = LiveKitRoom(api.account.url, "", account=api.account)
        async with leg._dialled(DialRequest(to, ring_timeout=ring_timeout), api.runtime):
            yield leg

    async def join(self, leg: Transport) -> None:
        if not isinstance(leg, LiveKitRoom):
            raise TrioAgentError("a room can be joined only with a leg from its own open_leg")
        ours, theirs, api = self._connection.caller, leg._connection.caller, self._api()
        if ours is None or theirs is None:
            raise TransferFailed("caller_left" if ours is None else "colleague_left")
        async with self._handing_on, leg._handing_on:
            await api.move(leg.name, theirs.identity, self.name)
            self._is_handed_on = leg._is_handed_on = True
        both = {ours.identity, theirs.identity}
        api.runtime.start_soon(partial(api.hang_up_together, self.name, both))

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        if self._is_open or (self._connection.end_reason and self._connection.nursery is None):
            raise TrioAgentError("a LiveKitRoom carries one call: make a new one")
        async with AsyncExitStack() as stack:
            if self._connection.nursery is None:
                await stack.enter_async_context(self._joined(call.runtime))
                if not await self._wait_for_caller() and not self._connection.end_reason:
                    who = repr(self._wanted) if self._wanted else "a caller"
                    raise TrioAgentError(f"waited {self._caller_timeout:g} s in vain for {who}")
            await self._answer()
            yield self

    @asynccontextmanager
    async def _joined(self, runtime: Runtime) -> AsyncIterator[None]:
        """Be in the room. Leaving the block hangs up on a phone, which leaving alone would not."""
        self._runtime, connection = runtime, self._connection
        if not self._address[1]:
            raise ConfigError("the room's token is empty")
        with self._unread[0]:
            async with connection.join(*self._address, self._wanted, self._text_topics) as nursery:
                for name, method in self._methods.by_name.items():
                    self.register_rpc_method(name, method)
                nursery.start_soon(self._end_with_caller)
                try:
                    yield
                finally:
                    await self._flush()
                    await self._hang_up_phone()

    @asynccontextmanager
    async def _dialled(self, request: DialRequest, runtime: Runtime) -> AsyncIterator[None]:
        """Ring from a new room, and yield once they answer, or raise `NotAnswered`."""
        self._runtime, self.outbound, suffix = runtime, True, secrets.token_hex(8)
        api, room, self._wanted = self._api(), DIALLED_ROOM_PREFIX + suffix, f"phone-{suffix}"
        self._address = api.account.url, agent_token(api.account, room, f"agent-{suffix}")
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._close_dialled_room, room)
            try:
                await stack.enter_async_context(self._joined(runtime))
                # Now, so that nothing delays the greeting.
                await self._connection.ask("publish the agent's audio", lambda c: c.publish())
            except ConfigError:
                raise
            except TrioAgentError as error:
                raise NotAnswered("failed", str(error)) from None
            await api.dial(room, self._wanted, request)
            await self._connection.wait_until(lambda: self.caller, 5.0)
            yield

    async def _close_dialled_room(self, room: str) -> None:
        # After a warm transfer, two people may be talking in it.
        if not (self._is_handed_on and self._connection.caller):
            await self._api().hang_up(room)

    async def _hang_up_phone(self) -> None:
        caller = self._connection.caller or self.caller
        has_left = self._connection.end_reason == "hang_up" and self._connection.caller is None
        if caller and caller.kind == "sip" and not (has_left or self._is_handed_on):
            try:
                await self._api().hang_up(self.name, caller.identity)
            except ConfigError as error:
                logger.error("cannot hang up on the phone: %s", error)

    async def _end_with_caller(self) -> None:
        reason = await self._wait_for_end()
        self._unread[0].close()
        # A caller who is handed on leaves the room before the server says that it worked.
        async with self._handing_on:
            reason = "transferred" if self._is_handed_on else reason
        await self._end_call(reason)

    async def _end_call(self, reason: str) -> None:
        while True:
            with suppress(QueueFullError):
                return self.push(HangUp(reason))
            await trio.sleep(0.1)

    def _take(self, report: Report) -> None:
        if isinstance(report, DataMessage) and not self._connection.end_reason:
            sender, receiver = self._unread
            if sender.statistics().current_buffer_used == _MAX_UNREAD:
                receiver.receive_nowait()
            sender.send_nowait(report)
        elif isinstance(report, RpcCall) and self._connection.nursery is not None:
            self._methods.start(report, self._connection.nursery)
        else:
            super()._take(report)

    def _api(self) -> ServerAPI:
        if self._runtime is None:
            raise TrioAgentError("the agent is not in the room")
        return ServerAPI(self._account or LiveKitAccount.from_environment(), self._runtime)


def _listed(identities: str | Sequence[str]) -> list[str]:
    return [identities] if isinstance(identities, str) else list(identities)
