"""Whole conversations in a real session. The caller goes by what the agent does, not by a clock."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
import trio
from openai_driving import PATIENCE, until
from openai_http_server import DROP, HANG, chunk, open_http_server, refusal, stream
from openai_realtime_server import open_realtime_server
from tone_speech import COUGH, quiet, utter

from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.chat import STILL_RUNNING, ChatMessage
from trio_agent.actors.ports import Transport
from trio_agent.agent import Agent
from trio_agent.graph import Graph
from trio_agent.session import open_session
from trio_agent.tools import function_tool

STORY = "Once upon a time, " + "there was a fox and it ran far. " * 20
OPTIONS = {"endpointing.min_delay": 0.2, "interruption.min_duration": 0.2}
CHAT, HEAR, SPEAK = "chat/completions", "audio/transcriptions", "audio/speech"
_FRAME = 640


class Caller(Transport):
    keeps_time = True

    def __init__(self):
        self.events, self._voice, self._sent = [], quiet(0), 0

    @asynccontextmanager
    async def open(self, call):
        self._call = call
        yield self

    async def receive(self):
        await trio.sleep_until(self._call.deadline((self._sent + _FRAME) / 16000))
        samples, self._voice = self._voice[:_FRAME], self._voice[_FRAME:]
        start, self._sent = self._sent / 16000, self._sent + _FRAME
        return AudioFrame(np.pad(samples, (0, _FRAME - len(samples))), 16000, start)

    def show(self, event):
        self.events.append(event)

    def say(self, text):
        self._voice = np.concatenate([self._voice, utter(text)])

    def saw(self, kind):
        return [event for event in self.events if event.type == kind]

    async def sees(self, kind, count=1):
        await until(lambda: len(self.saw(kind)) >= count)
        return self.saw(kind)[count - 1]

    async def hears(self, text):
        await until(lambda: text in "".join(each.text for each in self.saw("agent_transcript")))

    async def is_answered(self, text):
        await until(lambda: text in self.messages("conversation_item_added"))

    def messages(self, kind="close"):
        events = self.saw(kind)
        items = events[0].history if kind == "close" else [event.item for event in events]
        said = [item for item in items if isinstance(item, ChatMessage) and item.role != "system"]
        return [item.text + " [cut]" * item.interrupted for item in said]


@asynccontextmanager
async def call(server, stages, agent=None, **settings):
    provider = {"use": "openai", "base_url": server.url, **settings}
    vad = {"use": "energy", "min_silence": 0.2}
    graph = Graph(vad=vad, turn_model=None, overlap=None, **dict.fromkeys(stages, provider))
    caller = Caller()
    with trio.fail_after(2 * PATIENCE):
        async with open_session(
            agent or Agent("Be kind."), caller, graph, options=OPTIONS
        ) as session:
            yield caller, session
            session.close()


def cascade(server, agent=None, **settings):
    return call(server, ("stt", "llm", "tts"), agent, **settings)


def realtime(server, agent=None, **settings):
    return call(server, ("realtime",), agent, silence_duration_ms=200, **settings)


async def barge_in(caller):
    caller.say("tell me a story")
    await caller.hears("a time")
    caller.say("wait stop")
    await caller.is_answered("Fine.")


def check_barge_in(caller, skip=0):
    asked, cut, stopped, answered = caller.messages()[skip:]
    assert (asked, stopped, answered) == ("tell me a story", "wait stop", "Fine.")
    assert cut.startswith("Once upon a") and cut.endswith(" [cut]") and len(cut) < len(STORY) / 2
    assert not caller.saw("error")
    return cut.removesuffix(" [cut]")


async def test_the_three_http_providers_hold_a_conversation_with_a_barge_in():
    async with open_http_server([STORY, "Fine."]) as server, cascade(server) as (caller, _):
        await barge_in(caller)
    heard = check_barge_in(caller)
    shown = [message["content"] for message in server.requests[CHAT][-1]["messages"]]
    assert shown == ["Be kind.", "tell me a story", heard, "wait stop"]


async def test_passing_http_faults_lose_and_double_nothing():
    async with open_http_server(["Noon."]) as server, cascade(server) as (caller, _):
        server.script[HEAR] = [stream(b"{", DROP)]
        server.script[CHAT] = [refusal(429, "Slow down", retry_after="0.5")]
        server.script[SPEAK] = [stream(DROP)]
        caller.say("what time is it")
        await caller.is_answered("Noon.")
    assert caller.messages() == ["what time is it", "Noon."]
    errors = caller.saw("error")
    assert [(e.source, e.recoverable) for e in errors] == [
        ("stt", True),
        ("llm", True),
        ("tts", True),
    ]
    assert errors[2].t - errors[1].t >= 0.5


async def test_a_silent_http_server_is_asked_again_and_a_refused_key_is_not():
    agent = Agent(options={"timeouts.llm_first_token": 1.5, "error_message": "Sorry."})
    async with open_http_server() as server, cascade(server, agent) as (caller, session):
        server.script[CHAT] = [stream(chunk(role="assistant"), HANG), refusal(401, "No.")]
        session.send_text("Hi")
        await caller.hears("Sorry.")
    assert [error.recoverable for error in caller.saw("error")] == [True, False]
    assert "api_key_env" in caller.saw("error")[1].message and len(server.requests[CHAT]) == 2


async def test_realtime_words_that_cannot_be_transcribed_still_interrupt():
    async with open_realtime_server([STORY, "Fine."]) as server, realtime(server) as (caller, _):
        caller.say("tell me a story")
        await caller.hears("a time")
        server.fail_transcripts = True
        caller.say("wait stop")
        await caller.is_answered("Fine.")
    assert caller.messages()[2:] == ["(unintelligible)", "Fine."]
    (error,) = caller.saw("error")
    assert error.recoverable and "could not be transcribed" in error.message


async def test_realtime_greets_and_is_truncated_to_what_was_heard():
    agent = Agent("Be kind.", greeting="Hi.")
    async with (
        open_realtime_server([STORY, "Fine."]) as server,
        realtime(server, agent) as (caller, _),
    ):
        await caller.sees("playback_finished")
        await barge_in(caller)
    assert caller.messages()[0] == "Hi." and server.read_aloud == ["Hi."]
    check_barge_in(caller, skip=1)
    (truncated,) = server.session.sent("conversation.item.truncate")
    played = caller.saw("playback_finished")[1].playback_position
    assert truncated["audio_end_ms"] == pytest.approx(played * 1000, abs=1.1)
    assert server.prompts[1] == [
        "assistant: Hi.",
        "user audio: tell me a story",
        f"assistant audio: {truncated['audio_end_ms']} ms",
        "user audio: wait stop",
    ]


async def test_realtime_pauses_for_noise_and_resumes():
    async with open_realtime_server([STORY, "Fine."]) as server, realtime(server) as (caller, _):
        caller.say("one")
        await caller.hears("Once")
        caller.say(f"{COUGH} {COUGH} {COUGH}")
        await caller.sees("playback_paused")
        await caller.sees("playback_resumed")
        assert len(server.prompts) == 1 and not server.session.sent("conversation.item.truncate")
        caller.say("stop")
        await caller.is_answered("Fine.")
    assert [line for line in server.prompts[1] if line.startswith("user")] == [
        "user audio: one",
        "user audio: stop",
    ]


@asynccontextmanager
async def two_untranscribed_turns():
    async with (
        open_realtime_server(["First.", "Second."]) as server,
        realtime(server) as (caller, _),
    ):
        server.hold_transcripts = True
        for said, answer in ("one", "First."), ("two", "Second."):
            caller.say(said)
            await caller.is_answered(answer)
        yield server, caller


async def test_realtime_transcripts_come_late_and_out_of_order():
    async with two_untranscribed_turns() as (server, caller):
        ids = [item["id"] for item in server.session.items]
        server.session.release(1)
        server.session.release(0)
        await caller.is_answered("one")
    assert caller.messages() == ["one", "First.", "two", "Second."]
    assert [item.id for item in caller.saw("close")[0].history][-4:] == ids
    assert len(server.prompts) == 2


async def test_realtime_talks_while_a_tool_runs_and_then_gives_its_result():
    finish = trio.Event()

    @function_tool
    async def clock() -> str:
        """Tell the time."""
        await finish.wait()
        return "noon"

    replies = [["Checking.", ("clock", "{}")], "Soon.", "Noon."]
    async with (
        open_realtime_server(replies) as server,
        realtime(server, Agent(tools=[clock])) as (caller, _),
    ):
        caller.say("time")
        await caller.is_answered("Checking.")
        caller.say("tell me")
        await caller.is_answered("Soon.")
        finish.set()
        await caller.is_answered("Noon.")
    assert f"output: {STILL_RUNNING}" in server.prompts[1]
    assert server.prompts[2] == [
        *("user audio: time", "assistant audio: Checking.", "call: clock"),
        *("user audio: tell me", "assistant audio: Soon.", "output: noon"),
    ]


@pytest.mark.parametrize("fault", ["drop while speaking", "drop before the words", "half open"])
async def test_realtime_loses_and_doubles_no_word(fault):
    settings = {"liveness": 1.5} if fault == "half open" else {}
    async with open_realtime_server() as server, realtime(server, **settings) as (caller, _):
        await until(lambda: server.sessions)
        first, late = server.session, fault == "drop before the words"
        server.hold_transcripts, server.hold_creation = True, trio.Event()
        caller.say("one two three four")
        await until(lambda: server.prompts if late else first.speech)
        first.valve.shut = True
        if fault != "half open":
            first.drop()
        server.hold_transcripts = False
        server.hold_creation.set()
        await caller.is_answered("Hello there.")
    assert caller.messages() == ["one two three four", "Hello there."]
    assert server.prompts[-1] in (["user audio: one two three four"], ["user: one two three four"])
    assert caller.saw("error") and all(error.recoverable for error in caller.saw("error"))


async def test_realtime_recovers_an_early_turn_whose_words_a_later_one_overtook():
    async with two_untranscribed_turns() as (server, caller):
        server.session.release(1)
        await caller.is_answered("two")
        server.hold_transcripts = False
        server.session.drop()
        await caller.is_answered("one")
        caller.say("three")
        await caller.is_answered("Hello there.")
    assert caller.messages() == ["one", "First.", "two", "Second.", "three", "Hello there."]
    assert [line.partition(": ")[2] for line in server.prompts[-1]] == caller.messages()[:-1]


async def test_realtime_follows_a_handoff_to_another_language_and_takes_typed_text():
    @function_tool
    async def transfer() -> Agent:
        """Hand over."""
        return Agent("Sei nett.", greeting="Hallo.", language="de")

    async with (
        open_realtime_server([[("transfer", "{}")], "Ja."]) as server,
        realtime(server, Agent("Be kind.", tools=[transfer])) as (caller, session),
    ):
        session.send_text("Deutsch, bitte")
        await caller.is_answered("Hallo.")
        caller.say("one")
        await caller.is_answered("Ja.")
    assert caller.messages() == ["Deutsch, bitte", "Hallo.", "one", "Ja."]
    settings = server.session.settings
    assert settings["instructions"].startswith("Sei nett.") and settings["tools"] == []
    assert settings["audio"]["input"]["transcription"]["languages"] == ["de"]
    assert len(server.sessions) == 1 and not caller.saw("error")


async def test_realtime_waits_out_a_429_and_does_not_retry_a_refused_key():
    async with open_realtime_server() as server:
        server.refusals = [refusal(429, "Slow down", retry_after="1")]
        async with realtime(server) as (caller, _):
            caller.say("one")
            await caller.is_answered("Hello there.")
        assert caller.messages() == ["one", "Hello there."] and len(server.handshakes) == 2
        server.refusals = [refusal(401, "No.")] * 9
        mute = Agent(options={"error_message": False})
        async with realtime(server, mute, api_key="wrong") as (caller, _):
            error = await caller.sees("error")
            await trio.sleep(0.5)
        assert "key was refused" in error.message and not error.recoverable
        assert len(server.handshakes) == 3
