"""The example of another package's provider: found by its entry point, and conforming."""

import tomllib
from pathlib import Path

import pytest
from vendor_listeners import Listener
from vendor_servers import KEY, Ear, rule, serving, speech

from trio_agent import ConfigError, Graph
from trio_agent.testing.conformance import check_stt

EXAMPLE = Path(__file__).parents[2] / "examples" / "provider_package"


class Soniox(Listener):
    path = "/transcribe-websocket"

    def begin(self):
        self.ear, self.shown = None, 0

    def step(self):
        if self.has_new_words():
            self.tell(self.ear.words, final=False)
        elif self.ear.words and self.ear.quiet >= 0.5:
            self.tell(self.ear.take(), "<end>")

    def tell(self, words, *marks, final=True, **more):
        tokens = [
            {"text": f" {w.text}", "start_ms": w.start * 1000, "end_ms": w.end * 1000}
            for w in words
        ]
        tokens += [{"text": mark} for mark in marks]
        self.send(tokens=[token | {"is_final": final} for token in tokens], **more)

    def command(self, message):
        if self.ear is None:
            rule(message["model"] and message["sample_rate"] == 16000, "the settings come first")
            self.ear = Ear()
        elif message != {"type": "keepalive"}:
            self.ear.flush()
            self.tell(self.ear.take(), *["<fin>"] * bool(message), finished=not message)
            return None if message else "close"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The metadata that an installer would write, with one broken entry point more."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    ((group, entries),) = project["entry-points"].items()
    lines = [f"{name} = {target}" for name, target in (entries | {"broken": "gone:STT"}).items()]
    (info := tmp_path / "trio_agent_soniox-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)


async def test_it_is_found_by_name_and_conforms(clock, installed, monkeypatch):
    monkeypatch.setenv("SONIOX_API_KEY", KEY)
    async with serving(Soniox) as server:
        (stt,) = Graph(stt={"use": "soniox/stt-rt-v7", "base_url": server.url}).providers["stt"]
        await check_stt(stt, speech=speech("book a table"), says="book a table")
    assert stt.label == "soniox/stt-rt-v7"
    assert len((EXAMPLE / "trio_agent_soniox.py").read_text().splitlines()) < 80


@pytest.mark.parametrize(
    ("stages", "complaint"),
    [
        ({"stt": "sonix"}, "Did you mean 'soniox'"),
        ({"tts": "soniox"}, "offers only stt"),
        ({"stt": "broken"}, "'broken' .gone:STT. cannot be loaded: ModuleNotFoundError"),
    ],
)
def test_mistakes_are_named(installed, stages, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Graph(**stages)
