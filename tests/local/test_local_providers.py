import math
import subprocess
import sys

import numpy as np
import pytest
import trio

from trio_agent.actors.audio.voice_tracker import VoiceTracker
from trio_agent.actors.core.channels import CallbackChannel, drain
from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.errors import ConfigError, ProviderError
from trio_agent.actors.messages.audio import AudioFrame, Flush, SpeechEnded, SpeechStarted
from trio_agent.actors.messages.chat import ChatMessage, LLMRequest, ToolSchema
from trio_agent.actors.messages.transcripts import TurnQuestion, Word
from trio_agent.providers.local import LocalSTT, PiperTTS, SileroVAD, SmartTurn, SmolLLM, WhisperSTT
from trio_agent.providers.local._base import Cores
from trio_agent.providers.local._store.store import Store
from trio_agent.providers.local._vad_batcher import Batcher

models = pytest.mark.models
QUESTION = "What is the weather like today?"


@pytest.fixture
async def runtime():
    async with open_runtime() as runtime:
        yield runtime


@pytest.fixture
async def stt(runtime):
    return await ready(WhisperSTT(interims=False), runtime)


async def ready(provider, runtime):
    await provider.prepare(runtime)
    return provider


def frames(samples, start=0.0):
    return [
        AudioFrame.from_floats(samples[at : at + 640], 16000, start + at / 16000)
        for at in range(0, len(samples), 640)
    ]


def channel(items):
    sender, receiver = trio.open_memory_channel(math.inf)
    with sender:
        for item in items:
            sender.send_nowait(item)
    return receiver


async def collect(method, source, *rest):
    sender, receiver = trio.open_memory_channel(math.inf)
    await method(source, sender, *rest)
    return drain(receiver)


def utterance(samples, start):
    """The frames of a sound and of a second of silence, with a perfect VAD's events."""
    tracker, items = VoiceTracker(), []
    for frame in frames(np.pad(samples, (0, 16000)), start):
        voiced = frame.start < start + len(samples) / 16000
        items += [*tracker.push(voiced, frame.start, frame.end), frame]
    return items


def spy(monkeypatch, target, name):
    calls, real = [], getattr(target, name)
    monkeypatch.setattr(target, name, lambda *args: calls.append(args) or real(*args))
    return calls


def ask(text, **settings):
    return LLMRequest((ChatMessage("user", text),), **settings)


def test_making_providers_imports_nothing_heavy():
    script = (
        "import sys, trio_agent.providers.local as local;"
        "[getattr(local, name)() for name in local.__all__];"
        "heavy = {'onnx', 'onnxruntime', 'piper', 'tokenizers', 'huggingface_hub'};"
        "assert not heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("provider", "settings", "message"),
    [
        (WhisperSTT, {"model": "wisper-base"}, "Did you mean 'whisper-base'"),
        (WhisperSTT, {"language": 3}, "language"),
        (SileroVAD, {"threshold": "high"}, "threshold"),
        (SmolLLM, {"max_tokens": 0}, "max_tokens"),
        (PiperTTS, {"voices": {"de": "nobody"}}, "nobody"),
        (SmartTurn, {"threads": 1.5}, "threads"),
    ],
)
def test_a_bad_setting_is_named(provider, settings, message):
    with pytest.raises(ConfigError, match=message):
        provider(**settings)


async def test_a_file_that_is_no_model_is_named(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("TRIO_AGENT_MODELS", str(tmp_path / "models"))
    (tmp_path / "mine.onnx").write_text("no model")
    with pytest.raises(ConfigError, match=r"cannot load .*mine\.onnx"):
        await SileroVAD(model=tmp_path / "mine.onnx").prepare(runtime)


@pytest.mark.parametrize(("busy", "waited"), [(0.1, 0.1), (60, 0.3)])
async def test_generating_gives_way_but_never_starves(autojump_clock, nursery, busy, waited):
    cores = Cores()

    async def listen(task_status):
        with cores.urgent():
            task_status.started()
            await trio.sleep(busy)

    await nursery.start(listen)
    await cores.give_way()
    assert trio.current_time() == pytest.approx(waited)


@models
async def test_the_vad_finds_speech_on_the_sessions_clock(runtime, speak):
    speech, vad = speak(QUESTION), await ready(SileroVAD(), runtime)
    events = await collect(vad.detect, channel(frames(np.pad(speech, 16000), start=50)))
    assert [type(events[0]), type(events[-1])] == [SpeechStarted, SpeechEnded]
    assert events[-1].start == pytest.approx(51, abs=0.2)
    assert events[-1].end == pytest.approx(51 + len(speech) / 16000, abs=0.3)


@models
async def test_a_flush_ends_speech_and_silence_costs_nothing(runtime, speak, monkeypatch):
    vad = await ready(SileroVAD(), runtime)
    items = [*frames(speak(QUESTION)[:16000]), Flush(), *frames(np.zeros(16000), 1)]
    events = await collect(vad.detect, channel(items))
    assert 0.9 < events[-1].end <= 1
    batches = spy(monkeypatch, Batcher, "_run")
    assert await collect(vad.detect, channel(frames(np.zeros(160000)))) == []
    assert batches == []


@models
@pytest.mark.parametrize("calls", [6, 12, 36])
async def test_calls_share_batches_and_get_their_own_answers(calls, runtime, speak, monkeypatch):
    speech = speak(QUESTION)
    clips = [frames(np.pad(speech, (700 * n, 8000))) for n in range(calls)]
    vad, together = await ready(SileroVAD(), runtime), {}
    alone = {n: await collect(vad.detect, channel(clip)) for n, clip in enumerate(clips)}
    batches = spy(monkeypatch, Batcher, "_run")

    async def call(n):
        async with SileroVAD().open(CallContext(runtime, str(n), [])) as own:
            together[n] = await collect(own.detect, channel(clips[n]))

    async with trio.open_nursery() as nursery:
        for n in alone:
            nursery.start_soon(call, n)
    assert together == alone and all(alone.values())
    assert max(len(batch) for _, batch, _ in batches) > 1


@models
async def test_the_vad_finds_the_same_whether_it_keeps_up_or_catches_up(runtime, speak):
    vad, words = await ready(SileroVAD(), runtime), [speak(each) for each in ("Stop.", QUESTION)]
    clip = frames(np.concatenate([np.pad(words[n % 2], (1900 * n, 0)) for n in range(1, 8)]))
    sender, receiver = trio.open_memory_channel(0)

    async def feed():
        with sender:
            for frame in clip:
                await sender.send(frame)
                while not sender.statistics().tasks_waiting_receive:
                    await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(feed)
        frame_by_frame = await collect(vad.detect, receiver)
    assert len(frame_by_frame) > 10
    assert frame_by_frame == await collect(vad.detect, channel(clip))


@models
async def test_in_a_batch_a_broken_or_cancelled_stream_stays_alone(runtime, speak):
    vad, clip, found = await ready(SileroVAD(), runtime), frames(speak(QUESTION)), []
    sender, receiver = trio.open_memory_channel(10)
    sender.send_nowait(clip[0])

    async def healthy():
        found.append(await collect(vad.detect, channel(clip)))

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(healthy)
        with pytest.raises(AttributeError):
            await vad.detect(channel([clip[0], AudioFrame("no samples", 16000)]), None)
        with trio.move_on_after(0.03):
            await vad.detect(receiver, None)
        sender.send_nowait(clip[1])
    assert found == [await collect(vad.detect, channel(clip))] * 10
    assert receiver.receive_nowait() is clip[1]


@models
def test_silero_as_matrix_products_scores_as_the_original_does(speak):
    from trio_agent.providers.local._models.onnx import Network
    from trio_agent.providers.local._store.store import Store

    speech = np.pad(speak(QUESTION), 8000)
    voices = np.stack([speech, speech / 4, speech[::-1]])

    def scores(name):
        network, state = Network(Store().get("silero") / name), np.zeros((2, 3, 128), np.float32)
        for start in range(0, len(speech) - 576, 512):
            inputs = {"input": voices[:, start : start + 576], "sr": np.array(16000)}
            score, state = network.run({**inputs, "state": state})
            yield score

    ours, original = (np.array(list(scores(name))) for name in ("model.onnx", "original.onnx"))
    assert original.min() < 0.05 and original.max() > 0.95
    assert np.abs(ours - original).max() < 1e-4


@models
async def test_an_utterance_is_transcribed_once_with_its_times(stt, speak, monkeypatch):
    speech, runs = speak(QUESTION), spy(monkeypatch, stt._model(), "transcribe")
    notice, draft, final = await collect(stt.transcribe, channel(utterance(speech, 20)), "en-GB")
    assert (notice.text, notice.is_final, draft.is_final) == ("", False, False)
    assert draft.text == final.text == QUESTION
    assert (final.start, final.end) == pytest.approx((20, 20 + len(speech) / 16000), abs=0.05)
    assert (final.is_final, final.more, final.language) == (True, False, "en")
    assert len(runs) == 1


@models
async def test_noise_gets_an_empty_final_in_its_turn(stt, speak):
    hiss = np.random.default_rng(0).normal(0, 0.1, 8000)
    items = utterance(hiss, 0) + utterance(speak(QUESTION), 3)
    results = await collect(stt.transcribe, channel(items), "auto")
    assert [(r.text, r.more) for r in results if r.is_final] == [("", True), (QUESTION, False)]


@models
async def test_words_come_while_the_user_still_speaks(runtime, speak, nursery):
    stt = await ready(WhisperSTT(), runtime)
    audio, inbox = trio.open_memory_channel(math.inf)
    outbox, results = trio.open_memory_channel(math.inf)
    for item in [*frames(speak(QUESTION)[:20000]), SpeechStarted(0.0)]:
        audio.send_nowait(item)
    nursery.start_soon(stt.transcribe, inbox, outbox, None)
    with trio.fail_after(60):
        await results.receive()
        glance = await results.receive()
    assert "weather" in glance.text
    assert not (glance.is_final or glance.eager)


@models
async def test_an_unknown_language_is_refused(runtime, stt):
    with pytest.raises(ConfigError, match="'xx'"):
        await WhisperSTT(language="xx").prepare(runtime)
    with pytest.raises(ProviderError, match="'xx'"):
        await collect(stt.transcribe, channel([]), "xx")


@models
async def test_the_llm_answers_within_its_bound_and_warns_once_about_tools(runtime, caplog):
    llm = await ready(SmolLLM(model="135m", max_tokens=10, temperature=0), runtime)
    tools = (ToolSchema("book_table", "", {}),)
    *text, _ = await collect(llm.generate, ask("What is the capital of France?", tools=tools))
    *_, usage = await collect(llm.generate, ask("Tell me a very long story.", tools=tools))
    assert "Paris" in "".join(text)
    assert 0 < usage.completion_tokens <= 10 < usage.prompt_tokens
    assert caplog.text.count("book_table") == 1


@models
async def test_cancelled_replies_stop_and_spoil_nothing(runtime, monkeypatch):
    llm = await ready(SmolLLM(model="135m", temperature=0), runtime)
    request = ask("Think hard. " * 30 + "What is the capital of France?")
    steps = spy(monkeypatch, llm._model()._network, "run_bound")
    with trio.CancelScope() as scope:

        async def cancel(_chunk):
            scope.cancel()

        await llm.generate(request, CallbackChannel(cancel))
    assert len(steps) == 1
    for delay in (0.002, 0.01, 0.02):
        with trio.move_on_after(delay):
            await collect(llm.generate, request)
    await llm.prefill(request)
    *text, _ = await collect(llm.generate, request)
    assert text[0]
    assert "Paris" in "".join(text)


@models
async def test_the_tts_times_words_across_sentences_and_picks_a_voice_by_language(runtime):
    tts = await ready(PiperTTS(voices={"fr": "en_US-john-medium"}, variation=0), runtime)

    async def say(language):
        chunks = await collect(tts.synthesize, channel(["Hello there.", "Good day."]), language)
        audio = [chunk for chunk in chunks if isinstance(chunk, AudioFrame)]
        return audio, [chunk for chunk in chunks if isinstance(chunk, Word)]

    audio, words = await say(None)
    assert [word.text for word in words] == ["Hello", "there.", "Good", "day."]
    ends = np.cumsum([frame.duration for frame in audio])
    assert any(words[1].end <= end <= words[2].start for end in ends)
    assert (await say("de"))[1] == words
    assert (await say("fr-CA"))[1] != words


@models
async def test_smart_turn_tells_a_whole_question_from_a_broken_one(runtime, speak):
    model, speech = await ready(SmartTurn(), runtime), speak("Can I book a table for tonight?")

    async def judge(samples):
        audio = AudioFrame.from_floats(np.pad(samples, (0, 3200)), 16000)
        return (await model.predict(TurnQuestion(audio, "", 0, audio.duration))).probability

    broken = [await judge(speech[: len(speech) * tenths // 10]) for tenths in range(2, 7)]
    assert await judge(speech) > max(0.5, min(broken) + 0.2)


@models
def test_exiting_just_after_cancelled_work_is_clean():
    script = """
import trio
from trio_agent import open_runtime
from trio_agent.providers.local import PiperTTS

async def main():
    async with open_runtime() as runtime:
        tts = PiperTTS()
        await tts.prepare(runtime)
        with trio.move_on_after(0.1):
            await tts.speak("hello there my friend " * 15, trio.open_memory_channel(0)[0], None)

trio.run(main)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


async def heard(stt, speech, language=None):
    return (await collect(stt.transcribe, channel(utterance(speech, 0)), language))[-1]


@models
async def test_by_default_whisper_is_loaded_only_for_another_language(runtime, speak, monkeypatch):
    stt = LocalSTT(interims=False, threads=1)
    loads = spy(monkeypatch, stt, "_load")
    await stt.prepare(runtime)
    final = await heard(stt, speak(QUESTION), "en-GB")
    assert (final.text, final.words, final.start) == (QUESTION, (), 0)
    assert [folder.name for (folder,) in loads] == ["moonshine-base"]
    assert (await heard(stt, speak(QUESTION), "auto")).language == "en"
    assert [folder.name for (folder,) in loads] == ["moonshine-base", "whisper-tiny"]


@models
async def test_a_named_model_refuses_a_language_that_it_lacks(runtime):
    with pytest.raises(ConfigError, match="moonshine-base has no language 'de'"):
        await LocalSTT(model="moonshine-base", language="de").prepare(runtime)


@models
async def test_offline_a_cache_with_only_whisper_still_serves(
    runtime, speak, tmp_path, monkeypatch, caplog
):
    def offline(*args, **kwargs):
        raise ConnectionError("no network")

    (tmp_path / "whisper-tiny").symlink_to(Store().get("whisper-tiny"))
    monkeypatch.setenv("TRIO_AGENT_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    stt = await ready(LocalSTT(interims=False, threads=1), runtime)
    assert (await heard(stt, speak(QUESTION))).text == QUESTION
    assert "Going on with whisper-tiny" in caplog.text
