"""What is particular to LiveKit's gateway: its token, its claims and its fallbacks."""

import jwt
import pytest
import trio
from openai_driving import generate, opened
from openai_http_server import open_http_server
from test_hosted_conversations import FIRST, LONG, Caller, hold_call
from vendor_overlap import SECRET
from vendor_servers import KEY
from vendor_table import VENDORS, frames, stream

from trio_agent import Agent, ConfigError, Graph, Word, open_session
from trio_agent.actors.core.channels import drain
from trio_agent.actors.messages.audio import SpeechEnded, SpeechStarted
from trio_agent.providers.livekit import LiveKitLLM, LiveKitSTT
from trio_agent.providers.registry import build_stage
from trio_agent.providers.scripted import ScriptedLLM

STT, TTS = VENDORS["livekit-stt"], VENDORS["livekit-tts"]


@pytest.mark.parametrize(
    ("model", "fallback", "timed"),
    [
        ("deepgram/nova-3", None, True),
        ("deepgram/nova-3:de", ["assemblyai/u3-rt-pro", {"model": "xai/stt-1", "extra": {}}], True),
        ("deepgram/nova-3", "livekit/cartesia/ink-whisper:en", True),
        ("deepgram/nova-3", ["xai/stt-1", "cartesia/ink-2"], False),
        ("deepgram/nova-3", ["auto"], False),
        ("cartesia/ink-2", ["deepgram/nova-3"], False),
        ("auto", None, False),
        ("deepgram/nova-9", None, False),
        ("deepgram", None, False),
    ],
)
def test_word_times_need_the_model_and_every_fallback(model, fallback, timed):
    graph = Graph(stt={"use": f"livekit/{model}", "fallback": fallback})
    assert graph.providers["stt"][0].timed == timed == bool(graph.providers["overlap"])


async def test_a_change_of_model_applies_live_and_changes_the_claim(clock):
    async with STT.serve() as server, STT.opened(server) as stt:
        switch = lambda _: stt.update_options(model="cartesia/ink-2")  # noqa: E731
        items = [*frames("hello", 1), 0.1, switch, *frames("people", 1, start=1.3)]
        first, second = (each for each in await stream(stt.transcribe, items) if each.is_final)
    assert (first.words[0].text, first.start) == ("hello", 0)
    assert (second.text, second.start, second.end) == ("people", None, None)
    assert not stt.timed and len(server.attempts) == 1
    stt.update_options(model="deepgram/nova-2")
    assert stt.timed


@pytest.mark.parametrize(("model", "is_cut"), [("deepgram/nova-3", False), ("auto", True)])
async def test_adaptive_interruption_follows_the_claim(autojump_clock, model, is_cut):
    async with STT.serve() as server:
        stages = {"stt": STT.make(server, model=model), "overlap": "local"}
        call = await hold_call(stages, (0.4, FIRST, 4, "yeah yeah", 22))
    reply = call.said("assistant")[0]
    assert (reply.interrupted, reply.text == LONG.strip()) == (is_cut, not is_cut)


async def test_the_first_messages_name_the_fallbacks_the_language_and_the_voice(clock):
    async with STT.serve() as server:
        async with STT.opened(server, model="auto:de", fallback=["deepgram/nova-3"]) as stt:
            await stream(stt.transcribe, frames("hello", 1))
        create = server.received[0]
    assert create["fallback"] == {"models": [{"model": "deepgram/nova-3", "extra": {}}]}
    assert create["settings"]["language"] == "de" and "model" not in create
    settings = {"model": "elevenlabs/eleven_flash_v2_5:al", "fallback": ["cartesia/sonic-3:bo"]}
    async with TTS.serve() as server, TTS.opened(server, **settings) as tts:
        chunks = await stream(tts.synthesize, ["Guten Tag."], "de")
    create, text, _ = server.received
    spare = {"model": "cartesia/sonic-3", "voice": "bo", "extra": {"add_timestamps": True}}
    assert (create["voice"], create["fallback"]["models"]) == ("al", [spare])
    assert text["generation_config"] == {"model": tts.model, "voice": "al", "language": "de"}
    assert [c for c in chunks if isinstance(c, Word)] == [
        Word("Guten", 0, 0.3),
        Word("Tag.", 0.3, 0.6),
    ]


async def test_speechmatics_is_asked_for_a_final_at_each_end_of_speech(clock):
    seen = []
    items = [SpeechStarted(0), *frames("hello", 0.5), SpeechEnded(0, 0.3), 0.1]
    async with STT.serve() as server, STT.opened(server, model="speechmatics/enhanced") as stt:
        await stream(stt.transcribe, [*items, lambda output: seen.extend(drain(output))])
    assert [each.text for each in seen if each.is_final] == ["hello"] and stt.needs_vad


async def test_the_llm_signs_each_request_with_the_keys_in_the_environment(monkeypatch):
    monkeypatch.setenv("LIVEKIT_API_KEY", "another")
    monkeypatch.setenv("LIVEKIT_INFERENCE_API_KEY", KEY)
    monkeypatch.setenv("LIVEKIT_API_SECRET", SECRET)
    async with open_http_server() as server:
        monkeypatch.setenv("LIVEKIT_INFERENCE_URL", server.url)
        spec = {"use": "livekit/openai/gpt-5.4-mini", "temperature": 0.2, "priority": "low"}
        async with opened(build_stage("llm", spec)[0]) as llm:
            await generate(llm)
    (headers,), (request,) = server.headers, server.requests["chat/completions"]
    claims = jwt.decode(headers["authorization"][7:], SECRET, ["HS256"], issuer=KEY)
    assert (claims["sub"], claims["inference"]) == ("agent", {"perform": True})
    assert headers["x-livekit-inference-priority"] == "low"
    assert request["model"] == "openai/gpt-5.4-mini" and "temperature" not in request


def test_what_is_missing_or_wrong_is_named(monkeypatch):
    monkeypatch.setenv("LIVEKIT_URL", "wss://x.staging.livekit.cloud")
    assert LiveKitSTT().account.host == "agent-gateway.staging.livekit.cloud"
    for settings, missing in ({}, "LIVEKIT_API_KEY"), ({"api_key": KEY}, "LIVEKIT_API_SECRET"):
        with pytest.raises(ConfigError, match=missing):
            trio.run(LiveKitSTT(**settings).prepare, None)
    with pytest.raises(ConfigError, match="no fallback for an LLM"):
        LiveKitLLM(fallback=["a/b"])
    with pytest.raises(ConfigError, match="model must be text"):
        LiveKitSTT(fallback=[3])


@pytest.mark.parametrize("replaced", [False, True])
async def test_interruption_follows_a_change_of_model_in_mid_call(autojump_clock, replaced):
    async with STT.serve() as server:
        stages = {"vad": "energy", "turn_model": None, "tts": "scripted"}
        graph = Graph(stt=STT.make(server), llm=ScriptedLLM(replies=[{"text": LONG}] * 2), **stages)
        caller = Caller(0.4, FIRST, 4, "yeah yeah", 3, "yeah yeah", 2)
        async with open_session(Agent(), caller, graph) as session:
            await trio.sleep(8.5)
            assert session.agent_state == "speaking"
            if replaced:
                session.update_providers(stt=STT.make(server, model="auto"))
            else:
                session.stt.update_options(model="auto")
            events = [event async for event in session.events()]
    cut = next(event for event in events if event.type == "playback_finished")
    assert cut.interrupted and 9.5 < cut.t < 11
