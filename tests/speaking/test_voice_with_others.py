"""The voice's features beside recording, replay, tasks and the local model."""

from functools import partial

import pytest
import trio
from test_voice_audio import Hangs
from voice_kit import RATE, Stream, Voice, level

from trio_agent import Agent, ProviderError, SkippingClock, Usage
from trio_agent.testing import Action, Utterance, open_simulation, simulate
from trio_agent.trace import read_trace, replay


class Clerk(Agent):
    pronunciations = {"Ng": "Ing the third"}  # noqa: RUF012
    background_audio = level(100, 1)

    async def on_enter(self):
        self.session.say("This is recorded.", audio=level(4000, 1))


@pytest.mark.parametrize("cut_at", [13.2, 14.7, 16.2])
def test_a_call_with_all_of_them_replays_the_same(cut_at, tmp_path):
    script = {
        "action": [Action(at=2, do="text", text="Hi.")],
        "user": [Utterance(start=cut_at, end=cut_at + 1, text="Wait a moment.")],
        "call": {"lead": 0.12},
        "until": 26,
    }
    llms = [
        Stream(Usage(3, 0), ProviderError("lost")),
        Stream("Ng owes $4.50 [sighs] by 2027-03-01."),
    ]
    providers = {"llm": llms, "tts": [Hangs(), Voice()]}
    call = partial(simulate, script, Clerk(), providers=providers, record=tmp_path)
    result = trio.run(call, clock=SkippingClock())
    again = replay(read_trace(tmp_path))
    assert any(item.interrupted for item in result.history if item.type == "message")
    assert again.same, (again.added, again.removed)


async def test_background_audio_outlasts_a_handoff(autojump_clock):
    class First(Agent):
        background_audio = level(100, 1)

        async def on_enter(self):
            await trio.sleep(1)
            self.session.update_agent(Agent())

    result = await simulate({"until": 5}, First())
    assert result.audio.samples[: 4 * RATE].min() == 100 and not result.find("playback_started")


@pytest.mark.models
def test_a_cut_of_the_local_voice_lands_on_the_written_words():
    async def heard_until_the_caption(word):
        voice = {"use": "local", "variation": 0}
        options = {"timeouts.tts_first_audio": 120, "timeouts.stream_idle": 120}
        async with open_simulation(
            {"until": 300}, providers={"tts": voice}, options=options
        ) as sim:
            handle = sim.session.say("Pay $1,234.50 on (415) 555-0123 by Friday.")
            async for event in sim.session.events():
                if event.type == "agent_transcript" and word in event.text:
                    break
            await trio.sleep(0.3)
            handle.interrupt()
            await handle
            sim.session.close()
        return sim.result.history[-1].text, sim.result.find("playback_finished")[0]

    # The price is ten spoken words, so a count of words would cut elsewhere.
    heard, cut = trio.run(heard_until_the_caption, "555", clock=SkippingClock())
    assert heard == "Pay $1,234.50 on (415)" and cut.playback_position > 3
