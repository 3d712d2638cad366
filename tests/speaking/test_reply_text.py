"""What reaches the voice, the captions and the history in a whole call."""

import pytest
from voice_kit import TYPED, Voice, captions, reply

from trio_agent import Agent, Flush, FunctionCall
from trio_agent.testing import Action


async def test_tags_reach_the_voice_alone(autojump_clock):
    voice, result = await reply('Hello. <break time="1s"/> [laughs] How', " are you?")
    assert voice.pieces == ["Hello.", '<break time="1s"/> How are you?']
    assert captions(result) == result.history[-1].text == "Hello. How are you?"


async def test_each_voice_of_a_chain_gets_the_tags_that_it_takes(autojump_clock):
    class Broken(Voice):
        async def speak(self, sentence, chunks, language):
            self.pieces.append(sentence)
            raise ValueError

    first, second = Broken(takes_bracket_tags=True), Voice(takes_ssml=False)
    await reply("[laughs] Hi<break/> there.", voice=[first, second])
    assert (first.pieces, second.pieces) == (["[laughs] Hi<break/> there."], ["Hi there."])


async def test_the_filter_and_the_rewriting_can_be_turned_off(autojump_clock):
    text = "<think>a</think> **It** is [laughs] $5 <break/>"
    options = {"tts_text.filter": False, "tts_text.normalize": False}
    voice, result = await reply(text, options=options)
    assert voice.text == captions(result) == text


async def test_a_voice_that_reads_numbers_itself_gets_them_as_written(autojump_clock):
    voice, _ = await reply("It is $5.", voice=Voice(normalizes_text=True))
    assert voice.pieces == ["It is $5."]


async def test_a_call_that_is_also_written_runs_and_is_not_spoken(autojump_clock):
    script = {**TYPED, "tool": [{"name": "look"}], "options": {"max_tool_steps": 1}, "until": 1.5}
    script["tool"][0]["delay"] = 5
    voice, result = await reply("lo", "ok({})", FunctionCall("look"), script=script)
    assert result.lines[1].startswith("call: look") and not voice.pieces


@pytest.mark.parametrize(
    ("chunks", "pieces", "first_at"),
    [
        (["Write to", " first", ".", 0.4, "last@a.org."], ["Write to first.last@a.org."], 1.4),
        (["It is 3", ".", 0.4, "5 km."], ["It is 3.5 km."], 1.4),
        (["I will find room 12.", 2.0, " Done."], ["I will find room 12.", "Done."], 1.6),
        (["I will find it.", 2.0], ["I will find it."], 1.15),
    ],
)
async def test_a_slow_token_neither_splits_nor_holds(chunks, pieces, first_at, autojump_clock):
    voice, _ = await reply(*chunks)
    assert (voice.pieces, voice.times[0]) == (pieces, first_at)


async def test_the_splitter_knows_the_agents_language(autojump_clock):
    voice, _ = await reply("Der 3. Oktober.", agent=Agent(language="de"))
    assert voice.pieces == ["Der 3. Oktober."]


@pytest.mark.parametrize(
    ("words_said", "heard"),
    [
        (1, "Pay"),
        (5, "Pay"),
        (6, "Pay $4.50"),
        (7, "Pay $4.50"),
        (8, "Pay $4.50 $9"),
        (11, "Pay $4.50 $9 on"),
        (12, "Pay $4.50 $9 on 415"),
        (15, "Pay $4.50 $9 on 415 555"),
    ],
)
async def test_a_cut_lands_on_the_written_word(words_said, heard, autojump_clock):
    cut = Action(at=1 + words_said / 2 + 0.1, do="interrupt")
    script = {"action": [*TYPED["action"], cut]}
    _, result = await reply("Pay $4.50 $9 on 415 555 0123 now.", script=script)
    assert result.history[-1].text == heard


async def test_an_llm_node_that_returns_none_leaves_the_reply_to_the_llm(autojump_clock):
    class Mostly(Agent):
        async def llm_node(self, chat_ctx, tools):
            return None

    voice, _ = await reply("Hello.", agent=Mostly())
    assert voice.pieces == ["Hello."]


@pytest.mark.parametrize("edge", ["reply_text", "reply_audio"])
async def test_an_actor_starts_once_for_a_speech_of_two_segments(edge, autojump_clock):
    starts = []

    async def relay(inbox, outbox):
        starts.append(edge)
        async for item in inbox:
            await outbox.send(item)

    _, result = await reply("One.", Flush(), "Two.", actors={edge: relay})
    assert len(starts) == 1 and len(result.find("playback_finished")) == 2
    assert result.history[-1].text == "One. Two."
