"""A call's audio over one peer connection."""

import time

from .audio import INPUT_RATE, PACKET, SendBuffer
from .peer import Peer
from .rtp import RTPSession

_REPORT_EVERY = 1.0
_PLAYER_DELAY = 0.08
"""A browser does not report its jitter buffer and its speaker. This is usual for the two."""
_MAX_BURST = 25
_MUTED_AFTER = 0.1


class Media:
    def __init__(self, peer: Peer, ssrc: int, payload_type: int) -> None:
        self.peer = peer
        self._rtp = RTPSession(ssrc, payload_type)
        self._next_packet: float | None = None
        self._next_report = 0.0
        self._audio_until = time.monotonic()

    @property
    def latency(self) -> float:
        return self._rtp.round_trip / 2 + _PLAYER_DELAY

    def receive(self) -> bytes | None:
        """The caller's PCM, or None if nothing at all has come since the last call."""
        packets = self.peer.incoming.packets
        count = len(packets)
        for _ in range(count):
            self._rtp.take(*packets.popleft())
        pcm = self._rtp.received.read(time.monotonic())
        if pcm:
            self._audio_until = time.monotonic()
        return pcm if count or pcm else None

    def silence(self) -> bytes:
        """For a client that has muted itself by sending nothing, so that no turn waits for it."""
        if (gap := time.monotonic() - self._audio_until) < _MUTED_AFTER:
            return b""
        self._audio_until += gap
        self._rtp.received.forget_timing()
        return bytes(2 * round(min(gap, 1.0) * INPUT_RATE))

    def send(self, audio: SendBuffer, now: float) -> None:
        """Queue the packets that are due."""
        packets = self.peer.outgoing.packets
        if self._next_packet is None:
            # Halfway between two ticks, so that one which is a little late sends no second packet.
            self._next_packet = now - now % PACKET - PACKET / 2
        while self._next_packet <= now:
            self._next_packet += PACKET
            behind = (now - self._next_packet) / PACKET
            if behind > (_MAX_BURST if len(audio) else 1):
                self._rtp.skip()
            else:
                packets.append(self._rtp.wrap(audio.next_packet()))
        if now >= self._next_report:
            self._next_report = now + _REPORT_EVERY
            packets.append(self._rtp.report(time.monotonic()))
