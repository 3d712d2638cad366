"""Measure trio-agent, LiveKit Agents and Pipecat side by side. docs/benchmarks.md has the method.

With --only or --framework, the rest is kept from the last results, and marked as older.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import chart
import report
import workload as w
from figures import cheapest_peer_trial, figures, ratios
from frameworks import FRAMEWORKS, OURS, Framework
from search import find_limit

PARTS = ("import", "one-call", "energy", "silero", "websockets", "cpu")
_OURS_ONLY = ("websockets", "cpu")
_SEARCHES = ("energy", "silero", "websockets")
_ONE_CALL_SECONDS = 20
_START_UP = 3


class Bench:
    def __init__(self, args: argparse.Namespace, measured: dict) -> None:
        self.args, self.measured = args, measured
        self.run = datetime.now(UTC).isoformat(timespec="seconds")
        cores = sorted(os.sched_getaffinity(0))
        self._core, self._other_core = cores[-1], cores[0]
        self._ends = time.monotonic() + 60 * args.minutes
        self._trial_takes = w.WARM_UP + args.seconds + _START_UP
        self._steps = [
            (part, each)
            for part in PARTS
            for each in FRAMEWORKS
            if part in args.only and each.name in args.framework
            if each is OURS or part not in _OURS_ONLY
        ]

    def measure(self) -> None:
        while self._steps:
            part, framework = self._steps.pop(0)
            print(f"{framework.title}: {part}", flush=True)
            result = self._measure(part, framework)
            self.measured.setdefault(framework.name, {})[part] = result | {"run": self.run}

    def _measure(self, part: str, framework: Framework) -> dict:
        if part == "import":
            return {"seconds": framework.import_seconds(self._core)}
        if part == "one-call":
            return self._trial(framework, 1, "--keep-going", seconds=_ONE_CALL_SECONDS)
        if part == "cpu":
            return self._at_the_peers_size()
        return self._search(part, framework)

    def _at_the_peers_size(self) -> dict:
        if (peer := cheapest_peer_trial(self.measured)) is None:
            return {}
        trials = {}
        for kind, flags in (("silence", ()), ("noise", ("--noise",))):
            # As in a search, a stall of the machine gets one more try.
            for _ in range(2):
                trials[kind] = self._trial(OURS, peer["calls"], "--vad=silero", *flags)
                if trials[kind]["holds"]:
                    break
        return trials

    def _search(self, part: str, framework: Framework) -> dict:
        first, flags = framework.first_size, [f"--vad={part}"]
        if part != "energy":
            energy = self.measured.get(framework.name, {}).get("energy", {}).get("held")
            first = max(1, (energy or first) // 2)
        if part == "websockets":
            flags = ["--websockets", f"--callers-core={self._other_core}"]
        last_start = time.monotonic() + self._share_of_time() - self._trial_takes
        return find_limit(
            lambda calls: self._trial(framework, calls, *flags),
            first,
            most_trials=self.args.trials,
            most_calls=self.args.most_calls,
            has_time=lambda: time.monotonic() < last_start,
        )

    def _share_of_time(self) -> float:
        """Searches share the time that is left equally, so what one saves goes to the next."""
        later = [part for part, _ in self._steps]
        left = self._ends - time.monotonic() - 2 * self._trial_takes * later.count("cpu")
        return left / (1 + sum(part in _SEARCHES for part in later))

    def _trial(self, framework: Framework, calls: int, *flags: str, seconds: float = 0) -> dict:
        seconds = seconds or self.args.seconds
        trial = framework.trial(calls, seconds, f"--core={self._core}", *flags)
        print(
            f"  {calls:4} calls {'hold' if trial['holds'] else 'FAIL'}: {_why(trial)}", flush=True
        )
        return trial


def _why(trial: dict) -> str:
    if trial.get("timed_out"):
        return "timed out"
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


def summarise(measured: dict, run: str, versions: dict, hardware: dict) -> dict:
    table = figures(measured)
    runs = {part["run"] for parts in measured.values() for part in parts.values()}
    return {
        "ratios": ratios(table),
        "run": run,
        "single_run": runs == {run},
        "hardware": hardware,
        "versions": versions,
        "figures": table,
        "measured": measured,
    }


def _write(results: dict, out: Path) -> None:
    page = report.with_figures((w.ROOT / "docs/benchmarks.md").read_text("utf-8"), results)
    files = {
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
    add, names = parser.add_argument, [each.name for each in FRAMEWORKS]
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="measure only these parts")
    add("--framework", nargs="+", choices=names, default=names, help="measure only these")
    add("--minutes", type=w.positive(float), default=11.5, help="searches stop in time for this")
    add("--seconds", type=w.positive(float), default=8.0, help="measured in each trial")
    add("--trials", type=w.positive(int), default=7, help="the most in one search")
    add("--most-calls", type=w.positive(int), default=2000, help="the largest size to try")
    add("--out", type=Path, default=w.ROOT, help="write under this folder, not in the checkout")
    args = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark pins cores and reads /proc, so it needs Linux")
    return args


def main() -> None:
    args = _parse()
    path = args.out / "benchmarks/results.json"
    is_partial = set(args.only) != set(PARTS) or len(set(args.framework)) < len(FRAMEWORKS)
    earlier = json.loads(path.read_text()) if is_partial and path.exists() else {}
    versions = earlier.get("versions", {}) | {"python": platform.python_version()}
    for each in FRAMEWORKS:
        if each.name in args.framework:
            each.install()
            versions[each.name] = each.version()
    subprocess.run([sys.executable, Path(__file__).with_name("prepare.py")], check=True)
    bench, load = Bench(args, earlier.get("measured", {})), os.getloadavg()[0]
    try:
        bench.measure()
    finally:
        # What was measured before a crash or Ctrl-C is kept, for a run of the other parts.
        results = summarise(bench.measured, bench.run, versions, _hardware() | {"load": load})
        _save(path, json.dumps(results, indent=1) + "\n")
    _write(results, args.out)
    print(f"\n{report.as_markdown(results)}")


if __name__ == "__main__":
    main()
