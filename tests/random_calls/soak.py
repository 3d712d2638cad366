"""Runs random conversations for a while, replays some, and stops at the first broken promise."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from call_checks import check_call
from call_runner import run_call
from call_scripts import UNHURRIED, scripts
from hypothesis import given, seed, settings

from trio_agent.trace import read_trace, replay

REPLAY_EVERY = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    args = parser.parse_args()
    began, batch, count = time.monotonic(), args.seed, 0

    def check(script):
        nonlocal count
        count += 1
        if count % REPLAY_EVERY:
            return check_call(run_call(script))
        with tempfile.TemporaryDirectory() as folder:
            check_call(run_call(script, Path(folder)))
            again = replay(read_trace(folder))
        assert again.same, f"the replay added {again.added}, and lacks {again.removed}"

    while time.monotonic() - began < args.minutes * 60:
        print(f"seed {batch}, after {count} conversations", flush=True)
        seed(batch)(settings(UNHURRIED, max_examples=500)(given(scripts)(check)))()
        batch += 1
    print(f"{count} conversations in {(time.monotonic() - began) / 60:.1f} minutes, and no fault")


if __name__ == "__main__":
    main()
