"""What a report and a replay of many calls cost, and whether they find what was planted.

    python benchmarks/many_calls.py [--calls 1000] [--folder DIR]

Forty different three-minute calls are simulated, and copied until there are enough. Some have a
slow LLM or a failing tool, and all have too short an endpointing delay for callers who pause. Both
commands run on a tenth of the calls, and on all. Memory is the peak over all their processes,
and needs Linux. With `--folder` the calls stay there, and a later run uses them again.

The exit status is 1 if something planted is not found, or ten times the calls take over 13 times
as long.
"""

import argparse
import json
import logging
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import trio

from trio_agent import SkippingClock
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.testing import simulate
from trio_agent.trace import read_trace, write_report

DIFFERENT_CALLS = 40
DELAYS = "endpointing.min_delay=0.3,0.6,0.9,1.5"
ANSWERS = ("We are open from nine until five.", "That is noted. Is there anything else I can do?")
QUESTIONS = ("When are you open?", "I have moved house.", "Where is my order?", "Is it in stock?")


class UsualLLM(ScriptedLLM):
    label = "usual"


class SlowLLM(ScriptedLLM):
    label = "slow"


def caller(chance: random.Random, seconds: float) -> list[dict[str, Any]]:
    """About six turns a minute. Some have a pause of under 0.85 s, and some replies a cough."""
    sounds, start = [], 1.0
    while start < seconds - 10:
        end = start + chance.uniform(1, 2)
        if chance.random() < 0.2:
            sounds.append({"start": start, "end": end, "text": "Well, let me think"})
            start = end + chance.uniform(0.6, 0.85)
            end = start + 1
        sounds.append({"start": start, "end": end, "text": chance.choice(QUESTIONS)})
        if chance.random() < 0.05:
            sounds.append({"start": end + 2.2, "end": end + 2.9})
        start = end + chance.uniform(7.5, 9)
    return sounds


def record_call(number: int, folder: Path, seconds: float = 180) -> None:
    chance, is_slow, is_broken = random.Random(number), number % 10 == 3, number % 8 == 1
    ttft = chance.uniform(2.2, 3.0) if is_slow else chance.uniform(0.3, 0.8)
    timing = {"ttft": ttft, "duration": ttft + 0.2}
    replies = [
        {"on": "*order*", "calls": [{"name": "find_order"}], **timing},
        {"on": "*?", "text": ANSWERS[0], **timing},
        {"text": ANSWERS[1], **timing},
    ]
    outcome = {"raises": "the database is down"} if is_broken else {"returns": "It has left."}
    scenario = {
        "call": {"id": folder.name},
        "until": seconds,
        "options": {"endpointing.min_delay": 0.3},
        "vad": {"min_silence": 0.25},
        "tts": {"seconds_per_word": 0.35},
        "user": caller(chance, seconds),
        "tool": [{"name": "find_order", "delay": 0.2, **outcome}],
    }
    llm = (SlowLLM if is_slow else UsualLLM)(replies=replies)
    run = partial(simulate, scenario, providers={"llm": llm}, record=folder)
    trio.run(run, clock=SkippingClock())


def fill(root: Path, count: int) -> Path:
    folder = root / f"{count}_calls"
    for number in range(count):
        source = root / "originals" / str(number % DIFFERENT_CALLS)
        if not source.exists() or (source / "call.wav").exists():
            record_call(number, source)
            # Neither command reads the audio, and a thousand recordings would take 17 GB.
            (source / "call.wav").unlink()
            write_report(read_trace(source))
        shutil.copytree(source, folder / f"call_{number:04}", dirs_exist_ok=True)
    return folder


def megabytes(pid: int) -> float:
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return pages * 4096 / 1e6 + sum(megabytes(int(child)) for child in children)
    return 0.0


def command(*arguments: object) -> tuple[Any, float, float]:
    """Its JSON, its seconds, and its peak memory."""
    line = [sys.executable, "-m", "trio_agent", *map(str, arguments), "--json"]
    began, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryFile() as out:
        with subprocess.Popen(line, stdout=out, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, megabytes(process.pid))
                time.sleep(0.05)
        seconds = time.perf_counter() - began
        out.seek(0)
        return json.load(out), seconds, peak


def time_to_open(page: Path) -> str:
    if (chromium := shutil.which("chromium")) is None:
        return "not measured, for lack of Chromium"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        began = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        tab.wait_for_function("() => document.querySelector('#count').textContent")
        return f"{time.perf_counter() - began:.2f} s"


def measure(root: Path, count: int) -> int:
    folders, failed = [fill(root, count // 10), fill(root, count)], False
    for name, *more in (["report"], ["replay", "--set", "endpointing.min_delay=0.9"]):
        (_, few, _), (figures, seconds, peak) = (command(name, each, *more) for each in folders)
        print(
            f"{name}: {count} calls in {seconds:.1f} s and {peak:.0f} MB; "
            f"{seconds / few:.1f} x the {few:.1f} s of {count // 10}",
            flush=True,
        )
        failed |= seconds / few > 13
        if name == "report":
            totals = figures["totals"]
    print(f"The page opens in {time_to_open(folders[1] / 'report.html')}")
    found = {
        "slow replies wait for": next(iter(totals["slow_replies"]["by"]), None),
        "the failing tool": next(iter(totals["tool_errors"]["by"]), None),
        "the best delay": command("replay", root / "originals", "--set", DELAYS)[0]["best"],
    }
    print(
        f"{totals['cut_offs']['count']} cut-offs",
        *(f"{k}: {v}" for k, v in found.items()),
        sep="; ",
    )
    planted = ["LLM slow", "find_order", {"endpointing.min_delay": 0.9}]
    return int(failed or list(found.values()) != planted)


def main() -> int:
    logging.getLogger("trio_agent").setLevel(logging.CRITICAL)  # The faults are planted.
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1000, help="at least 10")
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        return measure(args.folder or Path(temporary), args.calls)


if __name__ == "__main__":
    sys.exit(main())
