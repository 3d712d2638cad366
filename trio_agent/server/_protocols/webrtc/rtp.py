"""One connection's RTP and RTCP, without the network.

A browser adds FEC only once our reports tell it of loss, and its reports give the round trip.
"""

import secrets
import struct

from aiortc import rtp
from aiortc.rtcrtpreceiver import StreamStatistics

from .audio import PACKET, RTP_RATE, Packet, ReceiveBuffer

_STEP = round(PACKET * RTP_RATE)
_HEADER = struct.Struct("!BBHLL")
_NO_EXTENSIONS = rtp.HeaderExtensionsMap()
_MAX_ROUND_TRIP = 2.0


class RTPSession:
    """Times are those of `time.monotonic`, which both threads can read."""

    def __init__(self, ssrc: int, payload_type: int) -> None:
        self.received = ReceiveBuffer()
        self.round_trip = 0.0
        self._ssrc, self._payload_type = ssrc, payload_type
        self._sequence, self._timestamp = secrets.randbits(15), secrets.randbits(31)
        self._packets_sent = self._bytes_sent = 0
        self._source: tuple[int, StreamStatistics] | None = None
        self._their_report: tuple[int, float] | None = None

    def take(self, data: bytes, arrived: float) -> None:
        try:
            if rtp.is_rtcp(data):
                for report in rtp.RtcpPacket.parse(data):
                    self._take_report(report, arrived)
            elif data[1] & 0x7F == self._payload_type:
                self._take_audio(rtp.RtpPacket.parse(data, _NO_EXTENSIONS), arrived)
        except (ValueError, struct.error):
            pass  # A damaged packet is a lost one.

    def wrap(self, payload: bytes) -> bytes:
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._packets_sent += 1
        self._bytes_sent += len(payload)
        self.skip()
        fields = self._payload_type, self._sequence, self._timestamp, self._ssrc
        return _HEADER.pack(0x80, *fields) + payload

    def skip(self) -> None:
        """Let one packet's time pass."""
        self._timestamp = (self._timestamp + _STEP) & 0xFFFFFFFF

    def report(self, now: float) -> bytes:
        sent = rtp.RtcpSenderInfo(
            round(now * 2**32), self._timestamp, self._packets_sent, self._bytes_sent & 0xFFFFFFFF
        )
        return bytes(rtp.RtcpSrPacket(self._ssrc, sent, self._reception(now)))

    def _reception(self, now: float) -> list[rtp.RtcpReceiverInfo]:
        if self._source is None:
            return []
        (ssrc, counts), (stamp, arrived) = self._source, self._their_report or (0, now)
        return [
            rtp.RtcpReceiverInfo(
                ssrc=ssrc,
                fraction_lost=min(counts.fraction_lost, 255),
                packets_lost=counts.packets_lost,
                highest_sequence=(counts.cycles + (counts.max_seq or 0)) & 0xFFFFFFFF,
                jitter=counts.jitter & 0xFFFFFFFF,
                lsr=stamp,
                dlsr=_short_time(now - arrived),
            )
        ]

    def _take_audio(self, packet: rtp.RtpPacket, arrived: float) -> None:
        if self._source is None or self._source[0] != packet.ssrc:
            self._source, self.received = (packet.ssrc, StreamStatistics(RTP_RATE)), ReceiveBuffer()
        self._source[1].add(packet)
        self.received.add(Packet(packet.sequence_number, packet.timestamp, packet.payload), arrived)

    def _take_report(self, report: rtp.AnyRtcpPacket, arrived: float) -> None:
        if isinstance(report, rtp.RtcpSrPacket):
            self._their_report = (report.sender_info.ntp_timestamp >> 16) & 0xFFFFFFFF, arrived
        if isinstance(report, rtp.RtcpSrPacket | rtp.RtcpRrPacket):
            for block in report.reports:
                seconds = ((_short_time(arrived) - block.lsr - block.dlsr) & 0xFFFFFFFF) / 65536
                if block.ssrc == self._ssrc and block.lsr and seconds < _MAX_ROUND_TRIP:
                    self.round_trip = seconds


def _short_time(seconds: float) -> int:
    return int(seconds * 65536) & 0xFFFFFFFF
