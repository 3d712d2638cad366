"""Test an agent: scripted conversations on a simulated clock, and typed ones with a real LLM."""

from ..providers.scripted import Interim, Reply, Speech, Utterance
from ._chat import Chat, Turn, open_chat
from ._expect import Expect
from ._result import ExpectationError, Result
from ._run import Simulation, open_simulation, simulate
from ._scenario import Scenario
from ._tables import Action, Tool

__all__ = [
    "Action",
    "Chat",
    "Expect",
    "ExpectationError",
    "Interim",
    "Reply",
    "Result",
    "Scenario",
    "Simulation",
    "Speech",
    "Tool",
    "Turn",
    "Utterance",
    "open_chat",
    "open_simulation",
    "simulate",
]
