"""Plays the callers and judges a trial, by the same definitions for every framework."""

import argparse
import gc
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import workload as w

LATE = 0.02
MOST_LATE = 0.01
DEADLINE = 1.0
"""An answer must start, and one that is barged in on must stop, within this many seconds."""
_WHOLE = w.ANSWER_SECONDS - 0.1
_UNREAD = 0.25
"""At the end, audio that has waited this long for the STT counts as late."""
_HOPELESS = 2.0

now = time.monotonic


class Lateness:
    """Counts 20 ms frames by whole milliseconds of lateness."""

    def __init__(self) -> None:
        self._frames: Counter[int] = Counter()
        self.late = 0.0

    def add(self, seconds: float, frames: float = 1) -> None:
        self._frames[int(seconds * 1000) if seconds > 0 else 0] += frames
        if seconds >= LATE:
            self.late += frames

    def summary(self) -> dict:
        total, seen, p99 = self._frames.total(), 0.0, None
        for ms, frames in sorted(self._frames.items()):
            seen += frames
            if p99 is None and seen >= (1 - MOST_LATE) * total:
                p99 = ms
        return {"frames": round(total), "late": self.late / total if total else 0.0, "p99_ms": p99}


@dataclass
class _Answer:
    turn: w.Turn
    decided: float | None = None
    first: float | None = None
    seconds: float = 0.0
    until: float = 0.0


class Call:
    """One caller. A framework's side reports to it from its STT, its VAD and its output."""

    def __init__(self, trial: "Trial", index: int) -> None:
        self._trial = trial
        self.phase = index % w.PHASES
        self.first_tick = index // w.PHASES % w.START_FRAMES
        turns = w.timetable(index, trial.args.calls, trial.frames)
        self._answers = [_Answer(turn) for turn in turns]
        self._starts = [turn.start for turn in reversed(turns)]
        self._finals = [turn.end + w.TRANSCRIPT_AFTER for turn in reversed(turns)]
        self._talk_began = -w.TALK
        self._read = 0.0
        self._plays_until = 0.0
        self._spoke_early = False

    def _time(self, frames: float) -> float:
        """When this many frames have been spoken, and the last of them is due to arrive."""
        return self._trial.origin + (self.first_tick + frames + self.phase / w.PHASES) * w.FRAME

    def frame(self, tick: int) -> bytes:
        number = tick - self.first_tick
        if self._starts and number >= self._starts[-1]:
            self._talk_began = self._starts.pop()
        return self._trial.sounds.frame(number - self._talk_began)

    def stt_read(self, samples: int) -> bool:
        """The STT has read more audio. True if it must now give a final transcript."""
        frames = samples / w.FRAME_SAMPLES
        self._read += frames
        due = self._time(self._read)
        if due >= self._trial.measured_from:
            self._trial.input.add(now() - due, frames)
        if self._finals and self._read >= self._finals[-1]:
            return bool(self._finals.pop())
        return False

    def turn_ended(self) -> None:
        """The VAD has just decided that the caller has finished."""
        if (answer := self._answer_at(moment := now())) and answer.decided is None:
            answer.decided = moment

    def play(self, seconds: float) -> None:
        """This much of the agent's audio has reached the line."""
        if (answer := self._answer_at(moment := now())) is None:
            self._spoke_early = True
            return
        if answer.first is None:
            answer.first = moment
        if moment >= self._trial.measured_from:
            late, frames = moment - answer.first - answer.seconds, seconds / w.FRAME
            while late > 0 and frames > 1:
                self._trial.output.add(late)
                late, frames = late - w.FRAME, frames - 1
            self._trial.output.add(late, frames)
        answer.seconds += seconds
        answer.until = self._plays_until = max(self._plays_until, moment) + seconds

    def ahead(self) -> float:
        """Seconds of audio that the listener has yet to hear."""
        return max(0.0, self._plays_until - now())

    def _answer_at(self, moment: float) -> _Answer | None:
        for answer in reversed(self._answers):
            if self._time(answer.turn.end) <= moment:
                return answer
        return None

    def count_unread(self, moment: float) -> None:
        if (waited := moment - self._time(self._read)) > _UNREAD:
            self._trial.input.add(waited, waited / w.FRAME)

    def verdicts(self, moment: float) -> Iterator[str]:
        """One for each turn whose answer is due by now."""
        if self._spoke_early:
            yield "spoke_early"
        for answer in self._answers:
            if moment >= self._time(answer.turn.end) + DEADLINE:
                yield self._verdict(answer, moment)

    def _verdict(self, answer: _Answer, moment: float) -> str:
        turn = answer.turn
        next_turn = self._time(turn.start + turn.length)
        if answer.first is None or answer.first > self._time(turn.end) + DEADLINE:
            return "unanswered"
        if moment < next_turn + DEADLINE * turn.is_barged:
            return "begun"
        if not turn.is_barged:
            return "whole" if _WHOLE <= answer.seconds <= w.ANSWER_SECONDS + 0.1 else "broken"
        if answer.until < next_turn:
            return "broken"
        return "cut" if answer.until <= next_turn + DEADLINE else "not_cut"

    def barge_ins(self, moment: float) -> Iterator[float]:
        """From the caller's first sound to the end of the audio that was sent."""
        for each in self._answers:
            if each.first is not None and self._verdict(each, moment) == "cut":
                yield each.until - self._time(each.turn.start + each.turn.length)

    def delays(self) -> Iterator[tuple[float | None, float]]:
        """To each answer's first audio: from the VAD's decision, and from the last word."""
        for each in self._answers:
            if each.first is not None:
                decided = None if each.decided is None else each.first - each.decided
                yield decided, each.first - self._time(each.turn.end)


class Trial:
    """One size. Make it once the framework is loaded, and before any call is opened."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.sounds = args, w.Sounds(args.voice, args.noise)
        self.frames = round((w.WARM_UP + args.seconds) / w.FRAME)
        self.origin = self.measured_from = math.inf
        self.input, self.output = Lateness(), Lateness()
        self.calls = [Call(self, index) for index in range(args.calls)]
        self._marks: list[tuple[float, float]] = []
        self._stopped_early = False
        # What a server does after start-up, so that no collection walks the imported modules.
        gc.collect()
        gc.freeze()
        self._memory_before = _resident_mb()

    def begin(self, origin: float) -> None:
        self.origin, self.measured_from = origin, origin + w.WARM_UP

    def mark(self) -> None:
        """Note the CPU time of all threads, at the start and at the end of the measurement."""
        self._marks.append((now(), time.process_time()))

    def ticks(self) -> Iterator[tuple[float, int, Sequence[int]]]:
        """When to deliver next, the frame's number, and the indexes of the calls that get it."""
        self.begin(now() + 0.1)
        for number in range(self.frames):
            if not self._marks and now() >= self.measured_from:
                self.mark()
            for phase in range(min(w.PHASES, len(self.calls))):
                due = self.origin + (number + 1 + phase / w.PHASES) * w.FRAME
                indexes: Sequence[int] = range(phase, len(self.calls), w.PHASES)
                if number < w.START_FRAMES:
                    indexes = [each for each in indexes if self.calls[each].first_tick <= number]
                yield due, number, indexes
            if not self.args.keep_going and self._has_failed(due):
                self._stopped_early = True
                return

    def _has_failed(self, due: float) -> bool:
        allowed = MOST_LATE * len(self.calls) * self.args.seconds / w.FRAME
        return max(self.input.late, self.output.late) > allowed or now() - due > _HOPELESS

    def cost(self) -> dict:
        self.mark()
        (began, cpu_before), (ended, cpu) = self._marks[0], self._marks[-1]
        share = (cpu - cpu_before) / (ended - began) if ended > began else None
        return {
            "cpu_share": share,
            "cpu_ms": share and 1000 * share / len(self.calls),
            "memory_mb": _resident_mb() - self._memory_before,
        }

    def heard(self) -> dict:
        moment = now()
        for call in self.calls:
            call.count_unread(moment)
        return {"input": self.input.summary()}

    def spoken(self) -> dict:
        moment = now()
        delays = [pair for call in self.calls for pair in call.delays()]
        return {
            "output": self.output.summary(),
            "turns": dict(Counter(v for call in self.calls for v in call.verdicts(moment))),
            "latency_ms": _median_ms([each for each, _ in delays if each is not None]),
            "reply_ms": _median_ms([each for _, each in delays]),
            "barge_in_ms": _median_ms([s for call in self.calls for s in call.barge_ins(moment)]),
            "stopped_early": self._stopped_early,
        }

    def serve_callers(self, port: int) -> NoReturn:
        """In a thread. The callers' process judges the output, and this one the input."""
        script = Path(__file__).with_name("socket_callers.py")
        python = os.environ.get("CALLERS_PYTHON", sys.executable)
        command = [python, script, *sys.argv[1:], "--port", str(port)]
        callers = subprocess.Popen(command, stdout=subprocess.PIPE)
        try:
            self.begin(json.loads(callers.stdout.readline()))
            time.sleep(max(0.0, self.measured_from - now()))
            self.mark()
            spoken = json.loads(callers.stdout.readline())
        except ValueError:
            print("the callers stopped without a result", file=sys.stderr, flush=True)
            os._exit(1)
        self.finish(self.cost() | self.heard() | spoken)

    def result(self) -> dict:
        return self.cost() | self.heard() | self.spoken()

    def finish(self, result: dict | None = None) -> NoReturn:
        """Print the result and leave at once: an overloaded framework can take long to close."""
        settings = {key: getattr(self.args, key) for key in ("calls", "vad", "seconds", "noise")}
        result = settings | (result or self.result())
        print(json.dumps(result | {"holds": holds(result)}), flush=True)
        sys.stderr.flush()
        os._exit(0)


def holds(result: dict) -> bool:
    turns, ways = result["turns"], (result["input"], result["output"])
    return (
        not result["stopped_early"]
        and all(way["frames"] and way["late"] <= MOST_LATE for way in ways)
        and bool(turns)
        and set(turns) <= {"begun", "whole", "cut"}
    )


def pin(core: int | None) -> None:
    """Pin every thread so far. Later ones inherit it."""
    if core is not None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {core})


def _resident_mb() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _median_ms(seconds: list[float]) -> float | None:
    return 1000 * statistics.median(seconds) if seconds else None
