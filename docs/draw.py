"""Redraws the manual's diagrams from the engine's tables. A test checks that they are current."""

import re
from pathlib import Path

from trio_agent.actors.policy.conversation.floor import GATE_MOVES
from trio_agent.actors.policy.conversation.presence import AGENT_STATES

PAGE = Path(__file__).with_name("turn-taking.md")


def agent_states():
    yield "flowchart LR"
    for number, (fact, state) in enumerate(AGENT_STATES):
        following = (
            f"fact{number + 1}" if number + 1 < len(AGENT_STATES) else "listening([listening])"
        )
        yield f'    fact{number}{{"{fact}?"}} -- yes --> {state}([{state}])'
        yield f"    fact{number} -- no --> {following}"


def speech_states():
    yield "stateDiagram-v2"
    yield "    [*] --> queued"
    for (old, new), reason in GATE_MOVES.items():
        yield f"    {old or 'queued'} --> {new}: {reason or 'a trigger'}"
    yield "    open --> [*]: played out"


def redrawn(page):
    for draw in (agent_states, speech_states):
        start = f"```mermaid\n%% {draw.__name__}, drawn by docs/draw.py\n"
        page, count = re.subn(
            f"{start}.*?```", start + "\n".join(draw()) + "\n```", page, flags=re.S
        )
        assert count == 1, f"the page has no place for {draw.__name__}"
    return page


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
