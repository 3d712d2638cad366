"""`trio-agent demo`: a synthesised caller talks to the local models."""

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import trio

from ..demo.caller import Caller
from ..demo.clips import VOICE, make_clip
from ..demo.steps import ASK_FOR_MORE, INSTRUCTIONS, STEPS, Outcome
from ..graph import Graph
from ..providers.local._store.catalog import known_models
from ..providers.local._store.store import Store
from .console import Console, check_writable, tell, view_for
from .terminal import printable

_RAW_FILES = ("call.wav", "events.jsonl", "trace.jsonl")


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
    _tell_of_downloads()
    seen = trio.run(_hold_call, graph, folder)
    print(f"\n{checklist(seen)}\n")
    print(printable(f"Saved: {', '.join(str(folder / name) for name in _RAW_FILES)}"))
    print(printable(f"Hear the call, and see why it went as it did: {folder / 'report.html'}"))
    print(printable(f"Next, talk to it yourself in a browser: {_own_command()} serve"))
    if len(seen) < sum(len(step.outcomes) for step in STEPS):
        tell("trio-agent: a step of the demo did not happen. Its events.jsonl shows what did.")
        return 1
    return 0


def _tell_of_downloads() -> None:
    store = Store()
    installed = store.installed()
    needed = [each for each in known_models().values() if each.default or each.name == VOICE]
    if missing := [each for each in needed if each.name not in installed]:
        total = sum(each.megabytes for each in missing)
        tell(f"The demo will download {total} MB of models, once, into {store.root}:")
        for each in missing:
            tell(f"  {each.name} ({each.megabytes} MB)")


def _own_command() -> str:
    """After `make demo`, the environment is not active, so the bare name would not be found."""
    beside_python = Path(sys.executable).with_name("trio-agent")
    if shutil.which("trio-agent") or not beside_python.exists():
        return "trio-agent"
    return shlex.quote(os.path.relpath(beside_python))


async def _hold_call(graph: Graph, folder: Path) -> Sequence[Outcome]:
    view = view_for(sys.stdout)
    console = Console(graph, sys.stdout, lambda: view)
    async with console.open() as runtime:
        providers = [each for chain in graph.providers.values() for each in chain]
        for number, provider in enumerate(providers, 1):
            tell(f"[{number}/{len(providers) + 1}] Loading {provider.label}")
            await provider.prepare(runtime)
        await graph.prepare(runtime)
        tell(f"[{len(providers) + 1}/{len(providers) + 1}] Making the caller's voice")
        clips = {step: await make_clip(step.words, runtime) for step in (*STEPS, ASK_FOR_MORE)}
        tell("")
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
