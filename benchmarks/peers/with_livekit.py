"""Run one size of the benchmark on LiveKit Agents, and print the result as JSON."""

import argparse
import asyncio
import logging
import time

import workload as w
from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    Agent,
    AgentSession,
    inference,
    llm,
    stt,
    tts,
    utils,
    vad,
)
from livekit.agents.voice import io
from meter import Call, Trial, now, pin

TURN_HANDLING = {
    "turn_detection": "vad",
    "endpointing": {"min_delay": 0.0},
    "interruption": {
        "mode": "vad",
        "min_duration": w.MIN_INTERRUPTION,
        "resume_false_interruption": False,
    },
    "preemptive_generation": {"enabled": False},
}


class ReadingSTT(stt.STT):
    def __init__(self, call: Call) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        self.call = call

    async def _recognize_impl(self, buffer, **_):
        raise NotImplementedError("this STT only streams")

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _Reading(stt=self, conn_options=conn_options)


class _Reading(stt.RecognizeStream):
    async def _run(self) -> None:
        call = self._stt.call
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame) and call.stt_read(frame.samples_per_channel):
                said = [stt.SpeechData(language="en", text=w.QUESTION, confidence=1.0)]
                final = stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=said)
                self._event_ch.send_nowait(final)


class FixedLLM(llm.LLM):
    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _Tokens(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class _Tokens(llm.LLMStream):
    async def _run(self) -> None:
        for token in w.TOKENS:
            delta = llm.ChoiceDelta(role="assistant", content=token)
            self._event_ch.send_nowait(llm.ChatChunk(id="answer", delta=delta))


class HummingTTS(tts.TTS):
    """It streams, which spares LiveKit the adapter that it puts round other TTSs."""

    def __init__(self) -> None:
        capabilities = tts.TTSCapabilities(streaming=True)
        super().__init__(capabilities=capabilities, sample_rate=w.RATE_OUT, num_channels=1)

    def synthesize(self, text, **_):
        raise NotImplementedError("this TTS only streams")

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return _Humming(tts=self, conn_options=conn_options)


class _Humming(tts.SynthesizeStream):
    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        shape = {"sample_rate": w.RATE_OUT, "num_channels": 1, "mime_type": "audio/pcm"}
        output_emitter.initialize(request_id="answer", stream=True, **shape)
        output_emitter.start_segment(segment_id="answer")
        async for _ in self._input_ch:
            self._mark_started()
        for pcm in w.answer_chunks():
            output_emitter.push(pcm)
        output_emitter.end_segment()


class EnergyVAD(vad.VAD):
    def __init__(self, call: Call) -> None:
        super().__init__(capabilities=vad.VADCapabilities(update_interval=w.EnergyGate.WINDOW))
        self.call = call

    def stream(self):
        return _Energy(self)


class _Energy(vad.VADStream):
    async def _main_task(self) -> None:
        gate, speech = w.EnergyGate(), 0.0
        async for frame in self._input_ch:
            was_speaking = gate.speaking
            if not (isinstance(frame, rtc.AudioFrame) and gate.push(frame.data)):
                continue
            speech = speech + gate.WINDOW if was_speaking else gate.voiced
            self._tell(vad.VADEventType.INFERENCE_DONE, gate, speech)
            if gate.speaking and not was_speaking:
                self._tell(vad.VADEventType.START_OF_SPEECH, gate, speech)
            elif was_speaking and not gate.speaking:
                self._vad.call.turn_ended()
                self._tell(vad.VADEventType.END_OF_SPEECH, gate, speech - gate.quiet)

    def _tell(self, kind: vad.VADEventType, gate: w.EnergyGate, speech: float) -> None:
        event = vad.VADEvent(kind, 0, 0.0, speech, gate.quiet, speaking=gate.speaking)
        event.raw_accumulated_speech, event.raw_accumulated_silence = gate.voiced, gate.quiet
        self._event_ch.send_nowait(event)


class Microphone(io.AudioInput):
    def __init__(self, call: Call) -> None:
        super().__init__(label="caller")
        self._call, self._frames = call, utils.aio.Chan()

    def deliver(self, number: int) -> None:
        frame = rtc.AudioFrame(self._call.frame(number), w.RATE_IN, 1, w.FRAME_SAMPLES)
        self._frames.send_nowait(frame)

    async def __anext__(self) -> rtc.AudioFrame:
        return await self._frames.recv()


class Speaker(io.AudioOutput):
    """Paces itself with plain timer callbacks. It counts the audio, and copies none."""

    def __init__(self, call: Call) -> None:
        capabilities = io.AudioOutputCapabilities(pause=False)
        super().__init__(label="line", capabilities=capabilities, sample_rate=w.RATE_OUT)
        self._call = call
        self._waiting = self._sent = 0.0
        self._flushed = False
        self._timer: asyncio.TimerHandle | None = None

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        self._waiting += frame.duration
        if not self._sent:
            self._pace()
            self.on_playback_started(created_at=time.time())
        elif self._timer is None:
            self._pace()

    def flush(self) -> None:
        super().flush()
        self._flushed = bool(self._sent)
        if self._timer is None:
            self._pace()

    def clear_buffer(self) -> None:
        if self._sent:
            self._finish(interrupted=True)

    def _pace(self) -> None:
        self._timer, later = None, asyncio.get_running_loop().call_later
        if (seconds := min(self._waiting, w.LEAD - self._call.ahead())) > 0:
            self._call.play(seconds)
            self._waiting, self._sent = self._waiting - seconds, self._sent + seconds
        if self._waiting:
            self._timer = later(self._call.ahead() - w.REFILL, self._pace)
        elif self._flushed:
            self._timer = later(self._call.ahead(), self._finish)

    def _finish(self, interrupted: bool = False) -> None:
        if self._timer is not None:
            self._timer.cancel()
        position = self._sent
        self._waiting, self._sent, self._flushed, self._timer = 0.0, 0.0, False, None
        self.on_playback_finished(playback_position=position, interrupted=interrupted)


async def answer(call: Call, silero: vad.VAD | None) -> tuple[AgentSession, Microphone]:
    session = AgentSession(
        vad=silero or EnergyVAD(call),
        stt=ReadingSTT(call),
        llm=FixedLLM(),
        tts=HummingTTS(),
        turn_handling=TURN_HANDLING,
        aec_warmup_duration=None,
        user_away_timeout=None,
    )
    session.input.audio = microphone = Microphone(call)
    session.output.audio = Speaker(call)
    await session.start(Agent(instructions=w.INSTRUCTIONS), record=False)
    return session, microphone


def make_silero() -> vad.VAD:
    """One for each call: sessions that share one all receive each other's VAD metrics."""
    return inference.VAD(min_speech_duration=w.MIN_SPEECH, min_silence_duration=w.SILENCE)


async def main(args: argparse.Namespace) -> None:
    trial = Trial(args)
    sessions = [
        await asyncio.create_task(answer(call, make_silero() if args.vad == "silero" else None))
        for call in trial.calls
    ]
    for due, number, indexes in trial.ticks():
        await asyncio.sleep(due - now())
        for index in indexes:
            sessions[index][1].deliver(number)
    trial.finish()


if __name__ == "__main__":
    arguments = w.trial_parser(__doc__).parse_args()
    pin(arguments.core)
    logging.basicConfig(level=logging.ERROR)
    asyncio.run(main(arguments))
