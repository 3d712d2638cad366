"""`trio-agent eval`: let an LLM play callers, and check how each call went."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import trio
from attrs import evolve

from .._config.settings import blame
from ..actors.core.clock import SkippingClock
from ..actors.core.runtime import open_runtime
from ..actors.errors import ConfigError, suggest
from ..evals._file import read_eval_file
from ..evals._junit import as_junit
from ..evals._suite import Run, Suite
from .console import check_writable
from .inputs import call_names
from .terminal import printable

_OVERRIDES = ("runs", "llm", "caller_llm", "judge_llm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="an eval file")
    add("--voice", action="store_true", help="speak through a phone line, with barge-ins")
    add("--runs", type=int, metavar="N", help="calls for each caller, in place of the file's")
    add("--jobs", type=int, metavar="N", help="calls at a time (default: 4, or 1 with --voice)")
    add("--only", metavar="NAME", help="only the caller with this name")
    for flag, whose in (("--llm", "agent"), ("--caller-llm", "caller"), ("--judge-llm", "judge")):
        add(flag, metavar="MODEL", help=f"the {whose}'s LLM, in place of the file's")
    add("--out", type=Path, default=Path("out/eval"), metavar="DIR", help="(default: out/eval)")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML here (default: DIR/junit.xml)")


def run(args: argparse.Namespace) -> int:
    if args.jobs is not None and args.jobs < 1:
        raise ConfigError("--jobs must be 1 or more")
    folders = [args.out / name for name in call_names(args.files)]
    suites = [_suite(path, out, args) for path, out in zip(args.files, folders, strict=True)]
    junit = args.junit or args.out / "junit.xml"
    for folder in (*folders, junit.parent):
        check_writable(folder)
    if junit.is_dir():
        raise ConfigError(f"--junit: {junit} is a folder")
    jobs = args.jobs or (1 if args.voice else 4)
    trio.run(_run_suites, suites, jobs, clock=SkippingClock(count_compute=args.voice))
    junit.write_bytes(as_junit(suites))
    for suite in suites:
        print(printable(f"\n{suite.path}"))
        for name, passed in suite.passes().items():
            runs = suite.file.runs
            print(printable(f"  {passed / runs:4.0%}  {passed} of {runs}  {name}"))
    runs_in_all = [each for suite in suites for each in suite.runs]
    passed, errors = sum(r.passed for r in runs_in_all), sum(bool(r.errors) for r in runs_in_all)
    print(
        printable(f"\n{passed} of {len(runs_in_all)} calls passed, {errors} with errors: {junit}")
    )
    return 0 if all(suite.holds for suite in suites) else 1


def _suite(path: Path, out: Path, args: argparse.Namespace) -> Suite:
    file = read_eval_file(path)
    given = {key: value for key in _OVERRIDES if (value := getattr(args, key)) is not None}
    with blame(path):
        if args.only is not None:
            given["caller"] = [each for each in file.caller if each.name == args.only]
            if not given["caller"]:
                advice = suggest(args.only, (each.name for each in file.caller))
                raise ConfigError(f"no caller is named {args.only!r}. {advice}")
        file = evolve(file, **given)
    return Suite(path, file, out, voice=args.voice)


async def _run_suites(suites: Sequence[Suite], jobs: int) -> None:
    async with open_runtime() as runtime:
        for suite in suites:
            await suite.run(runtime, jobs, _print_run)


def _print_run(run: Run) -> None:
    verdict = "ERROR" if run.errors else "FAIL " if run.failures else "ok   "
    lines = [f"{verdict} {run.caller} #{run.number}"]
    if not run.passed:
        lines += [f"      {line}" for line in (*run.errors, *run.failures, run.report)]
    print(*map(printable, lines), sep="\n", flush=True)
