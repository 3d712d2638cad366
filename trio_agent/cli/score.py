"""`trio-agent score`: measure hearing and turn taking on labelled recordings."""

import argparse
import itertools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import trio

from ..actors.core.clock import SkippingClock
from ..actors.core.runtime import open_runtime
from ..actors.errors import ConfigError
from ..scoring.calls import Outcome, Player
from ..scoring.figures import figures
from ..scoring.labels import Clip, TimedWords, read_clips, read_timed_words
from ..scoring.mixing import read_sound
from ..transports import find_recordings
from .common import add_graph_arguments, load_graph
from .console import tell
from .terminal import printable

_DEFAULT_SNR = 10.0
_MOST_NAMES = 10
_COLUMNS = {
    "cut_off": "{:.1%} cut off",
    "unanswered": "{:.1%} unanswered",
    "mean_wait": "mean wait {:.2f} s",
    "word_errors": "{:.1%} word errors",
    "right": "{:.1%} right",
    "silent_in": "silent in {:.2f} s",
    "never_paused": "{:.1%} never paused it",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        type=Path,
        metavar="LABELS",
        help="a CSV file of clips, or a .jsonl of timed words",
    )
    add_graph_arguments(parser)
    parser.add_argument("--gain", type=float, default=1.0, help="scale each clip's level")
    parser.add_argument(
        "--noise", type=Path, metavar="FILE_OR_FOLDER", help="loop these under the calls, in turn"
    )
    parser.add_argument(
        "--snr", type=float, metavar="DB", help="how far the noise is below the clip (default: 10)"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth row")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    is_timed = args.labels.suffix.lower() == ".jsonl"
    _check(args, is_timed=is_timed)
    rows: Sequence[Any] = (read_timed_words if is_timed else read_clips)(args.labels)
    if not rows:
        raise ConfigError(f"{args.labels} lists nothing to score")
    player, rows = Player(load_graph(args, greets=False)), rows[:: args.every]
    if is_timed:
        outcomes = trio.run(_play_words, player, rows, clock=SkippingClock())
    else:
        outcomes = trio.run(
            _play_clips, player, rows, args, clock=SkippingClock(count_compute=True)
        )
    result = figures(outcomes)
    print(json.dumps(result) if args.json else _table(result))
    return 0


def _check(args: argparse.Namespace, *, is_timed: bool) -> None:
    if args.every < 1:
        raise ConfigError(f"--every must be 1 or more, not {args.every}")
    if not 0 < args.gain <= 1000:
        raise ConfigError(f"--gain must be a factor above 0, such as 0.25, not {args.gain}")
    if args.snr is not None and not (args.noise and abs(args.snr) <= 100):
        raise ConfigError("--snr must be from -100 to 100 dB, and needs --noise to say what to add")
    if is_timed and (args.noise or args.gain != 1):
        raise ConfigError("timed words have no audio, so --noise and --gain cannot apply")


async def _play_words(player: Player, cases: Sequence[TimedWords]) -> list[Outcome]:
    return [await player.play_words(case) for case in cases]


async def _play_clips(
    player: Player, clips: Sequence[Clip], args: argparse.Namespace
) -> list[Outcome]:
    # A bad file must not be found only after minutes of calls.
    for clip in clips:
        read_sound(clip.path)
    paths = find_recordings(args.noise)[: len(clips)] if args.noise else []
    noises = itertools.cycle([read_sound(path, may_cut=True) for path in paths] or [None])
    snr, outcomes = _DEFAULT_SNR if args.snr is None else args.snr, []
    async with open_runtime() as runtime:
        await player.graph.prepare(runtime)
        with tempfile.TemporaryDirectory() as folder:
            for number, (clip, noise) in enumerate(zip(clips, noises, strict=False), 1):
                tell(f"{number} of {len(clips)}: {clip.path.name}")
                scratch = Path(folder) / "call.wav"
                outcomes.append(
                    await player.play(runtime, clip, scratch, gain=args.gain, noise=noise, snr=snr)
                )
    return outcomes


def _table(result: dict[str, dict[str, Any]]) -> str:
    lines = []
    for kind, row in result.items():
        shown = [
            form.format(row[key]) for key, form in _COLUMNS.items() if row.get(key) is not None
        ]
        lines.append(f"{kind} ({row['clips']}): {', '.join(shown)}")
        if wrong := row["wrong"]:
            more = f", and {len(wrong) - _MOST_NAMES} more" if len(wrong) > _MOST_NAMES else ""
            lines.append(printable(f"  wrong: {', '.join(wrong[:_MOST_NAMES])}{more}"))
    return "\n".join(lines)
