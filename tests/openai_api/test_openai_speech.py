import json

import numpy as np
import pytest
from openai_driving import frames, only, opened, samples_of, synthesize, transcribe
from openai_http_server import DROP, HANG, hum, open_http_server, stream
from openai_realtime_server import open_realtime_server
from tone_speech import COUGH, quiet, utter

from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.audio import AudioFrame, Flush, SpeechEnded, SpeechStarted
from trio_agent.actors.messages.transcripts import Word
from trio_agent.providers.openai import OpenAISTT, OpenAITTS

HEAR, SPEAK = "audio/transcriptions", "audio/speech"


def sound(text, start):
    """The frames around a sound, with the VAD's events."""
    end = start + len(utter(text)) / 16000
    audio = frames(quiet(0.5), utter(text), quiet(0.5), start=start - 0.5)
    return [*audio[:6], SpeechStarted(start), *audio[6:], SpeechEnded(start, end)]


def finals(transcripts):
    return [each for each in transcripts if each.is_final]


async def test_each_sound_is_announced_and_gets_one_final():
    audio = [*sound("one two", 1), *sound(COUGH, 5), *sound("three", 9)]
    async with open_http_server() as server, opened(OpenAISTT(base_url=server.url)) as stt:
        heard = await transcribe(stt, audio)
    assert [(each.text, each.is_final, each.start) for each in heard] == [
        *(("", False, 1), ("one two", True, 1), ("", False, 5), ("", True, 5)),
        *(("", False, 9), ("three", True, 9)),
    ]
    assert not heard[-1].more and server.connections == 1


async def test_a_flush_gives_the_words_so_far_and_the_rest_is_not_doubled():
    audio = frames(utter("one two three four"), quiet(0.3))
    items = [SpeechStarted(0.0), *audio[:4], Flush(), *audio[4:], SpeechEnded(0.0, 0.8)]
    async with open_http_server() as server, opened(OpenAISTT(base_url=server.url)) as stt:
        assert [each.text for each in finals(await transcribe(stt, items))] == [
            "one two",
            "three four",
        ]


async def test_only_whisper_claims_times_and_they_are_on_the_sessions_clock():
    assert not any(OpenAISTT(model=model).timed for model in (None, "gpt-4o-transcribe", "other"))
    async with open_http_server() as server:
        async with opened(OpenAISTT(base_url=server.url, model="whisper-1")) as stt:
            (final,) = finals(await transcribe(stt, sound("one two", 60)))
        assert stt.timed
    assert [word.text for word in final.words] == ["one", "two"]
    times = [time for word in final.words for time in (word.start, word.end)]
    assert times == pytest.approx([60, 60.2, 60.2, 60.4], abs=0.021)


@pytest.mark.parametrize(
    ("model", "field"), [("gpt-transcribe", "languages[]"), ("whisper-1", "language")]
)
async def test_the_language_goes_in_the_models_own_field(model, field):
    async with open_http_server() as server:
        provider = OpenAISTT(base_url=server.url, model=model, language="de", prompt="Oslo")
        async with opened(provider) as stt:
            heard = [(await transcribe(stt, sound("one", 1), tag))[-1] for tag in (None, "pt-BR")]
            await transcribe(stt, sound("one", 1), "auto")
    assert [form.get(field) for form in server.requests[HEAR]] == [["de"], ["pt"], None]
    assert [each.language for each in heard] == ["de", "pt-BR"]
    assert server.requests[HEAR][0]["prompt"] == ["Oslo"]


async def test_words_that_whisper_invented_are_dropped():
    result = {"text": "Thanks!", "segments": [{"no_speech_prob": 0.9, "avg_logprob": -1.4}]}
    async with open_http_server() as server, opened(OpenAISTT(base_url=server.url)) as stt:
        server.script[HEAR] = [stream(json.dumps(result).encode(), kind="application/json")]
        assert [each.text for each in finals(await transcribe(stt, sound(COUGH, 1)))] == [""]


@pytest.mark.parametrize(
    ("pieces", "said"),
    [([HANG], "no transcript came"), ([b"{", DROP], "lost the"), ([b"[]"], "could not be read")],
)
async def test_a_broken_transcription_is_a_passing_fault(pieces, said):
    async with open_http_server() as server:
        server.script[HEAR] = [stream(*pieces, kind="application/json")]
        provider = OpenAISTT(base_url=server.url, liveness=0.5 if HANG in pieces else 30)
        async with opened(provider) as stt:
            with pytest.raises(ProviderError, match=said) as caught:
                await transcribe(stt, sound("one", 1))
    assert caught.value.retryable


async def test_speech_survives_being_split_inside_a_sample():
    async with open_http_server() as server, opened(OpenAITTS(base_url=server.url)) as tts:
        chunks = await synthesize(tts, "One two.", "Three.")
    assert np.array_equal(samples_of(chunks), np.concatenate([hum("One two."), hum("Three.")]))
    assert only(Word, chunks)[-1].start == pytest.approx(0.5)


async def test_voice_settings_and_a_sentence_over_the_limit():
    settings = {"voice": "voice_7", "speed": 1.2, "instructions": "Be calm.", "sample_rate": 22050}
    async with open_http_server() as server:
        async with opened(OpenAITTS(base_url=server.url, **settings)) as tts:
            chunks = await synthesize(tts, " ".join(["x" * 999] * 5), language="de")
        first, second = server.requests[SPEAK]
    assert (first["voice"], first["speed"]) == ({"id": "voice_7"}, 1.2)
    assert first["instructions"] == "Be calm. The text's language tag is de."
    assert [len(each["input"].split()) for each in (first, second)] == [4, 1]
    assert {frame.sample_rate for frame in only(AudioFrame, chunks)} == {22050}


@pytest.mark.parametrize(
    ("response", "said", "retryable"),
    [
        (stream(b"RIFF....WAVE", kind="audio/wav"), "raw PCM was asked for", False),
        (stream(b"\xff\xfb\x90\x00", kind="audio/mpeg"), "audio/mpeg", False),
        (stream(kind="audio/pcm"), "no audio", True),
        (stream(b"\0\0", DROP, kind="audio/pcm"), "lost the connection", True),
    ],
)
async def test_what_is_not_whole_pcm_is_a_fault(response, said, retryable):
    async with open_http_server() as server, opened(OpenAITTS(base_url=server.url)) as tts:
        server.script[SPEAK] = [response]
        with pytest.raises(ProviderError, match=said) as caught:
            await synthesize(tts, "Hi.")
    assert caught.value.retryable == retryable


async def test_a_realtime_model_serves_as_a_voice():
    model = OpenAITTS().model
    async with open_realtime_server() as server:
        async with opened(OpenAITTS(base_url=server.url, model=model, voice="cedar")) as tts:
            assert np.array_equal(samples_of(await synthesize(tts, "One two.")), hum("One two."))
        assert server.session.settings["audio"]["output"]["voice"] == "cedar"
        assert (server.read_aloud, server.session.items) == (["One two."], [])
