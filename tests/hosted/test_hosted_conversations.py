"""Each provider in a real session: a booking, a barge-in, and faults along the way."""

from contextlib import AsyncExitStack
from itertools import groupby

import numpy as np
import pytest
import trio
from attrs import define, field
from vendor_servers import KEY
from vendor_speakers import voiced
from vendor_table import VENDORS, each_vendor, frames

from trio_agent import Agent, EndOfInput, Graph, Transport, open_session
from trio_agent.actors.text.words import bare
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT

FIRST, SECOND = "book a table for two", "no wait make it three people"
LONG = "Certainly, I can do that for you. " + "We have many fine tables by the window. " * 5
SHORT = "Three it is."


@pytest.fixture
def clock(autojump_clock):
    """A session ticks so often that no jump can overtake a message on the loopback."""
    return autojump_clock


class Caller(Transport):
    """Says each text, and is silent for each number of seconds."""

    keeps_time = True

    def __init__(self, *parts):
        self.frames = iter(frames(*parts, size=0.04))
        self.played = []
        self.ended = False

    def open(self, call):
        self.call = call
        return super().open(call)

    async def receive(self):
        if (frame := next(self.frames, None)) is not None:
            await trio.sleep_until(self.call.deadline(frame.end))
            return frame
        if self.ended:
            await trio.sleep_forever()
        self.ended = True
        return EndOfInput()

    def play(self, frame):
        self.played.append(frame.samples)


@define
class Call:
    caller: Caller
    events: list = field(factory=list)

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    def said(self, role):
        return [item for item in self.events[-1].history if getattr(item, "role", "") == role]

    def heard(self):
        return [bare(item.text) for item in self.said("user")]

    def used(self, kind):
        metrics = [each.metrics for each in self.of("metrics_collected")]
        return [label for label, _ in groupby(m.provider for m in metrics if m.type == kind)]


async def hold_call(stages, parts=(0.4, FIRST, 5, SECOND, 5), cues=(), replies=None):
    """`cues` are times, each with something to do then."""
    replies = replies or [{"on": "*hree*", "text": SHORT}, {"text": LONG}]
    defaults = {
        "vad": "energy",
        "stt": ScriptedSTT(says=[FIRST, SECOND], aligned=True),
        "llm": ScriptedLLM(replies=replies),
        "tts": "scripted",
        "turn_model": None,
        "overlap": None,
    }
    call = Call(Caller(*parts))

    async def act():
        for time, action in cues:
            await trio.sleep_until(call.caller.call.deadline(time))
            action()

    with trio.fail_after(120):
        async with open_session(Agent(), call.caller, Graph(**defaults | stages)) as session:
            session.start_soon(act)
            call.events = [event async for event in session.events()]
    return call


def assert_whole(call):
    assert call.heard() == [bare(FIRST), bare(SECOND)]
    cut, answer = call.said("assistant")
    assert cut.interrupted
    assert cut.text and LONG.startswith(cut.text)
    assert (answer.text, answer.interrupted) == (SHORT, False)
    assert all(error.recoverable for error in call.of("error"))


def assert_spoken(call):
    """The history holds the words that were heard, and no cancelled audio follows them."""
    position = call.of("playback_finished")[0].playback_position
    assert len(call.said("assistant")[0].text.split()) == pytest.approx(position / 0.3, abs=1)
    audio, answer = np.concatenate(call.caller.played), voiced(SHORT, 24000)
    assert np.array_equal(audio[-len(answer) :], answer)
    assert len(audio) - len(answer) <= (position + 0.2) * 24000


@each_vendor()
async def test_a_conversation_with_a_barge_in(clock, vendor):
    async with vendor.serve() as server:
        call = await hold_call({vendor.stage: vendor.make(server)})
    assert_whole(call)
    assert call.of("error") == []
    if vendor.stage == "overlap":
        assert [each.is_interruption for each in call.of("overlapping_speech")] == [True]
    else:
        assert len(server.attempts) == 1
    if vendor.stage == "tts":
        assert_spoken(call)


async def test_two_services_from_a_graph_file_in_real_time(tmp_path, monkeypatch):
    for name in ("DEEPGRAM", "CARTESIA"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    async with VENDORS["flux"].serve() as flux, VENDORS["sonic"].serve() as sonic:
        (tmp_path / "graph.toml").write_text(
            f'stt = {{ use = "deepgram/flux-general-en", base_url = "{flux.url}" }}\n'
            f'tts = [{{ use = "cartesia", voice = "al", base_url = "{sonic.url}" }}, "scripted"]\n'
            "overlap = false\n"
        )
        providers = Graph.load(tmp_path / "graph.toml").providers
        stages = {stage: list(providers[stage]) for stage in ("stt", "tts")}
        call = await hold_call(stages, (0.2, "three", 3))
    assert [item.text for item in call.events[-1].history if hasattr(item, "text")] == [
        "Three.",
        SHORT,
    ]
    assert np.array_equal(np.concatenate(call.caller.played), voiced(SHORT, 24000))


@each_vendor("flux", "assemblyai", "ink-2")
async def test_an_eager_end_starts_the_reply_early(clock, vendor):
    async with vendor.serve() as server:
        call = await hold_call({"stt": vendor.make(server)}, (0.4, "three people", 4))
    (request,) = call.of("llm_request")
    (final,) = [each for each in call.of("user_input_transcribed") if each.is_final]
    assert request.preemptive
    assert request.t < final.t - 0.2


@each_vendor("nova", "flux", "assemblyai", "ink-whisper")
async def test_a_backchannel_is_told_from_an_interruption_by_its_times(clock, vendor):
    judge = VENDORS["overlap-ws"]
    async with vendor.serve() as server, judge.serve() as overlap:
        stages = {"stt": vendor.make(server), "overlap": judge.make(overlap)}
        # After the drop, the service's times start again from zero.
        call = await hold_call(stages, (0.4, FIRST, 5, "yeah", 3, SECOND, 5), [(4, server.drop)])
    assert_whole(call)
    assert [each.is_interruption for each in call.of("overlapping_speech")] == [False, True]


@each_vendor()
@pytest.mark.parametrize("fault", ["drop", "go_half_open"])
@pytest.mark.parametrize("moment", [0.85, 3.0])
async def test_a_connection_that_dies_loses_and_doubles_no_word(clock, vendor, fault, moment):
    async with vendor.serve() as server:
        provider, cue = vendor.make(server, liveness=1), (moment, getattr(server, fault))
        call = await hold_call({vendor.stage: provider}, cues=[cue])
    assert_whole(call)
    if vendor.stage != "overlap":
        assert len(server.attempts) == 2


@each_vendor()
async def test_retry_after_is_waited_out(clock, vendor):
    async with vendor.serve() as server:
        wait = 2 if vendor.stage == "stt" else 3
        server.refusals.append((429, {"Retry-After": str(wait)}))
        call = await hold_call({vendor.stage: vendor.make(server)}, (0.4, FIRST, 8, SECOND, 5))
    assert_whole(call)
    assert all(later >= server.attempts[0] + wait for later in server.attempts[1:])
    assert vendor.stage == "overlap" or "429" in call.of("error")[0].message


@each_vendor()
async def test_a_refused_key_is_not_retried(clock, vendor):
    async with vendor.serve() as server:
        stages = {vendor.stage: vendor.make(server, api_key="wrong-key")}
        if vendor.stage == "overlap":
            assert_whole(await hold_call(stages))
        else:
            call = await hold_call(stages, (6,) if vendor.stage == "stt" else (0.4, "a", 6))
            error = call.of("error")[0]
            assert "API key was refused" in error.message
            assert (error.source, error.recoverable) == (vendor.stage, False)
            assert "wrong-key" not in str(call.events)
    # The apology is a speech of its own, and so the TTS's second chance.
    assert len(server.attempts) == (2 if vendor.stage == "tts" else 1)


@pytest.mark.parametrize(
    ("first", "second"), [("nova", "ink-whisper"), ("flux", "assemblyai"), ("sonic", "elevenlabs")]
)
async def test_a_chain_falls_back_and_returns(clock, first, second):
    vendors = VENDORS[first], VENDORS[second]
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(vendor.serve()) for vendor in vendors]
        chain = [vendor.make(server) for vendor, server in zip(vendors, servers, strict=True)]
        down = servers[0]
        cues = [
            (5.7, lambda: down.refusals.extend([(503, {})] * 9)),
            (5.7, down.drop),
            (12, down.refusals.clear),
        ]
        stage, parts = vendors[0].stage, (0.4, "hello", 4.3, FIRST, 15, SECOND, 4)
        call = await hold_call({stage: chain}, parts, cues, [{"text": SHORT}])
    assert call.used(f"{stage}_metrics") == [chain[0].label, chain[1].label, chain[0].label]
    assert [item.text for item in call.said("assistant")] == [SHORT] * 3
    assert stage == "tts" or call.heard() == ["hello", bare(FIRST), bare(SECOND)]


@each_vendor("nova", "elevenlabs")
async def test_a_chain_falls_back_to_a_provider_in_this_process(clock, vendor):
    spare = ScriptedSTT(says=[FIRST, SECOND]) if vendor.stage == "stt" else "scripted"
    async with vendor.serve() as server:
        chain = [vendor.make(server, api_key="wrong-key"), spare]
        assert_whole(await hold_call({vendor.stage: chain}))


@each_vendor("stt")
@pytest.mark.parametrize("lead", [0.43, 0.46])
async def test_a_drop_after_a_final_does_not_repeat_its_last_word(clock, vendor, lead):
    async with vendor.serve() as server:
        parts, cues = (lead, FIRST, 0.75, "three people", 3), [(2.9, server.drop)]
        call = await hold_call({"stt": vendor.make(server)}, parts, cues, [{"text": SHORT}])
    assert "".join(call.heard()) == bare(f"{FIRST} three people")
