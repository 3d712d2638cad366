"""Keys, addresses, settings and claims, and the arithmetic of audio streams."""

import random
import time
from email.utils import formatdate

import numpy as np
import pytest
from vendor_overlap import SECRET
from vendor_table import VENDORS, each_vendor, frames, stream, use

from trio_agent.actors.errors import ConfigError, ProviderError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.providers.assemblyai import AssemblyAISTT
from trio_agent.providers.cartesia import CartesiaSTT, CartesiaTTS
from trio_agent.providers.deepgram import DeepgramFluxSTT, DeepgramSTT
from trio_agent.providers.elevenlabs import ElevenLabsTTS
from trio_agent.providers.hosted.account import Account, Service
from trio_agent.providers.hosted.audio import PCMDecoder, StreamClock
from trio_agent.providers.remote_overlap import RemoteOverlapDetector

SERVICE = Service("Acme", "wss://acme.invalid", "ACME_TEST_KEY")


def test_a_key_is_needed_only_for_the_vendors_own_host(monkeypatch):
    for account in Account(SERVICE), Account(SERVICE, base_url="https://acme.invalid/v2"):
        with pytest.raises(ConfigError, match="set ACME_TEST_KEY"):
            account.check()
    assert Account(SERVICE, base_url="http://127.0.0.1:1").headers() == {}
    with pytest.raises(ConfigError, match="set OTHER_TEST_KEY"):
        Account(SERVICE, base_url="http://127.0.0.1:1", api_key_env="OTHER_TEST_KEY").check()
    monkeypatch.setenv("ACME_TEST_KEY", "k1\n")
    assert Account(SERVICE).headers() == {"Authorization": "Bearer k1"}


@each_vendor("stt", "tts")
async def test_prepare_names_the_missing_variable(vendor):
    provider = vendor.provider(base_url="ws://127.0.0.1:1", api_key_env="OTHER_TEST_KEY")
    with pytest.raises(ConfigError, match="set OTHER_TEST_KEY"):
        await provider.prepare(None)


@each_vendor("stt", "tts")
async def test_the_key_comes_from_the_vendors_variable(clock, monkeypatch, vendor):
    async with vendor.serve() as server:
        name = vendor.make(server).label.partition("/")[0].upper()
        monkeypatch.setenv(f"{name}_API_KEY", "the-right-key")
        async with vendor.opened(server, api_key=None) as opened:
            await use(vendor, opened)
    assert "the-right-key" not in str(server.peers[0].query)


@pytest.mark.parametrize("key", ["sk-proj-Hush", "sk_0hush", "a1hush"])
def test_a_key_that_is_given_as_a_variables_name_is_not_quoted(key):
    with pytest.raises(ConfigError, match="the variable that api_key_env names") as caught:
        Account(SERVICE, api_key_env=key).check()
    assert key not in str(caught.value)


@each_vendor("overlap")
async def test_the_overlap_secret_may_end_in_a_newline(clock, monkeypatch, vendor):
    monkeypatch.setenv("OVERLAP_API_SECRET", f"{SECRET}\n")
    async with vendor.serve() as server, vendor.opened(server, api_secret=None) as opened:
        await use(vendor, opened)
    assert len(server.attempts) == 1


def test_a_key_that_is_no_header_is_refused_unquoted():
    with pytest.raises(ConfigError, match="api_key holds a character") as caught:
        Account(SERVICE, api_key="top\r\nsecret").headers()
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1/listen"])
def test_a_base_url_may_hold_any_part_of_the_path(tail):
    account = Account(SERVICE, base_url=f"https://own.invalid/proxy{tail}")
    url = account.socket_url("/v1/listen", {"a": ["x y", "&"], "b": True, "c": None})
    assert url == "wss://own.invalid/proxy/v1/listen?a=x+y&a=%26&b=true"


@pytest.mark.parametrize(
    ("status", "retryable"), [(400, False), (401, False), (403, False), (429, True), (503, True)]
)
def test_which_statuses_are_worth_a_retry(status, retryable):
    error = Account(SERVICE, api_key="k1").status_error(status, b'{"error": {"message": "no k1"}}')
    assert error.retryable == retryable
    assert str(error).endswith("no ***")


def test_retry_after_in_each_form():
    def wait(value):
        return Account(SERVICE).status_error(429, headers={"retry-after": value}).retry_after

    assert [wait(value) for value in ("2.5", "-1", "soon", "nan")] == [2.5, 0, None, None]
    assert 500 < wait(formatdate(time.time() + 600, usegmt=True)) <= 600


@pytest.mark.parametrize(
    ("kind", "settings", "complaint"),
    [
        (DeepgramSTT, {"keyterms": ["a"]}, "Did you mean 'keyterm'"),
        (DeepgramSTT, {"keyterm": "a"}, "a list of text"),
        (DeepgramSTT, {"base_url": "localhost:80"}, "base_url must be"),
        (DeepgramSTT, {"base_url": "ws://me:pw@localhost"}, "no password"),
        (DeepgramSTT, {"model": "flux-general-en"}, "DeepgramFluxSTT"),
        (DeepgramFluxSTT, {"eot_threshold": 0.4}, "from 0.5 to 1"),
        (DeepgramFluxSTT, {"eager_eot_threshold": 0.8}, "must not be above"),
        (DeepgramFluxSTT, {"language": "fr"}, "use flux-general-multi"),
        (AssemblyAISTT, {"language": "fr"}, "use universal-streaming-multilingual"),
        (CartesiaSTT, {"language": "fr"}, "use ink-whisper"),
        (CartesiaSTT, {"min_volume": 0.1}, "ink-2 has no setting 'min_volume'"),
        (CartesiaSTT, {"turn_end_threshold": 0.5}, "turn_eager_end_threshold > turn_end"),
        (CartesiaTTS, {"sample_rate": 12345}, "one of 8000"),
        (CartesiaTTS, {"voices": {"fr": 1}}, "map languages to voice ids"),
        (CartesiaTTS, {"extra": {"a": object()}}, "cannot be sent"),
        (ElevenLabsTTS, {"speed": True}, "a number from"),
        (ElevenLabsTTS, {"model": "eleven_v3"}, "dialogue protocol"),
        (RemoteOverlapDetector, {}, "set base_url"),
    ],
)
def test_a_bad_setting_names_its_cause(kind, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        kind(**settings)


@pytest.mark.parametrize(
    ("kind", "timed", "untimed"),
    [
        (DeepgramSTT, ["nova-3", "nova-3-medical"], ["nova-30", "whisper"]),
        (DeepgramFluxSTT, ["flux-general-en"], ["flux-next"]),
        (
            AssemblyAISTT,
            ["universal-streaming-english", "universal-streaming", "universal-3-5-pro"],
            ["whisper-rt", "next"],
        ),
        (CartesiaSTT, ["ink-whisper"], ["ink-2", "ink-3"]),
    ],
)
def test_only_known_models_claim_timestamps(kind, timed, untimed):
    assert [model for model in timed + untimed if kind(model=model).timed] == timed


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("nova", {"keyterm": ["a b", "c"]}, {"keyterm": ["a b", "c"], "language": ["pt-BR"]}),
        ("nova", {"extra": {"tag": "x", "encoding": "opus"}}, {"tag": ["x"]}),
        ("flux", {"model": "flux-general-multi"}, {"language_hint": ["pt"]}),
        ("flux", {"model": "flux-general-multi", "eager": False}, {"eager_eot_threshold": None}),
        ("assemblyai", {"model": "u3-rt-pro"}, {"language_codes": ['["pt"]']}),
        ("ink-whisper", {"language": "de", "min_volume": 0.1}, {"language": ["pt"]}),
    ],
)
async def test_settings_and_the_calls_language_reach_the_service(clock, name, settings, expected):
    vendor = VENDORS[name]
    async with vendor.serve() as server, vendor.opened(server, **settings) as opened:
        heard = await stream(opened.transcribe, frames("hello", 1), "pt-BR")
    assert {key: server.peers[0].lists.get(key) for key in expected} == expected
    assert heard[-1].language == "pt-BR"


@each_vendor("flux", "assemblyai", "ink-2")
async def test_an_english_model_refuses_another_language_for_good(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with pytest.raises(ProviderError, match="only English") as caught:
            await stream(opened.transcribe, [], "fr")
    assert not caught.value.retryable


@each_vendor("sonic", "elevenlabs")
async def test_the_voice_follows_the_language(clock, vendor):
    voices, used = {"fr": "amelie", "pt-BR": "bia"}, []
    async with vendor.serve() as server, vendor.opened(server, voice="al", voices=voices) as opened:
        for language in (None, "fr-CA", "pt-br", "de"):
            await stream(opened.synthesize, ["Hello."], language)
            peer, request = server.peers[-1], server.received[-1]
            voice = request["voice"]["id"] if "voice" in request else peer.target.split("/")[3]
            used.append((voice, request.get("language") or peer.query.get("language_code")))
    assert used == [("al", None), ("amelie", "fr"), ("bia", "pt"), ("al", "de")]


@pytest.mark.parametrize("seed", range(5))
def test_pcm_survives_any_split(seed):
    chance = random.Random(seed)
    data, decoder = chance.randbytes(200), PCMDecoder(100)
    cuts = sorted(chance.choices(range(200), k=60))
    pieces = [decoder.push(data[a:b]) for a, b in zip([0, *cuts], [*cuts, 200], strict=True)]
    assert b"".join(piece.samples.tobytes() for piece in pieces if piece) == data
    assert decoder.duration == pytest.approx(1)


def test_stream_times_skip_gaps_and_added_silence():
    clock, second = StreamClock(), np.zeros(100, np.int16)
    clock.add(AudioFrame(second, 100, 10))
    clock.add(AudioFrame(second, 100, 20))
    clock.add_silence(5)
    clock.add(AudioFrame(second, 100, 21))
    stream_times = [-1, 0.5, 1, 1.5, 4, 7.5, 99]
    assert [clock.start(time) for time in stream_times] == [10, 10.5, 20, 20.5, 21, 21.5, 22]
    assert [clock.end(time) for time in stream_times] == [10, 10.5, 11, 20.5, 21, 21.5, 22]
