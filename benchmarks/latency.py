"""From the end of a question to the first audio of its answer, on the whole local stack.

    python benchmarks/latency.py [--questions 12] [--threads N] [--fast]

Piper's second voice asks each question twice: of a session, and of a baseline. The baseline has the
same models, silence wait and cached instructions, but starts each stage when the one before has
ended: the wait, the STT, the turn model, the LLM up to its first clause, and the TTS for that
clause. The exit status is 1 if the session's median is over 0.75 of the baseline's.
"""

import argparse
import itertools
import math
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
import trio

from trio_agent import Agent, Graph, SkippingClock, open_session
from trio_agent.actors.core.channels import CallbackChannel, drain
from trio_agent.actors.core.runtime import Runtime, open_runtime
from trio_agent.actors.messages.audio import AudioFrame, SpeechEnded
from trio_agent.actors.messages.chat import ChatMessage, LLMChunk, LLMRequest
from trio_agent.actors.messages.options import build_options
from trio_agent.actors.messages.transcripts import TurnQuestion
from trio_agent.actors.policy.turns.endpointing import Pace
from trio_agent.actors.text.sentences import SentenceSplitter
from trio_agent.providers.local import LocalSTT, PiperTTS, SmartTurn, SmolLLM
from trio_agent.transports import Recording

TARGET = 0.75
RATE = 16000
LEAD_IN = 0.5
SHORTEST_GAP = 0.02
INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short sentences."
QUESTIONS = (
    "What is the capital of France?",
    "How many legs does a spider have?",
    "Can you tell me why the sky is blue?",
    "What should I cook for dinner tonight?",
    "Do you know a good book about the sea?",
    "How long does it take to boil an egg?",
    "Is it safe to swim after eating?",
    "Where do penguins live?",
    "Could you help me plan a weekend in the mountains with my two children?",
    "What is the best way to learn a language?",
    "Who painted the Mona Lisa?",
    "Why do cats sleep so much?",
)


class Result(NamedTuple):
    baseline: float
    session: float
    gaps: list[float]
    """Silences inside the reply, while its next audio was not ready."""


class Caller(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.played: list[tuple[float, float]] = []

    def play(self, frame: AudioFrame) -> None:
        self.played.append((frame.start, frame.end))
        super().play(frame)


async def collect(method: Any, source: object, *rest: object) -> list[Any]:
    sender, receiver = trio.open_memory_channel[Any](math.inf)
    await method(source, sender, *rest)
    return drain(receiver)


def closed_channel(items: Iterable[object]) -> trio.MemoryReceiveChannel[object]:
    sender, receiver = trio.open_memory_channel[object](math.inf)
    with sender:
        for item in items:
            sender.send_nowait(item)
    return receiver


async def spoken(voice: PiperTTS, text: str) -> AudioFrame:
    """The question, after a short silence."""
    frames = [c for c in await collect(voice.speak, text, None) if isinstance(c, AudioFrame)]
    samples = np.concatenate([frame.to_floats() for frame in frames])
    samples = soxr.resample(samples, frames[0].sample_rate, RATE)
    end = np.flatnonzero(np.abs(samples) > 0.02)[-1]
    return AudioFrame.from_floats(np.pad(samples[:end], (int(LEAD_IN * RATE), 0)), RATE)


async def first_clause(llm: Any, request: LLMRequest) -> str:
    splitter, pieces = SentenceSplitter(), list[str]()

    async def take(chunk: LLMChunk) -> None:
        pieces.extend(splitter.push(chunk) if isinstance(chunk, str) else ())
        if pieces:
            scope.cancel()

    with trio.CancelScope() as scope:
        await llm.generate(request, CallbackChannel(take))
    return (pieces or splitter.finish())[0]


async def baseline(graph: Graph, question: AudioFrame) -> float:
    first: dict[str, Any] = {stage: chain[0] for stage, chain in graph.providers.items()}
    system = ChatMessage("system", INSTRUCTIONS)
    await first["llm"].prefill(LLMRequest((system,)))
    await trio.sleep(LEAD_IN)
    began = trio.current_time()
    sound = closed_channel([question, SpeechEnded(LEAD_IN, question.end)])
    text = (await collect(first["stt"].transcribe, sound, None))[-1].text
    answer = await first["turn_model"].predict(TurnQuestion(question, text, LEAD_IN, question.end))
    clause = await first_clause(first["llm"], LLMRequest((system, ChatMessage("user", text))))
    await collect(first["tts"].speak, clause, None)
    delays = build_options(first["turn_model"].recommended_options).endpointing
    return Pace().delay(text, answer, delays) + trio.current_time() - began


async def measure(graph: Graph, runtime: Runtime, question: AudioFrame, path: Path) -> Result:
    stage_by_stage = await baseline(graph, question)
    soundfile.write(path, np.pad(question.samples, (0, RATE)), RATE)
    caller = Caller(path)
    async with open_session(Agent(INSTRUCTIONS), caller, graph, runtime=runtime) as session:
        await session.wait_closed()
    if not caller.played or caller.played[0][0] < question.end:
        sys.exit(f"the question was cut off or not answered: {session.history}")
    gaps = [start - end for (_, end), (start, _) in itertools.pairwise(caller.played)]
    # Like the baseline's wait, this counts from where the VAD puts the end of speech.
    asked = next(m for m in session.history if isinstance(m, ChatMessage) and m.role == "user")
    latency = caller.played[0][0] - asked.metrics["stopped_speaking_at"]
    return Result(stage_by_stage, latency, [gap for gap in gaps if gap > SHORTEST_GAP])


async def run(questions: Iterable[str], threads: int | None, folder: Path) -> list[Result]:
    # With no randomness, both sides work on the same reply.
    graph = Graph(
        stt=LocalSTT(threads=threads),
        turn_model=SmartTurn(threads=threads),
        llm=SmolLLM(temperature=0, threads=threads),
        tts=PiperTTS(variation=0, threads=threads),
    )
    voice, results = PiperTTS(model="en_US-john-medium", variation=0), []
    async with open_runtime() as runtime:
        await graph.prepare(runtime)
        await voice.prepare(runtime)
        print("baseline  session  gaps")
        for text in questions:
            result = await measure(graph, runtime, await spoken(voice, text), folder / "call.wav")
            print(f"{result.baseline:8.2f} {result.session:8.2f} {sum(result.gaps):5.2f}  {text}")
            results.append(result)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--questions", type=int, default=12, choices=range(1, 13), metavar="1..12")
    parser.add_argument("--threads", type=int, help="for each model; by default, the cores")
    parser.add_argument("--fast", action="store_true", help="skip the time in which nothing runs")
    args = parser.parse_args()
    clock = SkippingClock(count_compute=True) if args.fast else None
    with tempfile.TemporaryDirectory() as folder:
        chosen = QUESTIONS[: args.questions]
        results = trio.run(run, chosen, args.threads, Path(folder), clock=clock)
    slow, quick = median(r.baseline for r in results), median(r.session for r in results)
    longest = max((gap for result in results for gap in result.gaps), default=0.0)
    print(f"median: baseline {slow:.2f} s, session {quick:.2f} s, ratio {quick / slow:.2f}")
    gappy = sum(bool(result.gaps) for result in results)
    print(f"replies with a gap: {gappy} of {len(results)}; the longest gap {longest:.2f} s")
    return int(quick / slow > TARGET)


if __name__ == "__main__":
    sys.exit(main())
