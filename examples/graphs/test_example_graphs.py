"""The graph files are loaded and checked. None of them connects to anything here."""

from pathlib import Path

import pytest

from trio_agent import Graph
from trio_agent.testing import Reply, Scenario, Utterance, simulate

HERE = Path(__file__).parent
LOCAL = (["LocalSTT"], ["SmolLLM"], ["PiperTTS"])
CHAINS = {
    "transcriber": (["LocalSTT"], [], []),
    "text_chat": ([], ["SmolLLM"], []),
    "ollama": (["LocalSTT"], ["OpenAILLM"], ["PiperTTS"]),
    "hosted": (
        ["DeepgramSTT", "LocalSTT"],
        ["OpenAILLM", "SmolLLM"],
        ["CartesiaTTS", "ElevenLabsTTS", "PiperTTS"],
    ),
}


@pytest.mark.parametrize("path", sorted(HERE.glob("*.toml")), ids=lambda path: path.stem)
def test_each_graph_has_the_stages_that_it_promises(path):
    providers = Graph.load(path).providers
    chains = [[type(each).__name__ for each in providers[stage]] for stage in ("stt", "llm", "tts")]
    assert tuple(chains) == CHAINS.get(path.stem, LOCAL)


async def test_the_model_never_sees_a_redacted_number(autojump_clock):
    scenario = Scenario(
        user=[Utterance(start=1, end=2, text="Call 555-0123")], stt={"aligned": True}
    )
    result = await simulate(scenario, actors=Graph.load(HERE / "own_actor.toml").actors)
    result.check(history=["user: Call ###-####"], requests=[{"lacks": ["555"]}])


async def simulate_graph(name, scenario):
    graph = Graph.load(HERE / f"{name}.toml")
    return await simulate(scenario, watch=graph.watch, options=graph.options)


@pytest.mark.parametrize("early_voice", [False, True])
async def test_the_guardrail_cuts_a_promise_before_it_is_heard(early_voice, autojump_clock):
    scenario = Scenario(
        user=[Utterance(start=1, end=2, text="It broke.")],
        reply=[Reply(text="You will get a refund. Bye.")],
        options={"preemptive_generation.preemptive_tts": early_voice, "endpointing.min_delay": 1},
    )
    result = await simulate_graph("guardrail", scenario)
    assert result.lines == [
        "user: It broke.",
        "assistant: I can't promise that, but a colleague can look into it.",
    ]
    assert [each.data for each in result.find("custom")] == [{"sentence": "You will get a refund."}]


async def test_the_side_branch_measures_each_utterance(autojump_clock):
    user = [Utterance(start=1, end=2, text="Hi."), Utterance(start=5, end=6, text="Bye.")]
    result = await simulate_graph("loudness", Scenario(user=user, call={"audio": True}))
    levels = [each.data["dbfs"] for each in result.find("custom", name="loudness")]
    assert levels == [-15, -15]  # The simulated caller is a tone at a quarter of full scale.


async def test_the_turn_detector_waits_through_a_long_pause(autojump_clock):
    user = [
        Utterance(start=1, end=2, text="Send a truck."),
        Utterance(start=8, end=9, text="To gate four, over."),
    ]
    result = await simulate_graph("radio", Scenario(user=user, reply=[Reply(text="Roger.")]))
    assert result.lines == ["user: Send a truck. To gate four, over.", "assistant: Roger."]
