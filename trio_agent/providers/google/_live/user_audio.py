"""The user's turns on one connection: their audio goes up, and their words come back in pieces."""

import base64
import math
import secrets
from collections import deque
from collections.abc import Callable

import trio
from attrs import define, field

from ....actors.messages.audio import LISTENING_RATE, AudioFrame
from ...hosted.audio import to_pcm
from ...hosted.connection import Message
from ...hosted.realtime.turns import ServerTurn, ServerTurns

_BEFORE = 0.3
"""A VAD misses the soft start of a word."""
_KEPT = 2.0
# The server seldom says that a transcript is complete, so it is taken to be after these waits.
_AFTER_A_FRAGMENT = 0.4
_AFTER_THE_ANSWER_BEGAN = 1.0
_AFTER_THE_TURN = 3.0


@define
class RecentAudio:
    """What is not sent yet. It outlasts a connection, so that a reconnection loses no word."""

    frames: deque[AudioFrame] = field(factory=deque)
    speech_start: float | None = None
    end: float = 0.0

    def add(self, frame: AudioFrame) -> None:
        self.frames.append(frame)
        self.end = frame.end
        while self.frames[0].end < frame.end - _KEPT:
            self.frames.popleft()


class LiveInput:
    def __init__(self, send: Callable[[Message], None], turns: ServerTurns) -> None:
        self.open_turn: ServerTurn | None = None
        self.settle_at = math.inf
        """When the oldest turn without words gets those that have come."""
        self._send, self._turns = send, turns
        self._wordless: deque[ServerTurn] = deque()
        self._text = ""

    @property
    def awaits_words(self) -> bool:
        return bool(self._wordless)

    def begin_turn(self, start: float) -> None:
        server_id = f"item_{secrets.token_hex(6)}"
        self._turns.started(server_id, start)
        self.open_turn = self._turns.find(server_id)
        self._send({"realtimeInput": {"activityStart": {}}})
        if self.open_turn is not None:
            self._wordless.append(self.open_turn)

    def send_audio(self, recent: RecentAudio) -> None:
        while recent.frames and self.open_turn is not None:
            if (frame := recent.frames.popleft()).end > self.open_turn.start - _BEFORE:
                data = base64.b64encode(to_pcm(frame)).decode()
                audio = {"data": data, "mimeType": f"audio/pcm;rate={LISTENING_RATE}"}
                self._send({"realtimeInput": {"audio": audio}})

    def end_turn(self, turn: ServerTurn, end: float) -> None:
        self._send({"realtimeInput": {"activityEnd": {}}})
        self._turns.stopped(turn, end, trio.current_time())
        self.open_turn, turn.stored = None, True
        self._settle_within(_AFTER_THE_ANSWER_BEGAN if self._text else _AFTER_THE_TURN)

    def add_words(self, fragment: Message) -> None:
        if not self._wordless:
            return
        self._text += fragment.get("text") or ""
        self.settle_at = math.inf
        self._settle_within(_AFTER_A_FRAGMENT)
        if fragment.get("finished") and self._wordless[0] is not self.open_turn:
            self.settle()

    def answer_began(self) -> None:
        self._settle_within(_AFTER_A_FRAGMENT if self._text else _AFTER_THE_ANSWER_BEGAN)

    def settle(self) -> None:
        self._turns.transcribed(self._wordless.popleft(), " ".join(self._text.split()))
        self._text, self.settle_at = "", math.inf
        self._settle_within(_AFTER_THE_TURN)

    def _settle_within(self, wait: float) -> None:
        if self._wordless and self._wordless[0] is not self.open_turn:
            self.settle_at = min(self.settle_at, trio.current_time() + wait)
