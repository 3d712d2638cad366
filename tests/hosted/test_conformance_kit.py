"""Sound providers pass the checks, and each kind of broken one fails them for its own reason."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
import trio
from attrs import evolve

from trio_agent.actors.core.channels import CallbackChannel
from trio_agent.actors.messages.audio import AudioFrame, Flush, SpeechEnded, SpeechStarted
from trio_agent.actors.messages.caller import HangUp
from trio_agent.actors.messages.chat import FunctionCall
from trio_agent.actors.messages.transcripts import OverlapAnswer, Transcript, TurnAnswer, Word
from trio_agent.actors.ports import LLM, STT, OverlapDetector, SentenceTTS, Transport, TurnModel
from trio_agent.providers import scripted
from trio_agent.providers.energy import EnergyVAD
from trio_agent.testing import conformance
from trio_agent.testing.conformance import ConformanceError

SPEECH = AudioFrame(np.tile(np.int16([4000, -4000]), 8000), 16000)


class Echo(LLM):
    async def generate(self, request, chunks):
        await trio.sleep(0.1)
        await chunks.send("Hello.")


class SlowToStop(Echo):
    async def generate(self, request, chunks):
        with trio.CancelScope(shield=True):
            await trio.sleep(5)
        await super().generate(request, chunks)


class SpoiltByCancelling(Echo):
    @asynccontextmanager
    async def open(self, call):
        self.lock = trio.Semaphore(1)
        yield self

    async def generate(self, request, chunks):
        await self.lock.acquire()
        await super().generate(request, chunks)
        self.lock.release()


class LeaksEachUse(Echo):
    @asynccontextmanager
    async def open(self, call):
        async with trio.open_nursery() as self.nursery:
            yield self
            self.nursery.cancel_scope.cancel()

    async def generate(self, request, chunks):
        self.nursery.start_soon(trio.sleep_forever)
        await super().generate(request, chunks)


class LeaksEachCall(Echo):
    @asynccontextmanager
    async def open(self, call):
        call.runtime.start_soon(trio.sleep_forever)
        yield self


class NeverCloses(Echo):
    @asynccontextmanager
    async def open(self, call):
        yield self
        await trio.sleep_forever()


class OneCallOnly(Echo):
    busy = False

    async def generate(self, request, chunks):
        assert not self.busy, "busy"
        self.busy = True
        try:
            await super().generate(request, chunks)
        finally:
            self.busy = False


class BadAdvice(Echo):
    recommended_options = {"turn_detecton": "stt"}  # noqa: RUF012


class Sends(LLM):
    def __init__(self, *chunks):
        self.chunks = chunks

    async def generate(self, request, chunks):
        for chunk in self.chunks:
            await chunks.send(chunk)


class Hears(STT):
    timed = True

    def __init__(self, change=lambda heard: heard):
        self.change = change

    async def transcribe(self, audio, transcripts, language):
        async for item in audio:
            if isinstance(item, SpeechEnded):
                await transcripts.send(self.change(Transcript("hi", True, item.start, item.end)))


class GivesUp(Hears):
    async def transcribe(self, audio, transcripts, language):
        await audio.receive()


class Scribbles(Hears):
    async def transcribe(self, audio, transcripts, language):
        (await audio.receive()).samples[:] = 0


class Edited(EnergyVAD):
    def __init__(self, change):
        super().__init__()
        self.change = change

    async def detect(self, audio, events):
        async def forward(event):
            for each in self.change(event):
                await events.send(each)

        await super().detect(audio, CallbackChannel(forward))


class IgnoresFlush(EnergyVAD):
    async def detect(self, audio, events):
        sender, receiver = trio.open_memory_channel(1000)
        with sender:
            async for item in audio:
                if item != Flush():
                    sender.send_nowait(item)
        await super().detect(receiver, events)


class Speaks(SentenceTTS):
    def __init__(self, *chunks):
        self.chunks = chunks

    async def speak(self, sentence, chunks, language):
        for chunk in self.chunks:
            await chunks.send(chunk)


class Answers(TurnModel, OverlapDetector):
    def __init__(self, answer):
        self.answer = answer

    async def predict(self, question):
        return self.answer

    judge = predict


class Line(Transport):
    keeps_time = True

    def __init__(self):
        self.frames = [AudioFrame(SPEECH.samples[:1600], 16000, n / 10) for n in range(10)]
        self.gone = trio.Event()

    async def leave(self):
        self.gone.set()

    async def receive(self):
        await trio.sleep(0.1)
        if self.frames:
            return self.frames.pop(0)
        await self.gone.wait()
        return HangUp()


class LosesAudio(Line):
    async def receive(self):
        item = self.frames.pop(0) if self.frames else HangUp()
        await trio.sleep(0.1)
        return item


class TakesBackTooMuch(Line):
    def retract(self, *, seamless):
        return 0.1


class RaisesOnceGone(Line):
    def play(self, frame):
        if self.gone.is_set():
            raise trio.BrokenResourceError


class MissesHangUp(Line):
    async def leave(self):
        pass


def check_stt(stt):
    return conformance.check_stt(stt, says="hi")


def check_vad(vad):
    return conformance.check_vad(vad, speech=SPEECH)


def check_transport(kind):
    line = kind()
    return conformance.check_transport(line, sends=1.0, hang_up=line.leave)


def changed(**fields):
    return Hears(lambda heard: evolve(heard, **fields))


llm, tts = conformance.check_llm, conformance.check_tts
turn, overlap = conformance.check_turn_model, conformance.check_overlap_detector


@pytest.mark.parametrize(
    ("check", "subject"),
    [
        (llm, Echo()),
        (check_stt, Hears()),
        (check_vad, EnergyVAD()),
        (tts, Speaks(SPEECH)),
        (turn, Answers(TurnAnswer(0.5))),
        (overlap, Answers(OverlapAnswer(None))),
        (check_transport, Line),
        (conformance.check_vad, scripted.ScriptedVAD()),
        (conformance.check_stt, scripted.ScriptedSTT()),
        (check_stt, scripted.ScriptedSTT(says=["hi"], delay=0.2)),
        (llm, scripted.ScriptedLLM(replies=[{"text": "Hello."}])),
        (tts, scripted.ScriptedTTS()),
        (turn, scripted.ScriptedTurnModel(delay=0.1)),
        (overlap, scripted.ScriptedOverlap(delay=0.1)),
    ],
)
async def test_a_sound_one_passes(autojump_clock, check, subject):
    assert await check(subject) is None


@pytest.mark.parametrize(
    ("check", "subject", "complaint"),
    [
        (llm, Hears(), "must be a LLM"),
        (llm, SlowToStop(), "cancelling: it took 5.0 s to stop"),
        (llm, SpoiltByCancelling(), "use after cancelling: not finished"),
        (llm, LeaksEachUse(), "leaked from one use to the next"),
        (llm, LeaksEachCall(), "leaked after their calls"),
        (llm, NeverCloses(), "closing: not finished"),
        (llm, OneCallOnly(), "two calls at once: AssertionError: busy"),
        (llm, BadAdvice(), "unknown option 'turn_detecton'"),
        (llm, Sends(), "reply was empty"),
        (llm, Sends(None), "cannot send None"),
        (llm, Sends(FunctionCall("launch")), "launch was not offered"),
        (check_stt, changed(start=0.4, end=1.4), "not on the session's clock"),
        (check_stt, changed(start=None, end=None), "has no times"),
        (check_stt, changed(words=(Word("hi", 93, 94),)), "words in a silence"),
        (check_stt, changed(is_final=False), "no final followed"),
        (check_stt, changed(end_of_turn=True), "needs detects_turns"),
        (check_stt, changed(text="hi hi"), "heard 'hi hi hi hi'"),
        (check_stt, GivesUp(), "was said twice"),
        (conformance.check_stt, GivesUp(), "returned before its audio had ended"),
        (check_stt, Scribbles(), "read-only"),
        (check_vad, Edited(lambda event: []), "missed the speech"),
        (check_vad, Edited(lambda event: [event, event]), "cannot follow"),
        (check_vad, Edited(lambda event: [SpeechStarted(0.4)]), "use frame.start"),
        (check_vad, IgnoresFlush(), "left open after a Flush"),
        (tts, Speaks(), "no audio"),
        (tts, Speaks(SPEECH, evolve(SPEECH, sample_rate=8000)), "rate changed"),
        (tts, Speaks(evolve(SPEECH, samples=SPEECH.to_floats())), "int16"),
        (tts, Speaks(SPEECH, Word("Hello", 0, 500)), "outside"),
        (turn, Answers(TurnAnswer(np.float32(0.5))), "plain float"),
        (turn, Answers(TurnAnswer(float("nan"))), "plain float"),
        (overlap, Answers(True), "not an OverlapAnswer"),
        (check_transport, LosesAudio, "only 0.50 s arrived"),
        (check_transport, TakesBackTooMuch, "took back 0.2 s"),
        (check_transport, RaisesOnceGone, "ending the call: BrokenResourceError"),
        (check_transport, MissesHangUp, "waiting for HangUp: not finished"),
    ],
)
async def test_a_broken_one_fails(autojump_clock, check, subject, complaint):
    with pytest.raises(ConformanceError, match=complaint):
        await check(subject)
