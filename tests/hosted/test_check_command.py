"""`trio-agent check`, against the stand-ins for hosted services."""

import re
from contextlib import asynccontextmanager

import numpy as np
import pytest
from openai_http_server import HANG, open_http_server, stream
from vendor_live import Live
from vendor_llms import Claude
from vendor_servers import KEY, RATE, serving, spoken
from vendor_table import VENDORS

from trio_agent import LLM, Agent, AudioFrame, Graph, SentenceTTS
from trio_agent.cli import check, main, probes

SENTENCE = "book a table for two"


class Voice(SentenceTTS):
    """Speaks the stand-ins' language."""

    def __init__(self, says=SENTENCE):
        self.says = says

    async def speak(self, sentence, chunks, language):
        await chunks.send(AudioFrame(spoken(self.says) if self.says else np.int16([0]), RATE))


@pytest.fixture
def report(autojump_clock, monkeypatch, capsys):
    monkeypatch.setitem(probes.SENTENCES, "en", SENTENCE)

    async def run(timeout=30, **stages):
        absent = dict.fromkeys(
            ["turn_model", "overlap", *["stt", "llm", "tts"] * ("realtime" not in stages)]
        )
        graph = Graph(vad="energy", **absent | stages)
        failed, _ = await check._GraphCheck(graph, Agent(), timeout).run()
        lines = [line.split(None, 3) for line in capsys.readouterr().out.splitlines()]
        assert failed == sum(line[0] == "FAILED" for line in lines)
        return [(verdict, stage, detail) for verdict, stage, _, detail in lines if stage != "vad"]

    return run


@asynccontextmanager
async def claude(**settings):
    async with open_http_server(kind=Claude) as server:
        yield server, {"use": "anthropic", "base_url": server.url, "api_key": KEY} | settings


async def test_every_member_of_every_chain_is_tried(report):
    nova, aura = VENDORS["nova"], VENDORS["aura"]
    async with nova.serve() as ears, aura.serve() as voice, claude() as (server, llm):
        rows = await report(tts=[Voice(), aura.make(voice)], stt=nova.make(ears), llm=llm)
    assert [row[:2] for row in rows] == [("ok", stage) for stage in ("tts", "tts", "stt", "llm")]
    assert re.fullmatch(r"first audio in \d+ ms; spoke for 1.5 s; cancelled in \d+ ms", rows[1][2])
    assert f"heard {SENTENCE!r}; final" in rows[2][2] and "used its result" in rows[3][2]
    assert {"type": "Clear"} in voice.received and len(ears.attempts) == 2
    assert len(server.requests) == 3 and not server.refused


async def test_each_failure_has_its_cause_and_its_fix(report, monkeypatch):
    class Leaky(LLM):
        async def generate(self, request, chunks):
            raise RuntimeError("bad key sk-my-own-secret")

    monkeypatch.setenv("MY_API_KEY", "sk-my-own-secret")
    nova = VENDORS["nova"]
    async with nova.serve() as ears, claude() as (server, llm):
        plain, hung = stream(*server.answer("No idea.")), stream(HANG)
        call = stream(*server.answer("", ("a", "get_code_word", "")))
        server.script = [server.error(404, "No such model"), plain, plain, plain, call, plain]
        rows = await report(
            tts=[Voice(""), Voice("hello people")],
            stt=[nova.make(ears), nova.make(ears, api_key="wrong-key"), "deepgram"],
            llm=[llm, llm, llm, Leaky()],
        )
        server.script = [hung]
        rows += await report(0.3, llm=llm)
    expected = [
        "it gave no sound",
        f"it heard 'hello people' for {SENTENCE!r}. Check its language",
        "the API key was refused; check api_key",
        "set DEEPGRAM_API_KEY",
        "No such model. Check the model's name",
        "did not call the tool",
        "did not use the tool's result",
        "RuntimeError: bad key ***",
        "no answer in 0.3 s",
    ]
    failures = [detail for verdict, _, detail in rows if verdict == "FAILED"]
    assert [
        said for said, detail in zip(expected, failures, strict=True) if said not in detail
    ] == []
    assert "wrong-key" not in str(rows)


async def test_a_speech_to_speech_model_is_tried_as_all_three(report, monkeypatch):
    monkeypatch.setattr(
        "vendor_live.voiced",
        lambda word, rate: np.repeat(
            spoken(word) if word in SENTENCE.split() else spoken("hello"), 3
        )[::2].copy(),
    )
    async with serving(Live) as server:
        server.mind, server.handles = lambda said: "hello", {}
        rows = await report(realtime={"use": "google", "base_url": server.url, "api_key": KEY})
    assert [(verdict, stage) for verdict, stage, _ in rows if stage != "stt"] == [
        ("ok", "tts"),
        ("ok", "llm"),
    ]


def test_the_exit_status(tmp_path, capsys):
    graph = tmp_path / "graph.toml"
    stages = (
        'vad = "energy"\nstt = "scripted"\ntts = "scripted"\nturn_model = false\noverlap = false\n'
    )
    statuses = []
    for llm in ("scripted", "anthropic", "antropic"):
        graph.write_text(f'{stages}llm = "{llm}"')
        statuses.append(main(["check", str(graph)]))
    out, err = capsys.readouterr()
    assert statuses == [0, 1, 2] and "set ANTHROPIC_API_KEY" in out and "Did you mean" in err
