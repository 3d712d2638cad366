"""`trio-agent demo`: a synthesised caller talks to the local models."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import trio

from ..demo.caller import Caller
from ..demo.clips import make_clip
from ..demo.steps import ASK_FOR_MORE, INSTRUCTIONS, STEPS, Outcome
from ..graph import Graph
from .console import Console, check_writable, tell, view_for
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help="save the call in DIR/demo/ (default: out)",
    )


def run(args: argparse.Namespace) -> int:
    folder = args.out / "demo"
    graph = Graph(llm={"temperature": 0}, agent={"instructions": INSTRUCTIONS})
    check_writable(folder)
    seen = trio.run(_hold_call, graph, folder)
    print(f"\n{checklist(seen)}\n")
    print("Open report.html to hear the call, and to see why the agent did what it did.")
    print("In call.wav the caller is on the left, and the agent on the right.")
    for path in sorted(folder.iterdir()):
        print(printable(f"  {path}"))
    if len(seen) < sum(len(step.outcomes) for step in STEPS):
        tell("trio-agent: a step of the demo did not happen. Its events.jsonl shows what did.")
        return 1
    return 0


async def _hold_call(graph: Graph, folder: Path) -> Sequence[Outcome]:
    view = view_for(sys.stdout)
    console = Console(graph, sys.stdout, lambda: view)
    async with console.open() as runtime:
        tell("Loading the local models. The first run downloads them.")
        await graph.prepare(runtime)
        clips = {step: await make_clip(step.words, runtime) for step in (*STEPS, ASK_FOR_MORE)}
        caller = Caller(STEPS, clips, view.add_remark)
        await console.hold_call(runtime, caller, folder)
    if console.was_interrupted:
        raise KeyboardInterrupt
    return caller.seen


def checklist(seen: Sequence[Outcome]) -> str:
    lines = []
    for step in STEPS:
        marks = [
            outcome.description + ("" if outcome in seen else " (DID NOT HAPPEN)")
            for outcome in step.outcomes
        ]
        verdict = "ok    " if all(outcome in seen for outcome in step.outcomes) else "FAILED"
        lines.append(f"{verdict}  The caller {step.action}: {', then '.join(marks)}.")
    return "\n".join(lines)
