"""`trio-agent simulate`."""

import argparse
import json

import trio

from ..actors.clock import SkippingClock
from ..testing import Scenario, simulate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> int:
    for path in args.scenarios:
        for event in trio.run(simulate, Scenario.load(path), clock=SkippingClock()).events:
            print(json.dumps(event.to_dict()))
    return 0
