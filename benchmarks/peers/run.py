"""Measure trio-agent, LiveKit Agents and Pipecat side by side. docs/benchmarks.md has the method.

With --only, the figures are printed, and the manual is left as it is.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import chart
import report
import workload as w
from figures import cheapest_peer_trial, summary
from frameworks import FRAMEWORKS, LIVEKIT, OURS, PIPECAT, Framework
from search import Search

PARTS = {
    "sockets": (OURS, PIPECAT),
    "silero": FRAMEWORKS,
    "cpu": (OURS,),
    "energy": FRAMEWORKS,
    "webrtc": (OURS, PIPECAT),
    "room": (OURS, LIVEKIT),
    "one-call": FRAMEWORKS,
    "import": FRAMEWORKS,
}
_SEARCHES = ("sockets", "silero", "energy")
_PATH_SCRIPTS = {"webrtc": "over_webrtc.py", "room": "in_rooms.py"}
_PATH_CALLS = {"webrtc": 3, "room": 5}
"""Pipecat, or the callers' own WebRTC stacks, fill a core at not many more."""
_ONE_CALL_SECONDS = 14


class Bench:
    """Frameworks take turns trial by trial, since a machine's speed moves within minutes."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.rounds = args, []
        cores = sorted(os.sched_getaffinity(0))
        self._core, self._other_core = cores[-1], cores[0]

    def measure(self) -> None:
        began = time.monotonic()
        for number in range(self.args.rounds):
            round_began = time.monotonic()
            self.rounds.append({each.name: {} for each in FRAMEWORKS})
            print(f"Round {number + 1}", flush=True)
            parts = [part for part in PARTS if part in self.args.only]
            # The two counts in `sockets_over_in_process` take turns with each other too.
            self._search([part for part in parts if part in _SEARCHES])
            for part in (each for each in parts if each not in _SEARCHES):
                for framework in PARTS[part]:
                    self.rounds[-1][framework.name][part] = self._measure(part, framework)
            if 2 * time.monotonic() - round_began - began > 60 * self.args.minutes:
                return

    def _search(self, parts: list[str]) -> None:
        trials = self.args.trials if len(self.rounds) == 1 else 3
        searches = {
            (part, each): Search(
                self._first_size(part, each), most_trials=trials, most_calls=self.args.most_calls
            )
            for part in parts
            for each in PARTS[part]
        }
        while going := [(key, search) for key, search in searches.items() if search.size]:
            for (part, framework), search in going:
                search.note(self._trial(part, framework, search.size))
                self.rounds[-1][framework.name][part] = search.result()

    def _first_size(self, part: str, framework: Framework) -> int:
        earlier = self.rounds[-2][framework.name][part]["held"] if len(self.rounds) > 1 else 0
        return earlier or framework.first_size // (1 if part == "energy" else 2)

    def _measure(self, part: str, framework: Framework) -> dict:
        if part == "import":
            return {"seconds": framework.import_seconds(self._core)}
        if part != "cpu":
            return self._trial(part, framework, _PATH_CALLS.get(part, 1))
        peer = cheapest_peer_trial(self.rounds[-1])
        return self._trial(part, framework, peer["calls"]) if peer else {}

    def _trial(self, part: str, framework: Framework, calls: int) -> dict:
        seconds, flags = self.args.seconds, [f"--core={self._core}"]
        callers = f"--callers-core={self._other_core}"
        runner = framework
        if part in _PATH_SCRIPTS:
            runner = replace(OURS, script=_PATH_SCRIPTS[part])
            flags += [callers, f"--framework={framework.name}"]
        elif part == "one-call":
            seconds, flags = _ONE_CALL_SECONDS, [*flags, "--keep-going"]
        elif part != "energy":
            flags += ["--vad=silero", "--noise", *(["--websockets", callers] * (part == "sockets"))]
        try:
            trial = runner.trial(calls, seconds, *flags)
        except RuntimeError as error:
            if part in _SEARCHES:
                raise
            # One path that crashes must not cost the figures of the others.
            trial = {"calls": calls, "holds": False, "crashed": str(error).splitlines()[-1]}
        verdict = "hold" if trial["holds"] else "FAIL"
        print(f"  {part}, {framework.title}: {calls} calls {verdict}: {_why(trial)}", flush=True)
        return trial


def _why(trial: dict) -> str:
    if trial.get("timed_out"):
        return "timed out"
    if "crashed" in trial:
        return trial["crashed"]
    if "input" not in trial:
        return f"{trial['cpu_ms'] or 0:.1f} ms of CPU for each call-second"
    return (
        f"{trial['cpu_share'] or 0:.0%} of the core, {trial['input']['late']:.1%} late in, "
        f"{trial['output']['late']:.1%} late out, turns {trial['turns']}"
    )


def _hardware() -> dict:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(names, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }


def summarise(rounds: list[dict], run: str, versions: dict, hardware: dict) -> dict:
    conditions = {"run": run, "hardware": hardware, "versions": versions}
    return summary(rounds) | conditions | {"rounds": rounds}


def _write(results: dict, out: Path) -> None:
    page = report.with_figures((w.ROOT / "docs/benchmarks.md").read_text("utf-8"), results)
    files = {
        "benchmarks/results.json": json.dumps(results, indent=1) + "\n",
        "docs/benchmarks.md": page,
        "docs/images/benchmarks.svg": chart.as_svg(results),
    }
    for name, text in files.items():
        _save(out / name, text)


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=list(PARTS), default=list(PARTS), help="only these parts")
    add("--rounds", type=w.positive(int), default=3, help="how often everything is measured")
    add(
        "--minutes", type=w.positive(float), default=38, help="no round starts that would pass this"
    )
    add("--seconds", type=w.positive(float), default=8.0, help="measured in each trial")
    add("--trials", type=w.positive(int), default=5, help="the most in a search of the first round")
    add("--most-calls", type=w.positive(int), default=2000, help="the largest size to try")
    add("--out", type=Path, default=w.ROOT, help="write under this folder, not in the checkout")
    args = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark pins cores and reads /proc, so it needs Linux")
    return args


def main() -> None:
    args = _parse()
    versions = {"python": platform.python_version()}
    for each in FRAMEWORKS:
        each.install()
        versions[each.name] = each.version()
    subprocess.run([sys.executable, Path(__file__).with_name("prepare.py")], check=True)
    bench, hardware = Bench(args), _hardware() | {"load": os.getloadavg()[0]}
    run = datetime.now(UTC).isoformat(timespec="seconds")
    try:
        bench.measure()
    finally:
        # What was measured before a crash or Ctrl-C is still worth seeing.
        results = summarise(bench.rounds, run, versions, hardware)
        print(f"\n{report.as_markdown(results)}")
    if set(args.only) == set(PARTS):
        _write(results, args.out)


if __name__ == "__main__":
    main()
