import gc

import numpy as np
import pytest
import trio

from trio_agent import (
    STT,
    Agent,
    AudioFrame,
    Graph,
    Keypress,
    PushTransport,
    QueueFullError,
    open_runtime,
    open_session,
)


def frame(value, rate=16000):
    return AudioFrame(np.full(rate // 50, value, np.int16), rate)


async def test_frames_are_gathered_and_nothing_overtakes_them():
    line = PushTransport()
    for message in (frame(1), frame(2), frame(3), Keypress("4"), frame(5), frame(6, 8000)):
        line.push(message)
    assert (await line.receive()).samples.tolist() == [1] * 320 + [2] * 320
    assert (await line.receive()).samples.tolist() == [3] * 320
    assert await line.receive() == Keypress("4")
    assert (await line.receive()).samples.tolist() == [5] * 320


def test_a_session_that_does_not_read_is_an_error():
    line = PushTransport()
    with pytest.raises(QueueFullError, match="not reading"):
        for _ in range(5000):
            line.push(frame(0))


class KeepingSTT(STT):
    chunk_duration = 0.04

    def __init__(self):
        self.values = []

    async def transcribe(self, audio, transcripts, language):
        async for item in audio:
            self.values += item.samples[::320].tolist()


def listening_to(line, stt):
    graph = Graph(vad=False, stt=stt, turn_model=False, overlap=False, llm=False, tts=False)
    return open_session(Agent(), line, graph)


async def test_a_session_hears_each_frame_once_and_in_order(autojump_clock):
    line, stt = PushTransport(), KeepingSTT()
    async with listening_to(line, stt):
        for number in range(60):
            line.push(frame(number))
            if number % 10 == 3:
                line.push(Keypress("1"))
            if number % 7 == 0:
                await trio.sleep(0.14)
        await trio.sleep(1)
    assert stt.values == list(range(60))


async def test_a_subclass_that_wraps_receive_sees_all_the_audio(autojump_clock):
    class Muted(PushTransport):
        async def receive(self):
            return AudioFrame((await super().receive()).samples * 0, 16000)

    line, stt = Muted(), KeepingSTT()
    async with listening_to(line, stt):
        for _ in range(10):
            line.push(frame(7))
            await trio.sleep(0.02)
    assert stt.values == [0] * 10


async def test_a_change_of_rate_is_the_sessions_error_and_not_the_pushers(autojump_clock):
    line = PushTransport()
    async with listening_to(line, KeepingSTT()) as session:
        for rate in (16000, 16000, 8000, 8000):
            await trio.sleep(0.02)
            line.push(frame(0, rate))
        errors = [event.message async for event in session.events() if event.type == "error"]
    assert session.close_reason == "error" and "sample rate changed" in errors[0]


async def test_a_runtime_quietens_the_collector_only_if_asked_and_while_it_is_open():
    before = gc.get_threshold()
    async with open_runtime():
        assert gc.get_threshold() == before
    async with open_runtime(tune_gc=True):
        async with open_runtime(tune_gc=True):
            pass
        assert gc.get_threshold()[0] == 30_000
    assert gc.get_threshold() == before
