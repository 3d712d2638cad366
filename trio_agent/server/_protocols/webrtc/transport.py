"""A call over WebRTC. It outlives a peer connection, which a client replaces on a new network."""

import secrets
from collections.abc import Mapping
from typing import Any

import trio
from aiortc import RTCIceCandidate

from .... import aio
from ....actors.core.runtime import CallContext
from ....actors.errors import TrioAgentError
from ....actors.messages.audio import AudioFrame
from ....actors.messages.events import ErrorOccurred, Event
from ..._http import Refusal
from ..._logs import current_call_id, logger
from ..._settings import Settings
from ..._transport import INTERNAL_ERROR, POLICY_VIOLATION, TOO_BIG
from .. import control
from ..messages import MessageGuard, to_json
from ..stream_transport import StreamTransport
from . import rtvi, sdp
from .audio import INPUT_RATE, OUTPUT_RATE, SendBuffer
from .channel import OWN_LABEL, Channel, ClientMessageHandler
from .media import Media
from .peer import Peer
from .pump import Pump

NETWORK_TIMEOUT = 15.0
"""To connect, and to come back. Pipecat's client starts afresh after about 10 s of nothing."""
_READY_TIMEOUT = 2.0
_GOODBYE_TIMEOUT = 0.5
_MAX_MESSAGE = 60_000
"""Every WebRTC client takes a message of 64 KiB."""


class WebRTCTransport(StreamTransport):
    kind = "webrtc"
    sample_rate = OUTPUT_RATE
    lead = 0.3

    def __init__(self, settings: Settings, pump: Pump, params: Mapping[str, str]) -> None:
        super().__init__(settings, INPUT_RATE)
        self.pc_id = secrets.token_urlsafe(18)
        """Whoever knows it can take the call over, so it is not the id that logs show."""
        self._pump, self._params = pump, params
        self._media: Media | None = None
        self._audio = SendBuffer()
        self._channel = Channel(self.life, self._send, self._take)
        self._guard = MessageGuard(self.life, self._channel.handle, self.complain)
        self._negotiation = trio.Lock()
        self._unbegun: list[Mapping[str, Any]] | None = []
        """What the application sent before the client was told that the call had begun."""

    def send_server_message(self, data: object) -> None:
        """Send any JSON value. Pipecat's clients get it in `onServerMessage`."""
        message = rtvi.message("server-message") | {"data": data}
        if len(to_json(message)) > _MAX_MESSAGE:
            raise TrioAgentError(f"a server message may have {_MAX_MESSAGE} bytes")
        if self._unbegun is None:
            self._send(message)
        else:
            self._unbegun.append(message)

    def on_client_message(self, handler: ClientMessageHandler) -> ClientMessageHandler:
        """`await handler(type, data)` takes each `client-message`, and its result is the reply."""
        self._channel.on_client_message = handler
        return handler

    async def negotiate(
        self, offer: str, candidates: list[RTCIceCandidate], *, restart: bool, is_local: bool
    ) -> str:
        """Return the answer, or raise `Refusal`."""
        async with self._negotiation:
            if self.life.ending is not None:
                raise Refusal(404, "not_found", "the call has ended")
            old = self._media.peer if self._media else None
            peer = old if old and not restart else Peer(self.settings, is_local=is_local)
            try:
                draft = await aio.run(peer.answer, offer)
                answer, ssrc, payload_type = sdp.finish_answer(draft, self.settings.public_ip)
                await aio.run(peer.add_candidates, candidates)
                if peer is not old:
                    self._media = Media(peer, ssrc, payload_type)
                    self.life.heard_at = trio.current_time()
            except Exception as error:  # aiortc raises many kinds for an offer that it cannot use.
                why = f"the offer cannot be used: {str(error)[:200] or type(error).__name__}"
                raise sdp.bad_offer(why) from None
            finally:
                for each in {old, peer} - {self._media.peer if self._media else None}:
                    await _close(each)
                if self._media is None:
                    self.life.end("bad_offer")
            return answer

    async def add_candidates(self, candidates: list[RTCIceCandidate]) -> None:
        if self._media is not None:
            await aio.run(self._media.peer.add_candidates, candidates)

    async def parameters(self) -> Mapping[str, str] | None:
        """Waits for the client's channel too, so that it misses nothing of the greeting."""
        with trio.move_on_after(min(NETWORK_TIMEOUT, self.settings.limits.answer_timeout)):
            while self.life.ending is None and not self._is_connected():  # noqa: ASYNC110
                await trio.sleep(0.02)
        if not self._is_connected():
            self.life.end("no_connection")
        self._choose_protocol()
        with trio.move_on_after(_READY_TIMEOUT):
            while self.life.ending is None and self._awaits_client_ready():  # noqa: ASYNC110
                await trio.sleep(0.02)
        return self._params if self.life.ending is None else None

    def play(self, frame: AudioFrame) -> None:
        self._audio.add(frame.samples)

    def retract(self, *, seamless: bool) -> float:
        return self._audio.take_back()

    @property
    def latency(self) -> float:
        return self._media.latency if self._media else 0.0

    def show(self, event: Event) -> None:
        super().show(event)
        if (view := control.client_view(event, self.settings)) is not None:
            self._channel.show(view)

    def complain(self, message: str, *, recoverable: bool = True) -> None:
        self._channel.show(ErrorOccurred("server", message, recoverable, t=self._now()).to_dict())

    def _begin(self, call: CallContext) -> None:
        self._channel.begin(call.call_id)
        waiting, self._unbegun = self._unbegun or [], None
        for message in waiting:
            self._send(message)
        super()._begin(call)

    async def _connect(self) -> None:
        self._pump.add(self._step)
        try:
            await self._channel.answer_requests()
        finally:
            self._pump.remove(self._step)
            with trio.CancelScope(shield=True):
                async with self._negotiation:
                    await _close(self._media.peer if self._media else None)

    async def _disconnect(self) -> None:
        self._channel.end()
        if self._media is None or not self._is_connected():
            return
        peer = self._media.peer
        with trio.move_on_after(_GOODBYE_TIMEOUT):
            while peer.outgoing.messages or peer.unsent:  # noqa: ASYNC110
                await trio.sleep(0.02)
            await trio.sleep(self.latency)  # A browser drops what it has not played.

    def _is_connected(self) -> bool:
        peer = self._media.peer if self._media else None
        if peer is None or peer.is_closed or not peer.is_connected:
            return False
        return peer.label is not None or not peer.expects_channel

    def _choose_protocol(self) -> None:
        if self._media is not None and (label := self._media.peer.label) is not None:
            self._channel.is_rtvi = label != OWN_LABEL

    def _awaits_client_ready(self) -> bool:
        label = self._media.peer.label if self._media else None
        return label not in (None, OWN_LABEL) and not self._channel.is_client_ready

    def _send(self, message: Mapping[str, Any]) -> None:
        if self._media is None or not (peer := self._media.peer).expects_channel:
            return
        if peer.unsent > self.settings.limits.send_buffer:
            self.life.end("client_too_slow", POLICY_VIOLATION, "the client has stopped reading")
        else:
            peer.outgoing.messages.append(control.fit(message, _MAX_MESSAGE))

    def _step(self) -> Peer | None:
        if self._media is None:
            return None
        token = current_call_id.set(self.id)
        try:
            self._exchange(self._media, trio.current_time())
        except Exception:
            logger.exception("the transport failed")
            self.life.end("error", INTERNAL_ERROR, "something went wrong on the server")
            self._pump.remove(self._step)
        finally:
            current_call_id.reset(token)
        return self._media.peer

    def _exchange(self, media: Media, now: float) -> None:
        peer, life = media.peer, self.life
        if (pcm := media.receive()) is not None:
            life.heard_at = now
        if not pcm and self._channel.is_muted:
            pcm = media.silence()
        if pcm and life.ending is None:
            self._hear(pcm)
        for _ in range(len(peer.incoming.messages)):
            self._choose_protocol()
            message = peer.incoming.messages.popleft()
            if len(message) > self.settings.limits.max_message_size:
                life.end("message_too_big", TOO_BIG, "a message was too big")
            self._guard.take(message)
        if peer.is_closed and not self._negotiation.locked():
            life.end(life.hang_up_reason)
        elif now - life.heard_at > NETWORK_TIMEOUT and self.call is not None:
            life.end("connection_lost")
        elif peer.is_connected:
            media.send(self._audio, now)
        else:
            self._audio.take_back()  # Nobody can hear it, and later it would be late.


async def _close(peer: Peer | None) -> None:
    if peer is not None:
        with trio.move_on_after(2.0, shield=True):
            await aio.run(peer.close)
