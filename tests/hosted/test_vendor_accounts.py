"""Where each name leads, who is sent a key, and which models are ending."""

import re
from datetime import date
from pathlib import Path

import pytest

from trio_agent import ConfigError
from trio_agent.actors.errors import ContextOverflowError
from trio_agent.actors.messages.chat import LLMRequest
from trio_agent.providers.compatible import VENDORS
from trio_agent.providers.hosted import Account, Service
from trio_agent.providers.hosted.catalog import DEFAULTS, END_DATES, end_notice
from trio_agent.providers.openai._inventions import is_invented
from trio_agent.providers.registry import _CLASSES, build_stage

AZURE = "https://mine.openai.azure.com"


def make(stage, use, **settings):
    return build_stage(stage, {"use": use, **settings})[0]


def test_no_default_has_an_end_date():
    defaults = {name.rpartition("/")[2] for each in DEFAULTS.values() for name in each.values()}
    assert not defaults & {name for _, name in END_DATES}


def test_a_notice_begins_three_months_ahead():
    days = date(2026, 10, 1), date(2026, 12, 1), date(2027, 1, 14)
    early, soon, late = (end_notice("openai", "gpt-4.1-mini-2025-04-14", day) for day in days)
    assert early is None and "ends on 2027-01-14" in soon
    assert late.endswith(f"ended on 2027-01-14; use another, such as {DEFAULTS['openai']['llm']}")


@pytest.mark.parametrize(
    ("stage", "use", "settings", "warns"),
    [
        ("llm", "openai/gpt-5-mini", {}, True),
        ("llm", "livekit/openai/gpt-5-mini", {}, True),
        ("llm", "azure/gpt-5-mini", {"base_url": AZURE}, False),
        ("realtime", "openai/gpt-4o-realtime-preview", {}, True),
        ("tts", "openai/tts-1", {"base_url": "http://127.0.0.1:1"}, False),
        ("llm", "openai", {}, False),
    ],
)
def test_naming_an_ended_model_warns(caplog, stage, use, settings, warns):
    make(stage, use, **settings)
    assert ("ended on" in caplog.text) == warns


@pytest.mark.parametrize(
    ("stage", "use", "regional"),
    [
        ("stt", "deepgram", "api.eu.deepgram.com"),
        ("stt", "assemblyai", "streaming.eu.assemblyai.com"),
        ("tts", "elevenlabs", "api.eu.residency.elevenlabs.io"),
        ("tts", "cartesia", "api.cartesia.ai"),
        ("llm", "openai", "eu.api.openai.com"),
        ("llm", "anthropic", "api.anthropic.com"),
        ("llm", "google", "generativelanguage.googleapis.com"),
        ("llm", "livekit", "agent-gateway.livekit.cloud"),
        ("llm", "groq/llama", "api.groq.com"),
    ],
)
def test_a_key_leaves_this_machine_only_for_its_vendor_unless_asked(
    monkeypatch, stage, use, regional
):
    monkeypatch.setenv(variable := f"{use.partition('/')[0].upper()}_API_KEY", "k1")

    def key(host, **settings):
        return make(stage, use, base_url=f"https://{host}", **settings).account.key

    assert [key(regional), key("own.invalid"), key(f"{regional}.own.invalid")] == ["k1", "", ""]
    assert key("own.invalid", api_key_env=variable) == "k1"
    assert key("127.0.0.1:1") == ("" if use == "openai" else "k1")


@pytest.mark.parametrize("host", ["https://eu.api.openai.com/v1", f"{AZURE}/openai/v1"])
def test_regional_hosts_and_azure_are_openais_own(host):
    payload = make("llm", "openai/mine", base_url=host, max_tokens=9).payload(LLMRequest(()))
    assert payload["max_completion_tokens"] == 9 and "max_tokens" not in payload
    assert make("tts", "openai", base_url=host).model == DEFAULTS["openai"]["tts"]


@pytest.mark.parametrize("tail", ["", "/", "/openai", "/openai/v1/"])
def test_azure_in_its_current_and_its_dated_form(monkeypatch, tail):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", AZURE + tail)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k1")
    current = make("llm", "azure/mine").account
    dated = make("llm", "azure/mine", api_version="2025-04-01").account
    assert current.endpoint("chat/completions") == f"{AZURE}/openai/v1/chat/completions"
    assert current.headers() == {"api-key": "k1", "Authorization": "Bearer k1"}
    path = "/openai/deployments/mine/chat/completions?api-version=2025-04-01"
    assert (dated.endpoint("chat/completions"), dated.headers()) == (
        AZURE + path,
        {"api-key": "k1"},
    )
    with pytest.raises(ConfigError, match="leave api_version out"):
        make("realtime", "azure/mine", api_version="2025-04-01")


@pytest.mark.parametrize("name", VENDORS)
def test_a_compatible_vendor_is_one_line(name):
    llm = make("llm", f"{name}/lab/model:free")
    assert (llm.model, llm.label) == ("lab/model:free", f"{name}/lab/model:free")
    with pytest.raises(ConfigError, match=f"set {name.upper()}_API_KEY"):
        llm.account.check()
    assert llm.account.status_error(400, '{"error": {"code": "tool_use_failed"}}').retryable


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"speed": 2}, "from 0.25 to 1.5"), ({"voice": "nova"}, "no voice 'nova'. Choose from")],
)
def test_openais_default_voice_model_takes_less_than_the_old_one(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make("tts", "openai", **settings)
    assert make("tts", "openai", base_url="http://127.0.0.1:1", **settings).model


@pytest.mark.parametrize(
    ("status", "body", "limit"),
    [
        (400, '{"error": {"message": "Too long.", "code": "context_length_exceeded"}}', None),
        (400, '{"error": {"type": "exceed_context_size_error", "n_ctx":1024}}', 1024),
        (400, "This model's maximum prompt length is 131072 but the request has more", 131072),
        (
            400,
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            32768,
        ),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 8193", 8193),
        (
            400,
            '[{"error": {"message": "exceeds the maximum number of tokens allowed (4096)"}}]',
            4096,
        ),
    ],
)
def test_each_way_to_say_that_a_prompt_is_too_long(status, body, limit):
    account = Account(Service("Acme", "https://acme.invalid", "ACME_TEST_KEY"))
    error = account.status_error(status, body)
    assert isinstance(error, ContextOverflowError) and error.limit == limit
    assert account.status_error(429, body).retryable


@pytest.mark.parametrize(
    ("text", "seconds", "invented"),
    [
        ("A call to a vet about cats, dogs and vaccines.", 4, True),
        ("a call to a vet about cats, dogs", 4, True),
        ("Tagliatelle, Montepulciano.", 2, True),
        ("Thank you for watching!", 2, True),
        ("Untertitel der Amara.org-Community", 3, True),
        ("[door slams]", 1, True),
        ("I would like to book a table for two.", 0.3, True),
        ("I would like to book a table for two.", 1.5, False),
        ("Dogs and vaccines.", 1, False),
        ("Montepulciano.", 0.8, False),
        ("Thank you.", 0.4, False),
        ("Yes.", 0.1, False),
    ],
)
def test_what_a_hosted_whisper_makes_up(text, seconds, invented):
    hints = ["A call to a vet about cats, dogs and vaccines.", "tagliatelle Montepulciano"]
    assert is_invented({"text": text}, seconds, hints) == invented


def test_the_manuals_table_has_every_provider_and_default():
    manual = (Path(__file__).parents[2] / "docs" / "providers.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \| .*? \| ([a-z_, ]+) \|", manual, re.MULTILINE)
    listed = {
        (name, stage)
        for names, stages in rows
        for name in re.findall(r"`(\w+)", names)
        for stage in stages.split(", ")
    }
    assert {(name, stage) for stage, names in _CLASSES.items() for name in names} <= listed
    for vendor, roles in DEFAULTS.items():
        assert all(
            f"`{vendor}/{name}`" in manual for role, name in roles.items() if role != "voice"
        )
