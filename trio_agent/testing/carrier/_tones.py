"""Text as tones, at the pace of speech. Words then cross a real line exactly, with no model."""

import itertools
from collections import deque
from typing import Any

import numpy as np
from trio.abc import ReceiveChannel, SendChannel

from ...actors.messages.audio import AudioFrame, Flush, SpeechEnded, SpeechPaused, SpeechStarted
from ...actors.messages.transcripts import Transcript, Word
from ...actors.ports import STT, SentenceTTS, STTInput
from ...graph import Graph

RATE = 8000
_LOWEST, _SPACING, _SYMBOLS = 320.0, 6.0, 512
_SYMBOL, _HOP = 0.06, 0.01
_LONGEST_UTTERANCE = 2000
"""In frames."""


def encode(text: str) -> AudioFrame:
    """A tone for each byte. Neighbours take turns between two pitches, so that no two merge."""
    symbols = [2 * byte + place % 2 for place, byte in enumerate(text.encode())]
    pitches = np.repeat(_LOWEST + _SPACING * np.array(symbols), round(_SYMBOL * RATE))
    return AudioFrame.from_floats(0.25 * np.sin(2 * np.pi * np.cumsum(pitches) / RATE), RATE)


def decode(audio: AudioFrame) -> str:
    """Silence between sentences gives a space. Beeps and music give nothing."""
    hop, samples = round(_HOP * audio.sample_rate), audio.to_floats()
    if len(samples) < 2 * hop:
        return ""
    windows = np.lib.stride_tricks.sliding_window_view(samples, 2 * hop)[::hop]
    loud = np.abs(windows).max(axis=1) > 0.02
    spectra = np.abs(np.fft.rfft(windows[loud] * np.hanning(2 * hop), audio.sample_rate // 2))
    symbols = np.full(len(windows), -1)
    symbols[loud] = np.round((2 * spectra.argmax(axis=1) - _LOWEST) / _SPACING)
    data = bytearray()
    for symbol, run in itertools.groupby(symbols.tolist()):
        length = len(list(run))
        if symbol < 0:
            data += b" " * (length >= 3)
        elif 3 <= length <= 7 and symbol < _SYMBOLS:
            data.append(symbol // 2)
    return " ".join(data.decode(errors="ignore").split())


class ToneSTT(STT):
    """Reads what `Phone.say` said."""

    needs_vad = True
    chunk_duration = 0.04

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        frames = deque[AudioFrame](maxlen=_LONGEST_UTTERANCE)
        start: float | None = None
        async for item in audio:
            match item:
                case AudioFrame():
                    frames.append(item)
                case SpeechStarted():
                    start = item.start
                case SpeechPaused() | SpeechEnded() | Flush() if frames and start is not None:
                    end = frames[-1].end if isinstance(item, Flush) else item.end
                    # After a stall the audio is ahead of the VAD, and may hold later words.
                    said = [f for f in frames if f.end > start - 0.1 and f.start < end + _HOP]
                    samples = np.concatenate([frame.samples for frame in said or [frames[-1]]])
                    text = decode(AudioFrame(samples, frames[-1].sample_rate))
                    is_final = not isinstance(item, SpeechPaused)
                    await transcripts.send(Transcript(text, is_final, start, end))
                    if is_final:
                        while frames and frames[0].start < end:
                            frames.popleft()
                        start = end if isinstance(item, Flush) else None


class ToneTTS(SentenceTTS):
    """Speaks so that `Phone.heard` can read it."""

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        samples = np.pad(encode(sentence).samples, (0, round(_SYMBOL * RATE)))
        await chunks.send(AudioFrame(samples, RATE))


def tone_graph(llm: object = False, **more: Any) -> Graph:
    """A graph that hears and speaks in tones. It takes the other arguments of `Graph`."""
    stages: dict[str, Any] = {"vad": "energy", "stt": ToneSTT(), "tts": ToneTTS(), "llm": llm}
    stages |= {"turn_model": False, "overlap": False, **more}
    return Graph(**stages)
