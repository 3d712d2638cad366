import gc

import numpy as np
import pytest

from trio_agent import AudioFrame, Keypress, PushTransport, QueueFullError, open_runtime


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


async def test_a_runtime_quietens_the_collector_only_while_it_is_open():
    before = gc.get_threshold()
    async with open_runtime():
        async with open_runtime():
            pass
        assert gc.get_threshold()[0] == 30_000
    assert gc.get_threshold() == before
