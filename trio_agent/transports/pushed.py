"""A base for transports whose input arrives by callback."""

from collections.abc import Callable

import numpy as np
import trio

from trio_agent.actors.errors import QueueFullError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.caller import CallerInput
from trio_agent.actors.ports import Transport, replaces

_CHUNK = 0.04
_CAPACITY = 1024


class PushTransport(Transport):
    """Call `push` with the caller's input, and override `play`. Subclasses must call `__init__`.

    Audio is gathered to the 40 ms that a VAD reads, so the session wakes only when it has work.
    """

    def __init__(self) -> None:
        self._sender, self._receiver = trio.open_memory_channel[CallerInput](_CAPACITY)
        self._held: list[AudioFrame] = []
        self._held_samples = 0
        self._shortcut: Callable[[AudioFrame], None] | None = None
        self._queued = 0
        self._is_awaited = False

    def _offer_shortcut(self, take: Callable[[AudioFrame], None]) -> None:
        # A subclass's own `receive` must see all the audio.
        if not replaces(self, PushTransport, "receive"):
            self._shortcut = take

    def push(self, message: CallerInput) -> None:
        """Never waits. Raises `QueueFullError` if the session is about 40 s behind."""
        held = self._held
        if not isinstance(message, AudioFrame):
            self._release()
            return self._send(message)
        if held and held[0].sample_rate != message.sample_rate:
            self._release()
        held.append(message)
        self._held_samples += len(message.samples)
        if self._held_samples >= _CHUNK * message.sample_rate:
            self._release()

    def _release(self) -> None:
        if held := self._held:
            samples = np.concatenate([frame.samples for frame in held])
            frame = AudioFrame(samples, held[0].sample_rate, held[0].start)
            held.clear()
            self._held_samples = 0
            if self._shortcut is not None and self._is_awaited and not self._queued:
                # A frame that fails goes the long way, so that its error is the session's.
                try:
                    return self._shortcut(frame)
                except Exception:
                    self._shortcut = None
            self._send(frame)

    def _send(self, message: CallerInput) -> None:
        try:
            self._sender.send_nowait(message)
        except trio.WouldBlock:
            raise QueueFullError("the session is not reading the caller's input") from None
        self._queued += 1

    async def receive(self) -> CallerInput:
        self._is_awaited = True
        try:
            message = await self._receiver.receive()
        finally:
            self._is_awaited = False
        self._queued -= 1
        return message
