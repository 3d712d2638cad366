"""The stand-in's participants: signalling, two peer connections each, and forwarded packets."""

import asyncio
import contextlib
import secrets

from aiortc import (
    MediaStreamTrack,
    RTCBundlePolicy,
    RTCConfiguration,
    RTCPeerConnection,
    RTCSessionDescription,
)
from aiortc.rtcrtpreceiver import StreamStatistics
from aiortc.rtp import RtpPacket
from livekit.protocol import models, rtc

_OPUS_OPTIONS = "minptime=10;useinbandfec=1"


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(6)}"


def _with_fec(sdp):
    """As LiveKit's server asks for. aiortc leaves it out."""
    lines = []
    for line in sdp.split("\r\n"):
        lines.append(line)
        if line.startswith("a=rtpmap:") and " opus/" in line:
            lines.append(f"a=fmtp:{line[9:].split()[0]} {_OPUS_OPTIONS}")
    return "\r\n".join(lines)


class _Placeholder(MediaStreamTrack):
    """Names a forwarded track in an offer. Its packets go round aiortc's encoder."""

    kind = "audio"

    def __init__(self, sid):
        super().__init__()
        self._id = sid

    async def recv(self):
        await asyncio.Future()


class Peer:
    def __init__(self, room, info, socket, auto_subscribe):
        self.room, self.info, self.socket = room, info, socket
        self.auto_subscribe = auto_subscribe
        # With no list, aiortc would ask a public STUN server.
        self.publisher, self.subscriber = (
            RTCPeerConnection(
                RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE)
            )
            for _ in range(2)
        )
        self.channel = self.subscriber.createDataChannel("_reliable")
        self.subscriber.createDataChannel("_lossy", ordered=False, maxRetransmits=0)
        self.forwarded, self._offered = {}, set()
        self._unbound, self._unsent = [], []
        self._offer_id, self._is_offering, self._must_offer = 0, False, False
        self.publisher.on("datachannel", lambda channel: channel.on("message", self._relay))
        self.publisher.on("track", self._on_track)
        self.channel.on("open", lambda: [self.deliver(each) for each in self._unsent])

    async def send(self, **message):
        with contextlib.suppress(ConnectionError):
            await self.socket.send_bytes(rtc.SignalResponse(**message).SerializeToString())

    async def welcome(self):
        others = [each.info for each in self.room.peers.values() if each is not self]
        join = rtc.JoinResponse(
            room=self.room.info,
            participant=self.info,
            other_participants=others,
            subscriber_primary=True,
            ping_interval=5,
            ping_timeout=60,
            server_version="1.13.5",
            server_info=models.ServerInfo(version="1.13.5", protocol=15),
        )
        await self.send(join=join)
        await self.offer()
        for other in others if self.auto_subscribe else ():
            for track in other.tracks:
                await self.subscribe(track.sid)

    async def handle(self, request):
        match request.WhichOneof("message"):
            case "offer":
                await self._answer(request.offer)
            case "answer":
                answer = RTCSessionDescription(request.answer.sdp, "answer")
                await self.subscriber.setRemoteDescription(answer)
                self._is_offering = False
                await self._announce_subscriptions()
                if self._must_offer:
                    await self.offer()
            case "add_track":
                await self._add_track(request.add_track)
            case "subscription":
                for sid in request.subscription.track_sids:
                    if request.subscription.subscribe:
                        await self.subscribe(sid)
                    elif sid in self.forwarded:
                        self.forwarded[sid][1] = False
            case "mute":
                for track in self.info.tracks:
                    if track.sid == request.mute.sid:
                        track.muted = request.mute.muted
                await self.room.announce(self.info)
            case "update_metadata":
                self.info.attributes.update(request.update_metadata.attributes)
                await self.room.announce(self.info)
                request_id = request.update_metadata.request_id
                await self.send(request_response=rtc.RequestResponse(request_id=request_id))
            case "ping_req":
                await self.send(pong_resp=rtc.Pong(last_ping_timestamp=request.ping_req.timestamp))
            case "ping":
                await self.send(pong=request.ping)

    async def subscribe(self, sid):
        if sid in self.forwarded:
            self.forwarded[sid][1] = True
        elif owner := self.room.owner_of(sid):
            transceiver = self.subscriber.addTransceiver(_Placeholder(sid), "sendonly")
            transceiver.sender._stream_id = f"{owner.info.sid}|{sid}"
            self.forwarded[sid] = [transceiver, True]
            await self.offer()

    async def offer(self):
        self._must_offer = self._is_offering
        if not self._is_offering:
            self._is_offering, self._offer_id = True, self._offer_id + 1
            await self.subscriber.setLocalDescription(await self.subscriber.createOffer())
            sdp = _with_fec(self.subscriber.localDescription.sdp)
            await self.send(offer=rtc.SessionDescription(type="offer", sdp=sdp, id=self._offer_id))

    def deliver(self, data):
        if self.channel.readyState == "open":
            self.channel.send(data)
        elif self.channel.readyState == "connecting":
            self._unsent.append(data)

    async def close(self):
        await self.socket.close()
        await asyncio.gather(self.publisher.close(), self.subscriber.close())

    async def _announce_subscriptions(self):
        for sid, (transceiver, _) in list(self.forwarded.items()):
            if sid not in self._offered and transceiver.currentDirection:
                self._offered.add(sid)
                if owner := self.room.owner_of(sid):
                    await owner.send(track_subscribed=rtc.TrackSubscribed(track_sid=sid))

    async def _add_track(self, request):
        track = models.TrackInfo(
            sid=new_id("TR"), type=request.type, name=request.name, source=request.source
        )
        self._unbound.append(track)
        await self.send(track_published=rtc.TrackPublishedResponse(cid=request.cid, track=track))

    async def _answer(self, offer):
        await self.publisher.setRemoteDescription(RTCSessionDescription(offer.sdp, "offer"))
        await self.publisher.setLocalDescription(await self.publisher.createAnswer())
        sdp = _with_fec(self.publisher.localDescription.sdp)
        await self.send(answer=rtc.SessionDescription(type="answer", sdp=sdp, id=offer.id))
        live = [
            each.receiver.published
            for each in self.publisher.getTransceivers()
            if hasattr(each.receiver, "published") and each.currentDirection == "recvonly"
        ]
        if [each.sid for each in live] != [each.sid for each in self.info.tracks]:
            del self.info.tracks[:]
            self.info.tracks.extend(live)
            await self.room.announce(self.info)
            for other in list(self.room.peers.values()):
                for track in live if other is not self and other.auto_subscribe else ():
                    await other.subscribe(track.sid)

    def _on_track(self, track):
        if not self._unbound:
            return
        receiver = next(each for each in self.publisher.getReceivers() if each.track is track)
        receiver.published = info = self._unbound.pop(0)
        statistics = receiver._RTCRtpReceiver__remote_streams

        async def forward(packet, arrival_time_ms):
            if self.room.server.loses_packet():
                return
            # The receiver's reports tell the publisher of the loss, and so turn its FEC on.
            statistics.setdefault(packet.ssrc, StreamStatistics(48000)).add(packet)
            for other in list(self.room.peers.values()):
                await other.play(info.sid, packet)

        receiver._handle_rtp_packet = forward

    async def play(self, sid, packet):
        transceiver, is_wanted = self.forwarded.get(sid, (None, False))
        if is_wanted and sid in self._offered:
            copy = RtpPacket(
                payload_type=transceiver._codecs[0].payloadType,
                marker=packet.marker,
                sequence_number=packet.sequence_number,
                timestamp=packet.timestamp,
                ssrc=transceiver.sender._ssrc,
                payload=packet.payload,
            )
            with contextlib.suppress(ConnectionError):
                await transceiver.sender.transport._send_rtp(copy.serialize())

    def _relay(self, data):
        packet = models.DataPacket.FromString(data)
        # Only an agent may speak in another's name.
        if not (packet.participant_identity and self.info.kind == models.ParticipantInfo.AGENT):
            packet.participant_identity = self.info.identity
        packet.participant_sid = self.info.sid
        wanted = packet.destination_identities
        for identity, other in self.room.peers.items():
            if other is not self and (not wanted or identity in wanted):
                other.deliver(packet.SerializeToString())
