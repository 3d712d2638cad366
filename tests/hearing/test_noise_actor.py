import numpy as np
import soundfile

from trio_agent import Agent, Graph, Recording, open_session

RATE = 16000


async def test_steady_noise_is_lowered_and_a_sound_keeps_its_time(tmp_path, autojump_clock):
    random = np.random.default_rng(0)
    line, burst = random.normal(0, 0.01, 4 * RATE), random.normal(0, 0.2, RATE // 10)
    line[3 * RATE : 3 * RATE + len(burst)] += burst
    soundfile.write(tmp_path / "call.wav", line, RATE)
    frames = []

    async def listen(inbox):
        async for frame in inbox:
            frames.append(frame)

    actors = {"user_audio": "trio_agent.providers.noise:suppress_noise"}
    graph = Graph(stt=None, llm=None, tts=None, actors=actors, watch={"user_audio": listen})
    async with open_session(Agent(), Recording(tmp_path / "call.wav"), graph) as session:
        await session.wait_closed()
    heard = np.concatenate([frame.to_floats() for frame in frames])
    assert heard[2 * RATE : 3 * RATE - 200].std() < 0.01 / 3
    found = 2 * RATE + np.correlate(heard[2 * RATE : 4 * RATE], burst).argmax()
    assert round(frames[0].start + found / RATE, 4) == 3
