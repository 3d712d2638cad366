"""The graph files are loaded and checked. None of them connects to anything here."""

from pathlib import Path

import pytest

from trio_agent import Graph
from trio_agent.testing import Scenario, Utterance, simulate

HERE = Path(__file__).parent
CHAINS = {
    "transcriber": (["WhisperSTT"], [], []),
    "text_chat": ([], ["SmolLLM"], []),
    "ollama": (["WhisperSTT"], ["OpenAILLM"], ["PiperTTS"]),
    "own_actor": (["WhisperSTT"], ["SmolLLM"], ["PiperTTS"]),
    "hosted": (
        ["DeepgramSTT", "WhisperSTT"],
        ["OpenAILLM", "SmolLLM"],
        ["CartesiaTTS", "ElevenLabsTTS", "PiperTTS"],
    ),
}


@pytest.mark.parametrize("path", sorted(HERE.glob("*.toml")), ids=lambda path: path.stem)
def test_each_graph_has_the_stages_that_it_promises(path):
    providers = Graph.load(path).providers
    chains = [[type(each).__name__ for each in providers[stage]] for stage in ("stt", "llm", "tts")]
    assert tuple(chains) == CHAINS[path.stem]


async def test_the_model_never_sees_a_redacted_number(autojump_clock):
    scenario = Scenario(
        user=[Utterance(start=1, end=2, text="Call 555-0123")], stt={"aligned": True}
    )
    result = await simulate(scenario, actors=Graph.load(HERE / "own_actor.toml").actors)
    result.check(history=["user: Call ###-####"], requests=[{"lacks": ["555"]}])
