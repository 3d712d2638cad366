"""The graph that the load script serves: scripted providers that carry a caller's tag through.

A caller's sound has its tag as its amplitude. The STT writes that down, the LLM repeats it, and
the TTS answers at the same amplitude, so a leak between calls shows in both text and audio.
"""

import os
import time

import numpy as np

from trio_agent import LLM, STT, AudioFrame, Graph, SentenceTTS, SpeechEnded, Transcript

RATE = 16000
REPLY_SECONDS = 2.5
# Seconds of work for each second of audio. It lets a small run fill a worker with few calls.
EXTRA_WORK = float(os.environ.get("LOAD_EXTRA_WORK", "0"))


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


class TagSTT(STT):
    async def transcribe(self, audio, transcripts, language):
        tag = 0
        async for item in audio:
            if isinstance(item, AudioFrame):
                tag = int(item.samples.max(initial=0)) or tag
                if EXTRA_WORK:
                    spin(EXTRA_WORK * min(item.duration, 0.2))
            elif isinstance(item, SpeechEnded):
                await transcripts.send(Transcript(f"I am tag{tag}.", is_final=True))


class EchoLLM(LLM):
    async def generate(self, request, chunks):
        said = [item.text for item in request.items if getattr(item, "role", None) == "user"]
        await chunks.send(f"A very good morning to {said[-1].split()[-1]}")


class TagTTS(SentenceTTS):
    async def speak(self, sentence, chunks, language):
        tag = sentence.rstrip(".").rpartition("tag")[2]
        level = int(tag) if tag.isdigit() else 0
        samples = np.tile(np.repeat(np.array([level, -level], np.int16), 40), RATE // 160)
        for _ in range(round(REPLY_SECONDS * RATE / len(samples))):
            await chunks.send(AudioFrame(samples, RATE))


graph = Graph(
    vad="energy", stt=TagSTT(), turn_model=False, overlap=False, llm=EchoLLM(), tts=TagTTS()
)
