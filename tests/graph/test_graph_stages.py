import pytest

from trio_agent.actors import ports
from trio_agent.actors.core.runtime import open_runtime
from trio_agent.actors.errors import ConfigError
from trio_agent.graph import Graph
from trio_agent.providers.registry import _CLASSES, build_stage


class TurnFindingSTT(ports.STT):
    detects_turns = True

    async def transcribe(self, audio, transcripts, language): ...


class Patient(ports.TurnModel):
    async def predict(self, question): ...


class Realtime(ports.RealtimeModel):
    prepared = 0
    transcribe = generate = synthesize = truncate = None

    async def prepare(self, runtime):
        self.prepared += 1


def present(graph):
    """The overlap stage has tests of its own."""
    return {stage for stage, chain in graph.providers.items() if chain} - {"overlap"}


def test_every_stage_is_local_unless_it_is_named():
    chains = Graph().providers
    assert list(chains) == ["vad", "stt", "turn_model", "overlap", "llm", "tts"]
    classes = [
        type(chains[stage][0]).__name__ for stage in ("vad", "stt", "turn_model", "llm", "tts")
    ]
    assert classes == ["SileroVAD", "LocalSTT", "SmartTurn", "SmolLLM", "PiperTTS"]


@pytest.mark.parametrize(
    ("arguments", "stages"),
    [
        ({"llm": None, "tts": False}, "vad stt turn_model"),
        ({"stt": None}, "llm tts"),
        ({"stt": None, "vad": "energy"}, "vad llm tts"),
        ({"stt": "scripted"}, "stt llm tts"),
        ({"stt": {"use": "scripted", "says": ["hi"]}}, "vad stt turn_model llm tts"),
        ({"vad": None, "turn_model": None}, "stt llm tts"),
        ({"stt": TurnFindingSTT()}, "vad stt llm tts"),
        ({"stt": [TurnFindingSTT(), "local"]}, "vad stt turn_model llm tts"),
        (
            {"stt": TurnFindingSTT, "options": {"turn_detection": "model"}},
            "vad stt turn_model llm tts",
        ),
        ({"options": {"turn_detection": "vad"}}, "vad stt llm tts"),
        ({"realtime": Realtime()}, "vad stt llm tts"),
    ],
)
def test_defaults_that_cannot_be_used_fall_away(arguments, stages):
    assert present(Graph(**arguments)) == set(stages.split())


@pytest.mark.parametrize("removed", [{"tts": None}, {"vad": None}, {"stt": TurnFindingSTT()}])
def test_the_default_overlap_detector_needs_a_vad_a_timed_stt_and_a_tts(removed):
    assert Graph().providers["overlap"]
    assert not Graph(**removed).providers["overlap"]


def test_a_turn_model_given_as_an_option_is_used_as_it_is():
    model = Patient()
    options = {"turn_detection": model}
    for graph in (Graph(options=options), Graph(turn_model=None).with_options(options)):
        assert graph.providers["turn_model"] == (model,)
        assert graph.options == {"turn_detection": "model"}


def test_derived_graphs_share_providers_and_leave_the_first_alone():
    first = Graph(options={"turn_detection": "vad", "interruption": {"min_words": 1}})
    second = first.with_options({"turn_detection": "model"})
    assert second.options == {"turn_detection": "model", "interruption.min_words": 1}
    assert second.providers["llm"][0] is first.providers["llm"][0]
    assert present(second) - present(first) == {"turn_model"}
    assert present(second.with_providers(stt=None)) == {"llm", "tts"}
    assert first.options["turn_detection"] == "vad"


@pytest.mark.parametrize("key", ["realtime", "llm"])
async def test_a_realtime_model_serves_three_stages_and_is_prepared_once(key):
    model = Realtime()
    graph = Graph(vad=None, **{key: model})
    assert [graph.providers[stage] for stage in ("stt", "llm", "tts")] == [(model,)] * 3
    async with open_runtime() as runtime:
        await graph.prepare(runtime)
    assert model.prepared == 1
    with pytest.raises(ConfigError, match="'realtime' takes the place of 'tts'"):
        Graph(realtime=model, tts="local")


def test_a_model_name_may_hold_slashes_and_colons_and_choose_the_class():
    (llm,) = build_stage("llm", "openai/org/llama3.2:3b")
    assert llm.model == "org/llama3.2:3b"
    chain = build_stage("stt", ["deepgram/flux-general-en", {"use": "deepgram", "model": "nova-3"}])
    assert [type(each).__name__ for each in chain] == ["DeepgramFluxSTT", "DeepgramSTT"]


NAMES = [(stage, name) for stage, names in _CLASSES.items() for name in names]


@pytest.mark.parametrize(("stage", "name"), NAMES)
def test_every_name_leads_to_a_class_whose_keys_are_checked(stage, name, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1")
    with pytest.raises(ConfigError, match=f"{stage}: .*'nonsense'"):
        build_stage(stage, {"use": name, "nonsense": 1})
