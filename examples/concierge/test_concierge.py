import pytest
from concierge import Concierge

from trio_agent.testing import Reply, Scenario, Utterance, simulate


@pytest.mark.parametrize(
    ("people", "outcome"),
    [(2, "output: Booked for 2 at 19:00."), (12, "error: Our largest table seats eight.")],
)
async def test_a_caller_interrupts_the_greeting_to_book(autojump_clock, people, outcome):
    booking = {"name": "book_table", "arguments": {"people": people, "time": "19:00"}}
    scenario = Scenario(
        user=[Utterance(start=0.8, end=3, text="A table at seven, please.")],
        reply=[Reply(on="A table*", calls=[booking]), Reply(text="Anything else?")],
    )
    result = await simulate(scenario, Concierge())
    result.check(
        history=[
            "assistant (interrupted): Hello,*",
            "user: A table at seven, please.",
            "call: book_table*",
            outcome,
            "assistant: Anything else?",
        ]
    )
