"""Drives the turn detector's machine by hand: messages and times in, decisions out, no clock."""

import math

from trio_agent.actors.messages.agents import Stages
from trio_agent.actors.messages.audio import SpeechEnded, SpeechStarted
from trio_agent.actors.messages.options import build_options, check_options
from trio_agent.actors.messages.transcripts import OverlapAnswer, Transcript
from trio_agent.actors.messages.turns import (
    AskOverlap,
    Configure,
    FloorView,
    OverlapJudged,
    Tick,
    TurnCommitted,
    UserActivity,
)
from trio_agent.actors.policy.turns.machine import TurnTaking
from trio_agent.actors.ports import STT, OverlapDetector
from trio_agent.providers.energy import EnergyVAD

PLAYING = FloorView("speech_1", "playing")
PAUSED = FloorView("speech_1", "paused")


class TimedSTT(STT):
    timed = True

    async def transcribe(self, audio, transcripts, language):
        raise NotImplementedError


class Detector(OverlapDetector):
    uses_words = True

    async def judge(self, question):
        raise NotImplementedError


class Machine:
    def __init__(self, options=(), *, judge=None, language=None):
        """`judge` answers each question about an overlap at once: True, False or None."""
        overlap = (Detector(),) if judge else ()
        stages = Stages(vad=(EnergyVAD(),), stt=(TimedSTT(),), overlap=overlap, language=language)
        self._machine = TurnTaking(
            Configure(build_options(check_options(dict(options))), stages), "u"
        )
        self._judge = judge
        self.decisions = []

    def at(self, time, *messages):
        """Fire the timers that come before `time`, then hand over the messages."""
        while (due := self._machine.timers.next) < time - 1e-6:
            self._handle(due, [])
        self._handle(time, messages)
        return self

    def says(self, start, end, text):
        """A VAD that is 0.1 s late, and 0.25 s at the end, with an STT that is ready by then."""
        self.at(start + 0.1, SpeechStarted(start))
        return self.at(end + 0.25, SpeechEnded(start, end), Transcript(text, True, start, end))

    def _handle(self, time, messages):
        made = [d for message in (*messages, Tick()) for d in self._machine.handle(message, time)]
        self.decisions += [(round(time, 3), decision) for decision in made]
        answers = [
            OverlapJudged(ask.overlap_id, OverlapAnswer(self._judge(ask)), ask.last, 0.0)
            for ask in made
            if isinstance(ask, AskOverlap)
        ]
        if answers:
            self._handle(time, answers)

    def made(self, kind):
        return [(time, each) for time, each in self.decisions if isinstance(each, kind)]

    @property
    def commits(self):
        return [(time, commit.text) for time, commit in self.made(TurnCommitted)]

    @property
    def first_trigger(self):
        return next(((t, a.trigger) for t, a in self.made(UserActivity) if a.trigger), None)

    @property
    def activity(self):
        return self.made(UserActivity)[-1][1]

    @property
    def is_at_rest(self):
        return self._machine.timers.next == math.inf and self.activity == UserActivity()
