"""Runs random conversations for a while, and stops at the first broken promise."""

import argparse
import random
import time

from call_checks import check_call
from call_runner import run_call
from call_scripts import UNHURRIED, scripts
from hypothesis import given, seed, settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    args = parser.parse_args()
    began, batch, count = time.monotonic(), args.seed, 0

    def check(script):
        nonlocal count
        count += 1
        check_call(run_call(script))

    while time.monotonic() - began < args.minutes * 60:
        print(f"seed {batch}, after {count} conversations", flush=True)
        seed(batch)(settings(UNHURRIED, max_examples=500)(given(scripts)(check)))()
        batch += 1
    print(f"{count} conversations in {(time.monotonic() - began) / 60:.1f} minutes, and no fault")


if __name__ == "__main__":
    main()
