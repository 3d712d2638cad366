import json
import resource
import shutil
import wave
from contextlib import asynccontextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import trio

from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.events import Closed, UserInputTranscribed
from trio_agent.recorder import record_call
from trio_agent.recorder.call import Heard, Played, Retracted

RATE = 24000


@asynccontextmanager
async def recording(folder):
    tape, tape_end = trio.open_memory_channel(1000)
    events, events_end = trio.open_memory_channel(1000)
    reports = []
    async with open_runtime() as runtime, trio.open_nursery() as nursery:
        call = CallContext(runtime, "test", [])
        call.begin()
        nursery.start_soon(record_call, folder, tape_end, events_end, call, reports.append)
        with tape, events:
            yield SimpleNamespace(
                tape=tape.send_nowait,
                event=events.send_nowait,
                until=lambda t: trio.sleep_until(call.deadline(t)),
                cancel=nursery.cancel_scope.cancel,
                reports=reports,
            )


def steady(value, start, seconds):
    return AudioFrame(np.full(round(seconds * RATE), value, np.int16), RATE, start)


def read_audio(folder):
    with wave.open(str(folder / "call.wav")) as file:
        assert file.getparams()[:3] == (2, 2, RATE)
        data = file.readframes(file.getnframes())
        assert len(data) == 4 * file.getnframes()
    return np.frombuffer(data, "<i2").reshape(-1, 2).T


def read_events(folder):
    return [json.loads(line) for line in (folder / "events.jsonl").read_text("utf-8").splitlines()]


def runs(*parts):
    return np.concatenate([steady(value, 0, seconds).samples for value, seconds in parts])


async def test_the_call_is_written_as_it_was_heard(tmp_path, autojump_clock):
    async with recording(tmp_path / "new") as call:
        call.tape(Heard(steady(1, 0.25, 0.5)))
        call.tape(Played(steady(2, 1.0, 2.0)))
        await call.until(2.0)
        call.tape(Retracted(2.0))
        call.tape(Played(steady(3, 2.0, 0.5)))
        call.tape(Played(steady(4, 30.0, 2.0)))
        await call.until(30.5)
        call.event(Closed("done", (), t=30.5))
        await call.until(33)
    caller, agent = read_audio(tmp_path / "new")
    assert np.array_equal(caller, runs((0, 0.25), (1, 0.5), (0, 29.75)))
    assert np.array_equal(agent, runs((0, 1), (2, 1), (3, 0.5), (0, 27.5), (4, 0.5)))
    assert call.reports == []


@pytest.mark.parametrize("rate", [8000, 11025, 24000, 44100])
async def test_frames_join_without_clicks(tmp_path, autojump_clock, rate):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 200 * np.arange(3 * rate) / rate)

    samples = tone(rate)
    async with recording(tmp_path) as call:
        for at in range(0, len(samples), 331):
            frame = AudioFrame.from_floats(samples[at : at + 331], rate, round(at / rate, 4))
            await call.until(frame.end)
            call.tape(Heard(frame))
        call.event(Closed("done", (), t=3.0))
    error = read_audio(tmp_path)[0] / 32768 - tone(RATE)
    assert np.abs(error[100:-100]).max() < 0.005


async def test_the_files_open_at_any_moment(tmp_path, autojump_clock):
    text = "你好\u2028\ud800\n"
    async with recording(tmp_path / "live") as call:
        call.event(UserInputTranscribed(text, True))
        call.tape(Played(steady(5, 0, 9)))
        await call.until(4.3)
        shutil.copytree(tmp_path / "live", tmp_path / "killed")
    agent = read_audio(tmp_path / "killed")[1]
    assert len(agent) >= 3.3 * RATE
    assert set(agent) == {5}
    assert [event["transcript"] for event in read_events(tmp_path / "killed")] == [text]


async def test_cancelling_keeps_everything(tmp_path, autojump_clock):
    async with recording(tmp_path) as call:
        await call.until(1.2)
        call.event(Closed("done", (), t=1.2))
        call.cancel()
    assert len(read_audio(tmp_path)[0]) == round(1.2 * RATE)
    assert read_events(tmp_path) == [{"t": 1.2, "type": "close", "reason": "done", "history": []}]


async def test_a_full_disk_is_reported_once_and_leaves_files_that_open(tmp_path, autojump_clock):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        async with recording(tmp_path) as call:
            for second in range(8):
                call.event(UserInputTranscribed("x" * 45_000, True))
                await call.until(second + 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(call.reports) == 1
    assert "call.wav: File too large" in call.reports[0]
    assert len(read_audio(tmp_path)[0]) > RATE
    assert len(read_events(tmp_path)) == 4


async def test_a_folder_that_cannot_be_made_is_reported(tmp_path, autojump_clock):
    (tmp_path / "file").touch()
    async with recording(tmp_path / "file" / "call") as call:
        await call.until(2)
    assert len(call.reports) == 1
