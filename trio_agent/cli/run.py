"""`trio-agent run`: talk to an agent by microphone, by typing, or from recordings."""

import argparse
import contextlib
import itertools
import sys
import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import trio

from .._config.reload import reload_on_change
from ..actors.core.channels import open_service_nursery
from ..actors.core.clock import SkippingClock, run_blocking
from ..actors.core.runtime import Runtime
from ..actors.errors import ConfigError
from ..actors.ports import Transport
from ..graph import Graph
from ..graph._typed import for_typing
from ..transports import LocalAudio, Recording, TextLines, find_recordings
from .common import add_graph_arguments, load_graph
from .console import Console, check_writable, tell, view_for
from .inputs import call_names, files_left_out
from .views import JsonView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graph_arguments(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--text", action="store_true", help="read lines from standard input, and answer in text"
    )
    source.add_argument(
        "--input", type=Path, metavar="FILE_OR_FOLDER", help="hold one call for each recording"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="save each call in DIR/NAME/")
    parser.add_argument(
        "--fast", action="store_true", help="with --input: skip idle time, but count compute time"
    )
    parser.add_argument("--json", action="store_true", help="print only events, one on each line")
    parser.add_argument(
        "--reload", action="store_true", help="start a new call on the new code when a file changes"
    )
    for side, device in (("input", "microphone"), ("output", "speakers")):
        parser.add_argument(
            f"--{side}-device",
            type=lambda text: int(text) if text.isdecimal() else text,
            metavar="DEVICE",
            help=f"the {device}: a number or part of a name from `python -m sounddevice`",
        )


def run(args: argparse.Namespace) -> int:
    if args.fast and not (args.input or args.text):
        raise ConfigError("--fast needs --input: a microphone cannot skip time")
    if args.reload and args.graph is None:
        raise ConfigError("--reload needs a graph file to watch")
    output, typing = sys.stdout, args.text and sys.stdin.isatty()
    make_view = JsonView if args.json else lambda: view_for(output, typing=typing)
    # What the user's own code prints must not get between the events.
    with contextlib.redirect_stdout(sys.stderr if args.json else output):
        console = Console(_load(args), output, make_view)
        clock = SkippingClock(count_compute=True) if args.fast else None
        main = _play_recordings if args.input else _talk
        return trio.run(main, console, args, clock=clock)


def _load(args: argparse.Namespace) -> Graph:
    # A recording or a pipe cannot take advice.
    graph = load_graph(args, greets=sys.stdin.isatty() if args.text else not args.input)
    return for_typing(graph) if args.text else graph


@contextlib.asynccontextmanager
async def _open(console: Console, args: argparse.Namespace) -> AsyncIterator[Runtime]:
    async def use(graph: Graph) -> None:
        graph.make_agent()
        await graph.prepare(runtime)
        console.graph = graph
        tell("Reloaded.")
        if not args.input:
            console.make_way()

    def complain(why: str) -> None:
        tell(f"Not reloaded, so the old code goes on: {why}")

    async with console.open() as runtime, open_service_nursery() as nursery:
        if args.reload:
            load = partial(_load, args)
            await nursery.start(reload_on_change, Path(args.graph), load, use, complain)
        yield runtime


async def _talk(console: Console, args: argparse.Namespace) -> int:
    transport: Transport = TextLines() if args.text else _local_audio(args)
    if args.out:
        check_writable(args.out)
    async with _open(console, args) as runtime:
        await console.graph.prepare(runtime)
        if sys.stdin.isatty() or not args.text:
            tell(f"{'Type a line and press Enter' if args.text else 'Speak'}. Ctrl-C hangs up.")
        while True:
            folder = _new_folder(args.out) if args.out else None
            await console.hold_call(runtime, transport, folder)
            _say_where(folder)
            if console.was_interrupted or not console.was_reloaded:
                break
            transport = transport if args.text else _local_audio(args)
    if args.text and (failure := console.last_failure) and failure.source == "mic":
        # The mic actor reads the transport, and typed lines fail only by being bad input.
        raise ConfigError(failure.message)
    return console.status()


def _local_audio(args: argparse.Namespace) -> LocalAudio:
    return LocalAudio(input_device=args.input_device, output_device=args.output_device)


async def _play_recordings(console: Console, args: argparse.Namespace) -> int:
    recordings = find_recordings(args.input)
    for path in files_left_out(args.input, recordings):
        tell(f"Skipping {path}: it is not named like a recording.")
    if args.out:
        check_writable(args.out)
    bad = []
    async with _open(console, args) as runtime:
        for path, name in zip(recordings, call_names(recordings), strict=True):
            folder = args.out / name if args.out else None
            try:
                transport = await run_blocking(partial(_open_recording, path, folder))
            except ConfigError as error:
                tell(f"trio-agent: {error}")
                bad.append(path)
                continue
            if len(recordings) > 1:
                tell(f"== {path.name}")
            await console.hold_call(runtime, transport, folder)
            _say_where(folder)
            if console.was_interrupted:
                break
    if console.was_interrupted:
        raise KeyboardInterrupt
    status = console.status()
    if bad and len(recordings) > 1:
        names = ", ".join(path.name for path in bad)
        tell(f"trio-agent: {len(bad)} of {len(recordings)} recordings could not be played: {names}")
    return 2 if bad else status


def _open_recording(path: Path, folder: Path | None) -> Recording:
    if folder and path.resolve() == (folder / "call.wav").resolve():
        raise ConfigError(f"{path}: the call would be saved over it. Choose another --out.")
    recording = Recording(path)
    if folder:
        check_writable(folder)
    return recording


def _new_folder(out: Path) -> Path:
    stem = time.strftime("call-%Y%m%d-%H%M%S")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(out / name for name in names if not (out / name).exists())


def _say_where(folder: Path | None) -> None:
    if folder and folder.is_dir():
        tell(f"Saved in {folder}")
