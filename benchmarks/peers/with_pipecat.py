"""Run one size of the benchmark on Pipecat, and print the result as JSON."""

import argparse
import asyncio
import dataclasses
import sys
import threading
from socket import create_server

import workload as w
from loguru import logger
from meter import Call, Trial, now, pin
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames import frames as f
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

VAD = VADParams(confidence=0.5, start_secs=w.MIN_INTERRUPTION, stop_secs=w.SILENCE, min_volume=0.0)
# Chunks of 60 ms, not the default 40, so that it wakes no more often than the others.
TRANSPORT = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_10ms_chunks=6)


def _blank(settings: type):
    names = [each.name for each in dataclasses.fields(settings) if each.name != "extra"]
    return settings(**dict.fromkeys(names))


class ReadingSTT(STTService):
    def __init__(self, call: Call) -> None:
        super().__init__(settings=_blank(STTSettings), ttfs_p99_latency=0.2)
        self._call = call

    async def run_stt(self, audio):
        if self._call.stt_read(len(audio) // 2):
            yield f.TranscriptionFrame(w.QUESTION, "caller", "", finalized=True)


class FixedLLM(LLMService):
    def __init__(self) -> None:
        super().__init__(settings=_blank(LLMSettings))

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, f.LLMContextFrame):
            return await self.push_frame(frame, direction)
        await self.push_frame(f.LLMFullResponseStartFrame())
        for token in w.TOKENS:
            await self.push_frame(f.LLMTextFrame(token))
        await self.push_frame(f.LLMFullResponseEndFrame())


class HummingTTS(TTSService):
    def __init__(self) -> None:
        super().__init__(settings=_blank(TTSSettings), push_start_frame=True, push_stop_frames=True)

    async def run_tts(self, text, context_id):
        for pcm in w.answer_chunks():
            yield f.TTSAudioRawFrame(pcm, w.RATE_OUT, 1, context_id=context_id)


class EnergyVAD(VADAnalyzer):
    """It skips the base class's thread and loudness meter, which the others do not pay for."""

    def __init__(self, call: Call) -> None:
        super().__init__(params=VAD)
        self._call, self._gate = call, w.EnergyGate()

    def num_frames_required(self) -> int:
        return round(w.EnergyGate.WINDOW * w.RATE_IN)

    def voice_confidence(self, buffer: bytes) -> float:
        self._gate.push(buffer)
        return float(self._gate.speaking)

    async def analyze_audio(self, buffer: bytes) -> VADState:
        was_speaking = self._gate.speaking
        if self.voice_confidence(buffer):
            return VADState.SPEAKING
        if was_speaking:
            self._call.turn_ended()
        return VADState.QUIET


class Microphone(BaseInputTransport):
    def __init__(self, call: Call) -> None:
        super().__init__(TRANSPORT)
        self._call = call

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def deliver(self, number: int) -> None:
        await self.push_audio_frame(f.InputAudioRawFrame(self._call.frame(number), w.RATE_IN, 1))


class Speaker(BaseOutputTransport):
    def __init__(self, call: Call) -> None:
        super().__init__(TRANSPORT)
        self._call = call

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame) -> bool:
        self._call.play(len(frame.audio) / 2 / w.RATE_OUT)
        if (wait := self._call.ahead() - w.REFILL) > 0:
            await asyncio.sleep(wait)
        return True


def build(call: Call, microphone, speaker, vad: str, rate_out: int = w.RATE_OUT) -> PipelineWorker:
    strategies = UserTurnStrategies(
        start=[VADUserTurnStartStrategy()],
        stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.0)],
    )
    analyzer = SileroVADAnalyzer(params=VAD) if vad == "silero" else EnergyVAD(call)
    pair = LLMContextAggregatorPair(
        LLMContext([{"role": "system", "content": w.INSTRUCTIONS}]),
        user_params=LLMUserAggregatorParams(vad_analyzer=analyzer, user_turn_strategies=strategies),
    )
    stages = [microphone, ReadingSTT(call), pair.user(), FixedLLM(), HummingTTS(), speaker]
    return PipelineWorker(
        Pipeline([*stages, pair.assistant()]),
        params=PipelineParams(audio_in_sample_rate=w.RATE_IN, audio_out_sample_rate=rate_out),
        enable_rtvi=False,
        enable_turn_tracking=False,
        idle_timeout_secs=None,
    )


async def answer(call: Call, vad: str) -> tuple[asyncio.Task, Microphone]:
    microphone, started = Microphone(call), asyncio.Event()
    worker = build(call, microphone, Speaker(call), vad)
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    return running, microphone


async def main(args: argparse.Namespace) -> None:
    trial = Trial(args)
    pipelines = [await answer(call, args.vad) for call in trial.calls]
    for due, number, indexes in trial.ticks():
        await asyncio.sleep(due - now())
        for index in indexes:
            await pipelines[index][1].deliver(number)
    trial.finish()


class RawPCM(FrameSerializer):
    """Our protocol's audio messages. They cost it less than its own Protobuf or Twilio's JSON."""

    async def serialize(self, frame):
        return frame.audio if isinstance(frame, f.OutputAudioRawFrame) else None

    async def deserialize(self, data):
        return f.InputAudioRawFrame(data, w.RATE_IN, 1)


async def over_websockets(args: argparse.Namespace) -> None:
    """FastAPI under uvicorn, with a pipeline for each socket, as in its telephony examples."""
    import uvicorn
    from fastapi import FastAPI, WebSocket
    from pipecat.transports.websocket import fastapi as ws

    app, trial = FastAPI(), Trial(args)

    @app.websocket("/ws")
    async def handle(socket: WebSocket, index: int) -> None:
        await socket.accept()
        params = ws.FastAPIWebsocketParams(
            audio_in_enabled=True, audio_out_enabled=True, serializer=RawPCM()
        )
        line = ws.FastAPIWebsocketTransport(socket, params)
        worker = build(trial.calls[index], line.input(), line.output(), args.vad, w.RATE_IN)

        @worker.event_handler("on_pipeline_started")
        async def tell_the_caller(*_) -> None:
            await socket.send_text("{}")

        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        await runner.run()

    listener = create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    threading.Thread(target=trial.serve_callers, args=[port], daemon=True).start()
    await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])


if __name__ == "__main__":
    arguments = w.trial_parser(__doc__).parse_args()
    pin(arguments.core)
    logger.remove()
    logger.add(sys.stderr, level="ERROR")
    asyncio.run((over_websockets if arguments.websockets else main)(arguments))
