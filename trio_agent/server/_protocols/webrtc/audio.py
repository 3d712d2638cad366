"""Between Opus packets and audio, in each direction. Neither class reads a clock."""

import numpy as np
from attrs import frozen

from ....actors.messages.audio import Samples
from .opus import Decoder, Encoder

RTP_RATE = 48000
INPUT_RATE, OUTPUT_RATE = 16000, 24000
PACKET = 0.02

_REORDER_WAIT = 0.06
_MAX_HELD = 50
_MAX_SEQUENCE_JUMP = 500
_MAX_FILLED = 10 * INPUT_RATE
_SHORTEST_FRAME = INPUT_RATE // 400
_PACKET_SAMPLES = round(PACKET * OUTPUT_RATE)
_PACKETS_TO_SETTLE = 10


@frozen
class Packet:
    sequence: int
    timestamp: int
    payload: bytes


class ReceiveBuffer:
    """Puts packets in order and mends losses. Only a missing packet makes the others wait."""

    def __init__(self) -> None:
        self._decoder = Decoder(INPUT_RATE)
        self._held: dict[int, tuple[Packet, float]] = {}
        self._next: int | None = None
        self._timestamp: int | None = None
        """Of the first sample that has not been given out."""

    def add(self, packet: Packet, now: float) -> None:
        ahead = None if self._next is None else _signed(packet.sequence - self._next, 16)
        if ahead is None or abs(ahead) > _MAX_SEQUENCE_JUMP:
            self._held.clear()
            self._next, self._timestamp, ahead = packet.sequence, None, 0
        if ahead >= 0:
            self._held.setdefault(packet.sequence, (packet, now))

    def read(self, now: float) -> bytes:
        """The 16-bit PCM that is ready."""
        pcm, held = b"", self._held
        while held and (wanted := self._next) is not None:
            if was_lost := wanted not in held:
                waited = now - min(arrived for _, arrived in held.values())
                if waited < _REORDER_WAIT and len(held) < _MAX_HELD:
                    break
                wanted = _nearest(wanted, list(held))
            self._next = (wanted + 1) & 0xFFFF
            if len(pcm) > 2 * _MAX_FILLED:  # Timestamps alone must not fill the memory.
                self.forget_timing()
            pcm += self._decode(held.pop(wanted)[0], was_lost)
        return pcm

    def forget_timing(self) -> None:
        """The gap before the next packet will not be filled."""
        self._timestamp = None

    def _decode(self, packet: Packet, after_loss: bool) -> bytes:
        skipped = 0 if self._timestamp is None else _signed(packet.timestamp - self._timestamp, 32)
        gap = skipped * INPUT_RATE // RTP_RATE // _SHORTEST_FRAME * _SHORTEST_FRAME
        filling = b""
        if 0 < gap <= _MAX_FILLED:
            # With no packet missing, the sender chose to send nothing, so that was silence.
            filling = self._decoder.recover(gap, packet.payload) if after_loss else b""
            filling = filling.ljust(2 * gap, b"\0")
        pcm = self._decoder.decode(packet.payload)
        self._timestamp = packet.timestamp + len(pcm) // 2 * RTP_RATE // INPUT_RATE
        return filling + pcm


class SendBuffer:
    """The agent's audio waits here until its packet is due, so all of it can be taken back."""

    def __init__(self) -> None:
        self._encoder = Encoder(OUTPUT_RATE)
        self._samples: Samples = np.zeros(0, np.int16)
        self._silent_packets = 0
        self._last = b""

    def __len__(self) -> int:
        return len(self._samples)

    def add(self, samples: Samples) -> None:
        self._samples = np.concatenate([self._samples, samples])

    def take_back(self) -> float:
        seconds, self._samples = len(self._samples) / OUTPUT_RATE, self._samples[:0]
        return seconds

    def next_packet(self) -> bytes:
        frame, self._samples = self._samples[:_PACKET_SAMPLES], self._samples[_PACKET_SAMPLES:]
        self._silent_packets = 0 if len(frame) else self._silent_packets + 1
        # Encoding is most of a call's work, and one packet of settled silence is like the next.
        if self._silent_packets <= _PACKETS_TO_SETTLE:
            if len(frame) < _PACKET_SAMPLES:
                frame = np.pad(frame, (0, _PACKET_SAMPLES - len(frame)))
            self._last = self._encoder.encode(frame)
        return self._last


def _nearest(start: int, sequences: list[int]) -> int:
    return min(sequences, key=lambda each: (each - start) & 0xFFFF)


def _signed(difference: int, bits: int) -> int:
    """Sequence numbers and timestamps wrap around."""
    half = 1 << (bits - 1)
    return (difference + half) % (2 * half) - half
