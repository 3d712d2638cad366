"""Changing the STT's language and the voice in mid-call."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import trio
from task_kit import Asker, calls, script

from trio_agent import (
    Agent,
    AudioFrame,
    Graph,
    Recording,
    SentenceTTS,
    SkippingClock,
    StopResponse,
    function_tool,
    open_session,
)
from trio_agent.providers.local import PiperTTS, WhisperSTT
from trio_agent.tasks import AskDate, AskDigits, AskYesNo
from trio_agent.testing import simulate


class Voice(SentenceTTS):
    def __init__(self):
        self.said = []

    async def speak(self, sentence, chunks, language):
        self.said.append((sentence.strip(), language))
        await chunks.send(AudioFrame(np.ones(12000, np.int16), 24000))


class Bilingual(Agent):
    greeting = "Hello."

    @function_tool
    async def french(self):
        await self.update_language("fr")
        return "switched"


def heard(events):
    finals = [each for each in events if each.type == "user_input_transcribed" and each.is_final]
    return [(each.transcript, each.language) for each in finals]


async def test_a_tool_switches_both_from_the_next_sentence(autojump_clock):
    replies = [calls("French", "french"), {"on": "switched", "text": "Oui."}, {"text": "Bien."}]
    voice, scenario = Voice(), script("French", "merci", reply=replies)
    result = await simulate(scenario, Bilingual(language="en"), providers={"tts": voice})
    assert voice.said == [("Hello.", "en"), ("Oui.", "fr"), ("Bien.", "fr")]
    assert heard(result.events) == [("French", "en"), ("merci", "fr")]
    assert [request.language for request in result.requests] == ["en", "fr", "fr"]
    assert result.times("playback_started") == [0.0, 4.75, 10.5]


async def test_an_early_reply_in_the_old_language_is_discarded(autojump_clock):
    class Noticing(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            self.update_language("fr")

    voice, scenario = Voice(), script("bonjour", reply=[{"text": "Oui."}])
    early = {"preemptive_generation.preemptive_tts": True}
    result = await simulate(scenario, Noticing(), providers={"tts": voice}, options=early)
    assert (voice.said[-1], len(result.find("playback_started"))) == (("Oui.", "fr"), 1)


async def test_a_task_keeps_its_agents_voice_and_language(autojump_clock):
    voice = Voice()
    result = await simulate(script("1#"), Asker(AskYesNo("Prêt ?"), tts=voice, language="fr"))
    assert (voice.said, result.find("error")) == ([("Prêt ?", "fr")], [])


class Switching(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.session.say("Hello.")
        await self.session.say("")
        await self.update_language("pt")
        raise StopResponse


@pytest.fixture
def hosted(monkeypatch):
    """The stand-ins for the hosted services."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "hosted")
    import vendor_table
    from test_hosted_conversations import Caller

    async def call(name, other_stage, **settings):
        vendor = vendor_table.VENDORS[name]
        async with vendor.serve() as server:
            stages = other_stage | {vendor.stage: vendor.make(server, **settings)}
            graph = Graph(vad="energy", turn_model=None, overlap=None, llm=None, **stages)
            caller = Caller(0.4, "hello", 4, "book a table", 4)
            async with open_session(Switching(language="en"), caller, graph) as session:
                events = [event async for event in session.events()]
        assert [event for event in events if event.type == "error"] == []
        return server, events

    return call


@pytest.mark.parametrize(
    ("name", "settings", "key"),
    [
        ("nova", {}, "language"),
        ("flux", {"model": "flux-general-multi"}, "language_hint"),
        ("assemblyai", {"model": "u3-rt-pro"}, "language_codes"),
        ("ink-whisper", {}, "language"),
    ],
)
async def test_a_hosted_stt_reconnects_and_loses_no_word(
    autojump_clock, hosted, name, settings, key
):
    server, events = await hosted(name, {"tts": "scripted"}, **settings)
    words = [(text.lower().strip("."), language) for text, language in heard(events)]
    assert words == [("hello", "en"), ("book a table", "pt")]
    assert [peer.query[key].strip('["]') for peer in server.peers] == ["en", "pt"]


@pytest.mark.parametrize("name", ["sonic", "elevenlabs"])
async def test_a_hosted_tts_changes_its_voice(autojump_clock, hosted, name):
    stt = {"use": "scripted", "says": ["hello"]}
    server, events = await hosted(name, {"stt": stt}, voice="voice-en", voices={"pt": "voice-pt"})
    if name == "sonic":
        voices = [each["voice"]["id"] for each in server.received if "voice" in each]
    else:
        voices = [peer.target.split("/")[3] for peer in server.peers]
    assert list(dict.fromkeys(voices)) == ["voice-en", "voice-pt"]
    assert len([each for each in events if each.type == "playback_started"]) == 2


def record_caller(path, *parts):
    """Each text is spoken, and each number is that many seconds of silence."""
    from trio_agent.providers.local._models.piper import Voice
    from trio_agent.providers.local._store.store import Store

    voice = Voice(Store().get("en_US-john-medium"))
    sounds = [
        voice.synthesize(part, variation=0).samples
        if isinstance(part, str)
        else np.zeros(round(part * voice.sample_rate))
        for part in parts
    ]
    soundfile.write(path, np.concatenate(sounds), voice.sample_rate)
    return Recording(path)


def local_call(agent, transport, folder, **stages):
    async def main():
        graph = Graph(
            stt=WhisperSTT(interims=False), llm=None, turn_model=None, overlap=None, **stages
        )
        async with open_session(agent, transport, graph, record=folder) as session:
            return [event async for event in session.events()]

    return trio.run(main, clock=SkippingClock())


def pitch(samples, rate):
    """The median of the autocorrelation's peaks, over the loud frames."""
    size, shortest = rate // 25, rate // 400
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    loud = frames[frames.std(axis=1) > frames.std(axis=1).max() / 2]
    lags = [np.correlate(f, f, "full")[size - 1 + shortest :].argmax() + shortest for f in loud]
    return rate / np.median(lags)


@pytest.mark.models
def test_the_local_stack_switches(tmp_path):
    """Only English voices are at hand, so a lower one stands in for the second language."""
    caller = record_caller(tmp_path / "caller.wav", 0.5, "Good morning.", 12, "Obrigado.", 1)
    tts = PiperTTS(voices={"pt": "en_US-john-medium"}, variation=0)
    events = local_call(Switching(language="en"), caller, tmp_path, tts=tts)
    assert [language for _, language in heard(events)] == ["en", "pt"]
    audio, rate = soundfile.read(tmp_path / "call.wav")
    starts = [round(each.t * rate) for each in events if each.type == "playback_started"]
    first, second = (pitch(audio[start : start + rate, 1], rate) for start in starts)
    assert first > 1.3 * second


@pytest.mark.models
def test_the_tasks_read_what_whisper_writes(tmp_path):
    said = ["It's the twenty first of March, nineteen eighty five.", "Yes, that's right."]
    said += ["Five five five, zero one two three.", "Yes, that is correct."]
    caller = record_caller(tmp_path / "caller.wav", *[p for text in said for p in (15, text)], 3)
    patient = {"silence_timeout": 60}
    agent = Asker(
        AskDate("Born?", when="past", **patient), AskDigits("Number?", length=7, **patient)
    )
    events = local_call(agent, caller, tmp_path, tts="scripted")
    assert list(map(str, agent.outcomes)) == ["1985-03-21", "5550123"], heard(events)
