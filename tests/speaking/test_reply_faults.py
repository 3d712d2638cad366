"""Providers and actors that answer with nothing, or with the wrong thing."""

import numpy as np
import pytest
import trio
from voice_kit import TYPED, Stream, Voice, reply

from trio_agent import AudioFrame, ProviderError, SentenceTTS, Usage
from trio_agent.testing import Action, simulate


async def with_fallback(first, **more):
    providers = {"llm": [first, Stream("We open at nine.")], "tts": Voice()}
    return await simulate({**TYPED, "until": 100}, providers=providers, **more)


@pytest.mark.parametrize(
    ("llm", "failed_at"),
    [
        (Stream("\n", 0.25, endless=True), 11),
        (Stream(" .", 0.25, endless=True), 11),
        (Stream("", 0.25, endless=True), 61.25),
        (Stream("<think>", "so ", 0.25, endless=True), 61.25),
        (Stream("<think>Hm.</think>\n"), 1),
        (Stream("\n\n", ProviderError("lost")), 1),
        (Stream(b"bytes"), 1),
    ],
)
async def test_an_llm_with_no_words_gives_way_to_the_next(llm, failed_at, autojump_clock):
    result = await with_fallback(llm)
    assert [(e.source, e.t, e.recoverable) for e in result.find("error")] == [
        ("llm", failed_at, True)
    ]
    assert result.history[-1].text == "We open at nine."


async def test_blank_text_after_words_misses_the_deadline(autojump_clock):
    result = await with_fallback(Stream("Hello.", *["\n", 1.0] * 50))
    assert [(e.t, e.recoverable) for e in result.find("error")] == [(11, False)]


async def test_usage_counts_the_attempts_that_failed(autojump_clock):
    class Mute(Voice):
        async def speak(self, sentence, chunks, language):
            raise ProviderError("down")

    llms = [Stream(Usage(10, 1), ProviderError("lost")), Stream("Hello.", Usage(20, 2))]
    result = await simulate(TYPED, providers={"llm": llms, "tts": [Mute(), Voice()]})
    totals = result.find("metrics_collected")[-1].metrics
    assert (totals.llm_prompt_tokens, totals.llm_completion_tokens) == (30, 3)
    assert totals.tts_characters == 2 * len("Hello.")


async def test_a_reply_that_is_cut_off_has_its_tokens_estimated(autojump_clock):
    script = {"action": [*TYPED["action"], Action(at=2, do="interrupt")]}
    _, result = await reply("Twelve bytes", 5.0, Usage(99, 99), script=script)
    [llm] = [m for m in result.find("metrics_collected")[-1].metrics.models if m.stage == "llm"]
    assert (llm.completion_tokens, llm.estimated_completion_tokens) == (0, 3)


class Gives(SentenceTTS):
    def __init__(self, samples, rate=24000):
        self._frame = AudioFrame(samples, rate)

    async def speak(self, sentence, chunks, language):
        await chunks.send(self._frame)


@pytest.mark.parametrize("rate", [16000, 24000])
@pytest.mark.parametrize("samples", [np.full(9000, 0.25, "float32"), np.full((1, 9000), 0.25)])
async def test_float_samples_are_heard(samples, rate, autojump_clock):
    _, result = await reply("Hi.", voice=Gives(samples, rate))
    assert np.median(result.audio.to_floats()[24000:30000]) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.full(900, 8000.0), "between -1 and 1"),
        (np.full(900, np.nan), "between -1 and 1"),
        (np.ones(900, "int32"), "int16 or floats, not int32"),
        (np.ones((900, 2), "int16"), "mono"),
        (b"\0\1" * 900, "not bytes"),
    ],
)
async def test_other_samples_are_refused_by_name(samples, cause, autojump_clock):
    _, result = await reply("Hi.", voice=[Gives(samples), Voice()])
    assert [cause in error.message for error in result.find("error")] == [True]
    assert result.history[-1].text == "Hi."


@pytest.mark.parametrize("edge", ["reply_text", "reply_audio"])
async def test_an_actor_that_hangs_is_blamed_and_nothing_passes(edge, autojump_clock):
    async def stuck(inbox, outbox):
        await trio.sleep_forever()

    script = {**TYPED, "options": {"error_message": False}, "until": 30}
    _, result = await reply("Secret.", script=script, actors={edge: stuck})
    [error] = result.find("error")
    assert (error.source, error.t) == ("actor", 11) and "stuck" in error.message
    assert not result.audible and result.agent_states[-1] == "listening"


async def test_an_actor_is_not_blamed_for_a_slow_llm_or_for_scattered_faults(autojump_clock):
    starts = []

    async def moody(inbox, outbox):
        starts.append(None)
        async for text in inbox:
            await outbox.send(text if len(starts) % 2 else {}["bug"])

    turns = [Action(at=1 + 20 * n, do="text", text="Hi.") for n in range(10)]
    script = {"action": turns, "options": {"error_message": False}}
    _, result = await reply(7.0, "One ", 7.0, "two.", script=script, actors={"reply_text": moody})
    assert result.lines.count("assistant: One two.") == len(result.find("error")) == 5
