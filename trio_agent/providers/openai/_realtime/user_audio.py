"""The user's audio on one Realtime connection, and the server's events about it."""

import base64

import numpy as np
import trio

from trio_agent.actors.audio.resample import Resampler
from trio_agent.actors.messages.audio import AudioFrame, Samples

from ...hosted.audio import StreamClock, to_pcm
from ...hosted.connection import Connection, Message
from ...hosted.realtime.turns import ServerTurn, ServerTurns
from .._service import RATE
from .history import ServerHistory

_SPARE_SILENCE = 0.2


class UserAudio:
    def __init__(
        self, connection: Connection, history: ServerHistory, turns: ServerTurns, session: Message
    ) -> None:
        self._sent = self._begun_at = 0.0
        self._language: str | None = None
        self._connection, self._history, self._turns = connection, history, turns
        self._resampler, self._clock = Resampler(RATE), StreamClock()
        detection = session["audio"].get("input", {}).get("turn_detection", {})
        self._padding = detection.get("prefix_padding_ms", 300) / 1000
        self._silence = detection.get("silence_duration_ms", 500) / 1000
        self._is_semantic = detection.get("type") == "semantic_vad"

    def begin(self, language: str | None) -> None:
        """Audio with no words yet now comes again, so what the server made of it is void."""
        if self._sent:
            self.pad()
        self._language, self._begun_at = language, self._sent
        self._turns.rewind(trio.current_time())

    def send(self, frame: AudioFrame) -> None:
        self._clock.add(frame)
        self._append(self._resampler.push(frame))

    def pad(self) -> None:
        """Make the server end the open turn. Unlike a commit, this cannot race with its VAD."""
        self._append(self._resampler.flush())
        self._resampler = Resampler(RATE)
        # A semantic VAD waits up to 8 s on a sentence that sounds unfinished.
        length = round(((8 if self._is_semantic else self._silence) + _SPARE_SILENCE) * RATE)
        self._clock.add_silence(length / RATE)
        self._append(np.zeros(length, np.int16))

    def handle(self, event: Message) -> None:
        kind = str(event.get("type"))
        if kind == "input_audio_buffer.speech_started":
            # The server counts its padding in, where there was any audio to pad with.
            start = event["audio_start_ms"] / 1000
            start += self._padding if start else 0.0
            if start >= self._begun_at - _SPARE_SILENCE:
                self._turns.started(event["item_id"], self._clock.start(start))
        elif "item_id" in event and (turn := self._turns.find(event["item_id"])) is not None:
            self._continue(turn, kind.rpartition("input_audio_")[2], event)
        elif kind == "input_audio_buffer.committed":
            self._history.add_turn(event["item_id"], None)

    def _continue(self, turn: ServerTurn, kind: str, event: Message) -> None:
        if kind == "buffer.speech_stopped":
            end = self._clock.end(event["audio_end_ms"] / 1000 - self._silence)
            self._turns.stopped(turn, end, trio.current_time())
        elif kind == "buffer.committed":
            turn.stored = True
            self._history.add_turn(event["item_id"], turn)
        elif kind == "transcription.completed":
            detected = [each["code"] for each in event.get("languages") or ()]
            language = detected[0] if detected else self._language
            self._turns.transcribed(turn, event["transcript"].strip(), language)
        elif kind == "transcription.failed":
            said = (event.get("error") or {}).get("message") or "no reason was given"
            self._turns.transcription_failed(turn, said)

    def _append(self, samples: Samples) -> None:
        if len(samples):
            self._sent += len(samples) / RATE
            audio = base64.b64encode(to_pcm(AudioFrame(samples, RATE))).decode()
            self._connection.send({"type": "input_audio_buffer.append", "audio": audio})
