"""One peer connection. Its methods run on asyncio, and two deques join it to Trio.

aiortc's own audio path has a thread for each track, no concealment and no FEC. So its senders and
receivers are never started, and packets pass through private parts of aiortc and aioice: all such
use is in this module.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import aiortc
import pylibsrtp
from aiortc.rtp import is_rtcp
from attrs import frozen

from ..._settings import Settings
from .ice import parse_ice_server
from .sdp import has_address

_MAX_CANDIDATES = 32
_MAX_PACKETS = 500
_MAX_MESSAGES = 4096


@frozen
class Queues:
    """Each has one writer and one reader, which a deque allows without a lock."""

    packets: deque[Any]
    """A full queue loses its oldest, as the network would."""
    messages: deque[str | bytes]

    @classmethod
    def empty(cls) -> "Queues":
        return cls(deque(maxlen=_MAX_PACKETS), deque(maxlen=_MAX_MESSAGES))


class Peer:
    def __init__(self, settings: Settings, *, is_local: bool) -> None:
        self.incoming, self.outgoing = Queues.empty(), Queues.empty()
        self.label: str | None = None
        """Of the client's data channel, once that is open."""
        self.is_closed = False
        self._servers = [aiortc.RTCIceServer(**parse_ice_server(u)) for u in settings.ice_servers]
        self._is_local = is_local
        self._candidates = 0
        self._connection: aiortc.RTCPeerConnection | None = None
        self._channel: aiortc.RTCDataChannel | None = None
        self._dtls: aiortc.RTCDtlsTransport | None = None

    @property
    def is_connected(self) -> bool:
        return self._dtls is not None and self._dtls.state == "connected"

    @property
    def expects_channel(self) -> bool:
        return self._connection is not None and self._connection.sctp is not None

    @property
    def unsent(self) -> int:
        """Bytes of messages that wait for the client."""
        return self._channel.bufferedAmount if self._channel else 0

    async def answer(self, offer: str) -> str:
        """A later offer renegotiates."""
        if (connection := self._connection) is None:
            # Given no list at all, aiortc would ask Google's STUN server.
            configuration = aiortc.RTCConfiguration(iceServers=self._servers)
            connection = self._connection = aiortc.RTCPeerConnection(configuration)
            connection.on("datachannel", self._take_channel)
        await connection.setRemoteDescription(aiortc.RTCSessionDescription(offer, "offer"))
        transceivers = connection.getTransceivers()
        audio = next(each for each in transceivers if each.kind == "audio")
        for each in transceivers:
            each.direction = "sendrecv" if each is audio else "inactive"
            each.sender.send = each.receiver.receive = _do_not_start  # type: ignore[method-assign]
        audio._codecs = [each for each in audio._codecs if each.mimeType.lower() == "audio/opus"]
        if self._dtls is None:
            self._take_over(audio.receiver.transport)
        await connection.setLocalDescription(await connection.createAnswer())
        return connection.localDescription.sdp

    async def add_candidates(self, candidates: Iterable[aiortc.RTCIceCandidate]) -> None:
        # A server that can be reached learns the client's address from its checks. Only one that
        # is behind NAT has to send first, to addresses that a client chose.
        for candidate in filter(has_address, candidates):
            if self._servers and self._connection and self._candidates < _MAX_CANDIDATES:
                self._candidates += 1
                await self._connection.addIceCandidate(candidate)

    async def flush(self) -> None:
        packets, messages = self.outgoing.packets, self.outgoing.messages
        with suppress(ConnectionError):
            while packets and self._dtls:
                await self._dtls._send_rtp(packets.popleft())
        while messages and self._channel and self._channel.readyState == "open":
            self._channel.send(messages.popleft())

    async def close(self) -> None:
        self.is_closed = True
        if self._connection is not None:
            await self._connection.close()

    def _take_channel(self, channel: aiortc.RTCDataChannel) -> None:
        if self._channel is None:
            self._channel, self.label = channel, channel.label
            channel.on("message", self.incoming.messages.append)
            channel.on("close", self._note_closed)

    def _note_closed(self) -> None:
        self.is_closed = True

    def _check_dtls(self) -> None:
        if self._dtls is not None and self._dtls.state in ("closed", "failed"):
            self.is_closed = True

    def _take_over(self, dtls: aiortc.RTCDtlsTransport) -> None:
        self._dtls = dtls
        dtls.on("statechange", self._check_dtls)
        ice: Any = dtls.transport._connection
        ice.data_received = self._divert_media(dtls, ice.data_received)
        if self._is_local:
            # aioice leaves loopback out, and a laptop with no network has nothing else.
            gather = ice.get_component_candidates
            ice.get_component_candidates = lambda component, addresses: gather(
                component, [*addresses, "127.0.0.1"]
            )

    def _divert_media(
        self, dtls: aiortc.RTCDtlsTransport, pass_on: Callable[[bytes, int], None]
    ) -> Callable[[bytes, int], None]:
        keep = self.incoming.packets.append

        def take(data: bytes, component: int) -> None:
            if not data:
                return
            if not 127 < data[0] < 192:  # RFC 7983 tells media from DTLS by the first byte.
                pass_on(data, component)
            elif srtp := dtls._rx_srtp:
                try:
                    plain = srtp.unprotect_rtcp(data) if is_rtcp(data) else srtp.unprotect(data)
                except (pylibsrtp.Error, ValueError):
                    return
                keep((plain, time.monotonic()))

        return take


async def _do_not_start(parameters: object) -> None:
    pass
