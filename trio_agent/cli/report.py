"""`trio-agent report`: write the page of one recorded call, or of a folder of them."""

import argparse
import json
from pathlib import Path

from ..trace import write_report
from ..trace._folder import find_traces, holds_many_calls
from ..trace._report.figures import figures
from ..trace._report.folder_page import page_path, write_folder_report
from ..trace._report.summary import summarise
from .console import tell
from .many_calls import plural, work_through
from .replay import add_trace_argument, open_trace
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the page (default: report.html in the folder). A folder's JSON and CSV go beside it",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the figures, instead of the page's path"
    )


def run(args: argparse.Namespace) -> int:
    if holds_many_calls(args.trace):
        page = page_path(args.trace, args.out)
        calls, skipped = work_through("Read", summarise, find_traces(args.trace))
        report = write_folder_report(args.trace, calls, skipped, page)
        totals = report["totals"]
        tell(
            f"{plural(totals['calls'], 'call')}, {totals['unfinished']:,} of them unfinished; "
            f"{plural(totals['damaged'], 'damaged trace')} left out. "
            "The figures are beside the page, as JSON and CSV."
        )
    else:
        trace = open_trace(args.trace)
        page = write_report(trace, args.out)
        report = figures(trace.path.parent, [summarise(trace, page)], []) if args.json else {}
    print(json.dumps(report) if args.json else printable(str(page)))
    return 0
