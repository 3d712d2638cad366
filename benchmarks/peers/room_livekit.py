"""The benchmark's agent on LiveKit Agents: its own worker, with a process for each job."""

import asyncio
import logging
import math

import numpy as np
import workload as w
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentServer, AgentSession, stt
from room_speech import Finals
from with_livekit import TURN_HANDLING, FixedLLM, HummingTTS, make_silero


class ListeningSTT(stt.STT):
    def __init__(self) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))

    async def _recognize_impl(self, buffer, **_):
        raise NotImplementedError("this STT only streams")

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _Listening(stt=self, conn_options=conn_options)


class _Listening(stt.RecognizeStream):
    async def _run(self) -> None:
        finals = Finals()
        async for frame in self._input_ch:
            if not isinstance(frame, rtc.AudioFrame):
                continue
            if finals.is_due(np.frombuffer(frame.data, np.int16), frame.sample_rate):
                said = [stt.SpeechData(language="en", text=w.QUESTION, confidence=1.0)]
                final = stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=said)
                self._event_ch.send_nowait(final)


async def answer(job) -> None:
    session = AgentSession(
        vad=make_silero(),
        stt=ListeningSTT(),
        llm=FixedLLM(),
        tts=HummingTTS(),
        turn_handling=TURN_HANDLING,
        aec_warmup_duration=None,
        user_away_timeout=None,
    )
    await session.start(Agent(instructions=w.INSTRUCTIONS), room=job.room, record=False)


async def main() -> None:
    # Its production settings, but with no refusal under load, and no port for other machines.
    server = AgentServer(
        load_threshold=math.inf, host="127.0.0.1", port=0, initialize_process_timeout=60
    )
    server.rtc_session(answer)
    server.on("worker_registered", lambda *_: print(0, flush=True))
    await server.run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    asyncio.run(main())
