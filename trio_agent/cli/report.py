"""`trio-agent report`: write a recorded call's timeline page."""

import argparse
from pathlib import Path

from ..trace import write_report
from .replay import add_trace_argument, open_trace
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the page (default: report.html beside the trace)"
    )


def run(args: argparse.Namespace) -> int:
    print(printable(str(write_report(open_trace(args.trace), args.out))))
    return 0
