from contextlib import asynccontextmanager

import numpy as np
import pytest
import trio
import trio.testing
from openai_driving import (
    CLOCK,
    assistant,
    frames,
    generate,
    into,
    only,
    opened,
    samples_of,
    synthesize,
    text_of,
    transcribe,
    until,
    user,
)
from openai_http_server import hum, refusal
from openai_realtime_server import open_realtime_server
from tone_speech import quiet, utter

from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.errors import ConfigError, ProviderError
from trio_agent.actors.messages.audio import AudioFrame, Flush
from trio_agent.actors.messages.chat import (
    STILL_RUNNING,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    ReplyId,
    Usage,
)
from trio_agent.providers.hosted.realtime import turns as server_turns
from trio_agent.providers.openai import OpenAIRealtime
from trio_agent.providers.openai._realtime import session as realtime_session


@asynccontextmanager
async def connected(*replies, **settings):
    async with (
        open_realtime_server(replies) as server,
        opened(OpenAIRealtime(base_url=server.url, **settings)) as model,
    ):
        yield server, model


@asynccontextmanager
async def listening(model, audio):
    """Gives the transcripts so far. A fault comes last among them."""
    sender, receiver = trio.open_memory_channel(1000)
    heard = []

    async def run():
        try:
            await model.transcribe(receiver, into(heard), None)
        except ProviderError as error:
            heard.append(error)

    for item in audio:
        sender.send_nowait(item)
    async with open_service_nursery() as nursery:
        nursery.start_soon(run)
        yield heard, sender


@asynccontextmanager
async def cancelled_at_the_end(model, *items):
    chunks = []
    async with open_service_nursery() as nursery:
        nursery.start_soon(lambda: generate(model, *items, chunks=chunks))
        yield chunks


def turn(text, start=0.0):
    return frames(quiet(0.5), utter(text), quiet(0.7), start=start)


def spoken(chunks, **fields):
    return assistant(text_of(chunks), id=only(ReplyId, chunks)[0].item_id, **fields)


async def test_a_turn_is_a_start_an_end_and_words_on_the_sessions_clock():
    async with connected() as (_, model):
        heard = await transcribe(model, [*turn("one two", 10), *turn("three", 50)], "en")
    assert [(each.text, each.is_final, each.end_of_turn) for each in heard] == [
        *(("", False, False), ("", False, True), ("one two", True, False)),
        *(("", False, False), ("", False, True), ("three", True, False)),
    ]
    assert len({each.item_id for each in heard[:3]}) == 1 and heard[0].item_id != heard[3].item_id
    times = [heard[2].start, heard[2].end, heard[5].start, heard[5].end]
    assert times == pytest.approx([10.5, 10.9, 50.5, 50.7], abs=0.03)
    assert heard[2].language == "en"


async def test_a_flush_ends_the_open_turn_and_always_gives_a_final():
    async with connected() as (_, model), listening(model, [Flush()]) as (heard, sender):
        await until(lambda: heard)
        for item in [*frames(utter("one")), Flush()]:
            sender.send_nowait(item)
        await until(lambda: len(heard) == 4)
    assert [each.text for each in heard if each.is_final] == ["", "one"]


async def test_late_and_forgotten_transcripts_keep_their_ids():
    audio = [*turn("one"), *turn("two", 2), *turn("three", 4)]
    async with connected() as (server, model), listening(model, audio) as (heard, sender):
        server.hold_transcripts = True
        await until(lambda: len(heard) == 6)
        server.session.release(2)
        server.session.release(0)
        await until(lambda: len(heard) == 8)
        model._sessions.latest.turns.awaiting_words[0].give_up_at -= server_turns._WAIT_FOR_WORDS
        sender.send_nowait(AudioFrame(quiet(0.1), 16000, 6.0))
        await until(lambda: len(heard) == 9)
    one, two, three = (each.item_id for each in heard[:6:2])
    assert [(each.item_id, each.text, each.more) for each in heard[6:]] == [
        (three, "three", True),
        (one, "one", True),
        (two, "", False),
    ]


async def test_a_reply_is_an_id_text_audio_and_calls():
    async with connected(["One moment.", ("clock", "{}"), ("clock", "")]) as (server, model):
        rules = ChatMessage("system", "Be kind.")
        chunks = await generate(model, rules, user("Hi"), tools=(CLOCK,), instructions="Be brief.")
    assert isinstance(chunks[0], ReplyId) and chunks[-1] == Usage(7, 3)
    assert text_of(chunks) == "One moment."
    assert np.array_equal(samples_of(chunks), hum("One moment."))
    assert [(c.name, c.arguments) for c in only(FunctionCall, chunks)] == [("clock", "{}")] * 2
    settings, (created,) = server.session.settings, server.session.sent("response.create")
    assert (settings["instructions"], settings["tools"][0]["name"]) == ("Be kind.", "clock")
    assert created["response"]["instructions"] == "Be kind.\n\nBe brief."


async def test_audio_stays_until_it_is_dropped_or_edited():
    async with connected() as (server, model):
        heard = await transcribe(model, [*turn("one"), *turn("two", 2), *turn("three", 4)])
        one, _, three = (each.item_id for each in heard if each.is_final)
        history = [assistant("Welcome."), user("One.", id=one), user("3", id=three)]
        reply = spoken(await generate(model, *history))
        await generate(model, *history, reply, user("typed"))
        await generate(model, reply, user("again"))
    start = ["assistant: Welcome.", "user audio: one", "user: 3"]
    assert server.prompts == [
        start,
        [*start, "assistant audio: Hello there.", "user: typed"],
        ["assistant audio: Hello there.", "user: again"],
    ]


async def test_a_placeholder_gives_way_to_the_result():
    async with connected([("clock", "{}")], "Soon.") as (server, model):
        ask = user("Time?")
        (call,) = only(FunctionCall, await generate(model, ask, tools=(CLOCK,)))
        history = [ask, call, user("Well?")]
        reply = await generate(model, *history, FunctionCallOutput(call.call_id, STILL_RUNNING))
        await generate(model, *history, spoken(reply), FunctionCallOutput(call.call_id, "noon"))
    start = ["user: Time?", "call: clock", "user: Well?"]
    assert server.prompts[1:] == [
        [*start, f"output: {STILL_RUNNING}"],
        [*start, "assistant audio: Soon.", "output: noon"],
    ]
    assert server.session.settings["tools"] == []


@pytest.mark.parametrize(
    ("heard", "left"),
    [
        (0.3, ["assistant audio: 300 ms"]),
        (0.6, ["assistant audio: One two.", "assistant audio: 100 ms"]),
        (99, ["assistant audio: One two.", "assistant audio: 250 ms"]),
        (0, ["assistant: One"]),
        (None, ["assistant: One"]),
    ],
)
async def test_a_cut_reply_keeps_what_was_heard_and_nothing_that_came_late(heard, left):
    async with connected(["One two.", "Three.", trio.Event()]) as (server, model):
        async with cancelled_at_the_end(model, ask := user("Count")) as chunks:
            await until(lambda: sum(each.duration for each in only(AudioFrame, chunks)) > 0.749)
        reply_id = chunks[0].item_id
        if heard is not None:
            await model.truncate(reply_id, heard)
        following = await generate(model, ask, assistant("One", id=reply_id, interrupted=True))
    assert server.prompts[1] == ["user: Count", *left]
    assert np.array_equal(samples_of(following), hum("Hello there."))
    assert not only(FunctionCall, chunks + following)


async def test_a_response_cancelled_before_it_has_an_id_is_still_cancelled():
    async with connected([trio.Event()]) as (server, model):
        server.hold_creation = trio.Event()
        async with cancelled_at_the_end(model):
            await until(lambda: server.prompts)
        server.hold_creation.set()
        assert text_of(await generate(model, user("Next"))) == "Hello there."
    assert server.prompts[1] == ["user: Next"]


@pytest.mark.parametrize("refused", ["conversation.item.create", "response.create"])
async def test_a_refused_event_fails_the_reply_and_the_next_try_mends_it(refused):
    async with connected() as (server, model):
        server.refuse_once[refused] = "rate_limit_exceeded"
        with pytest.raises(ProviderError, match="Refused"):
            await generate(model, ask := user("Hi"))
        assert text_of(await generate(model, ask)) == "Hello there."
    assert (server.prompts[-1], len(server.sessions)) == (["user: Hi"], 1)


async def test_a_reply_that_could_not_be_truncated_is_replaced_by_its_heard_words():
    async with connected("One two.") as (server, model):
        reply_id = (await generate(model))[0].item_id
        server.refuse_once["conversation.item.truncate"] = "unsupported_content_type"
        await model.truncate(reply_id, 0.25)
        await synthesize(model, "The refusal comes before this.")
        await generate(model, assistant("One", id=reply_id, interrupted=True))
    assert server.prompts[1] == ["assistant: One"]


async def test_a_response_that_ignores_its_cancel_costs_the_connection(monkeypatch):
    monkeypatch.setattr(realtime_session, "_WAIT_FOR_CANCEL", 0.05)
    async with connected(["So", trio.Event()]) as (server, model):
        server.refuse_once["response.cancel"] = "unknown"
        async with cancelled_at_the_end(model) as chunks:
            await until(lambda: chunks)
        with pytest.raises(ProviderError, match="never ended"):
            await generate(model)
        assert (text_of(await generate(model)), len(server.sessions)) == ("Hello there.", 2)


async def test_given_text_is_spoken_out_of_band_beside_a_reply():
    async with connected(["So", trio.Event()]) as (server, model), cancelled_at_the_end(model):
        await until(lambda: server.prompts)
        assert np.array_equal(samples_of(await synthesize(model, "One two.")), hum("One two."))
        assert server.session.conversation() == ["user: Hi", "assistant audio: So"]


async def test_a_new_connection_is_told_everything_again():
    async with connected(["Wait.", ("clock", "{}")], voice="cedar") as (server, model):
        final = (await transcribe(model, turn("one")))[-1]
        history = [ChatMessage("system", "Be kind."), user(final.text, id=final.item_id)]
        chunks = await generate(model, *history, tools=(CLOCK,))
        (call,) = only(FunctionCall, chunks)
        history += [spoken(chunks), call, FunctionCallOutput(call.call_id, "noon")]
        async with listening(model, []) as (heard, _):
            await trio.testing.wait_all_tasks_blocked()
            server.session.error("session_expired", "The session is over.")
            await until(lambda: heard)
        assert heard[0].retryable
        await model.truncate(chunks[0].item_id, 0.1)
        await generate(model, *history, tools=(CLOCK,))
    assert server.prompts[1] == ["user: one", "assistant: Wait.", "call: clock", "output: noon"]
    assert server.sessions[1].settings == server.sessions[0].settings


@pytest.mark.parametrize("sent", [7, 16], ids=["while speaking", "before the words"])
async def test_a_turn_that_is_heard_again_is_the_same_turn(sent):
    audio = turn("one two")
    async with connected() as (server, model):
        server.hold_transcripts = True
        async with listening(model, audio[:sent]) as (before, _):
            await until(lambda: len(before) == (1 if sent == 7 else 2))
            server.session.drop()
            await until(lambda: isinstance(before[-1], ProviderError))
        server.hold_transcripts = False
        async with trio.open_nursery() as nursery:
            nursery.start_soon(generate, model, user("", id=before[0].item_id))
            await until(lambda: len(server.sessions) == 2)
            heard = before[:-1] + await transcribe(model, audio)
    assert [(each.text, each.end_of_turn) for each in heard] == [
        *(("", False), ("", True), ("one two", False))
    ]
    assert {each.item_id for each in heard} == {before[0].item_id}
    assert server.prompts == [["user audio: one two"]]


async def test_no_word_is_doubled_by_a_change_of_language():
    audio = turn("one two three")
    async with connected() as (server, model):
        async with listening(model, audio[:9]) as (heard, _):
            await until(lambda: heard)
        _, final = await transcribe(model, audio, "de")
        await generate(model, user("", id=heard[0].item_id))
    assert (final.text, final.item_id) == ("one two three", heard[0].item_id)
    assert server.prompts == [["user audio: one two three"]]
    assert server.session.settings["audio"]["input"]["transcription"]["languages"] == ["de"]


async def test_a_half_open_socket_is_found_and_replaced():
    async with connected(liveness=1) as (server, model):
        await generate(model)
        server.session.valve.shut = True
        with pytest.raises(ProviderError, match="no sign of life"):
            await generate(model)
        assert text_of(await generate(model)) == "Hello there."


async def test_unknown_messages_and_harmless_errors_change_nothing():
    async with connected(["One", go := trio.Event(), "two"]) as (server, model):
        async with trio.open_nursery() as nursery:
            chunks = []
            nursery.start_soon(lambda: generate(model, chunks=chunks))
            await until(lambda: chunks)
            for odd in ('{"type": "response.news"}', '{"item_id": 1}', "[]", "?", b"\0"):
                server.session.send(odd)
            server.session.error("response_cancel_not_active", "Nothing to cancel.")
            go.set()
        assert (text_of(chunks), len(server.sessions)) == ("One two", 1)


@pytest.mark.parametrize(
    ("code", "retryable"), [("rate_limit_exceeded", True), ("insufficient_quota", False)]
)
async def test_a_failed_response_is_a_fault_and_leaves_no_call(code, retryable):
    async with connected([("clock", "{}"), {"code": code, "message": "No."}]) as (server, model):
        with pytest.raises(ProviderError, match="No") as caught:
            await generate(model, chunks=(chunks := []))
        await generate(model)
    assert (caught.value.retryable, only(FunctionCall, chunks)) == (retryable, [])
    assert server.prompts[1] == ["user: Hi"]


@pytest.mark.parametrize(
    ("response", "said", "retryable", "wait"),
    [
        (refusal(401, "Incorrect API key: sk-secret"), "key was refused", False, None),
        (refusal(429, "Slow down", retry_after="7"), "Slow down", True, 7),
    ],
)
async def test_a_refused_handshake(response, said, retryable, wait):
    async with open_realtime_server() as server:
        server.refusals = [response]
        async with opened(OpenAIRealtime(base_url=server.url, api_key="sk-secret")) as model:
            with pytest.raises(ProviderError, match=said) as caught:
                await generate(model)
    assert (caught.value.retryable, caught.value.retry_after) == (retryable, wait)
    assert "sk-secret" not in str(caught.value) and len(server.handshakes) == 1


async def test_settings_reach_the_session_and_a_refused_one_is_final():
    settings = {"eagerness": "low", "noise_reduction": "far_field", "reasoning_effort": "low"}
    async with connected([trio.Event()], speed=1.2, **settings) as (server, model):
        async with cancelled_at_the_end(model):
            await until(lambda: server.prompts)
        async with listening(model, []) as (heard, _):
            await trio.testing.wait_all_tasks_blocked()
            server.session.error("invalid_value", "No such voice.", server.session.received[0])
            await until(lambda: heard)
    assert "No such voice." in str(heard[0]) and not heard[0].retryable
    audio = server.session.settings["audio"]
    assert audio["input"]["turn_detection"]["type"] == "semantic_vad"
    assert audio["input"]["noise_reduction"] == {"type": "far_field"}
    assert audio["output"]["speed"] == 1.2
    with pytest.raises(ConfigError, match="has no threshold"):
        OpenAIRealtime(eagerness="low", threshold=0.4)


async def test_a_response_with_nothing_in_it_is_an_error():
    async with connected() as (server, model):
        server.replies.append([])
        with pytest.raises(ProviderError, match="no speech and no tool call"):
            await generate(model)
        chunks = await generate(model)
    # The empty one was billed too.
    assert chunks[-1] == Usage(14, 6)
