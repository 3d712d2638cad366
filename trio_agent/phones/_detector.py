"""Decides who answered, and when a machine is ready for a message. It has no clock and no I/O."""

import math
from enum import Enum, auto
from typing import Literal, TypeAlias

from attrs import define, frozen

from ..actors.messages.audio import SpeechContinued, SpeechStarted, VADEvent
from ..actors.messages.transcripts import Transcript
from ..actors.policy.timers import Timers
from ._phrases import Cues, read_cues
from ._sounds import LONGEST_BEEP, Beep, BeepBegan, Music, Sound

Who: TypeAlias = Literal["human", "machine", "menu", "screening", "unknown"]

_SILENCE = 3.0
_AFTER_SCREENING = 45.0
"""A screener shows our words to its owner, who may take this long to pick up."""
_LONGEST_OPENING = 60.0
_LONGEST_NOISE = 20.0
_CLICK = 0.15
_ONE_WORD, _FEW_WORDS, _MONOLOGUE = 1.0, 3.0, 10.0
_LONG_GREETING = 4.0
_BEFORE_THEY_HEAR_US, _BETWEEN_SENTENCES = 0.5, 1.2
_WAIT_FOR_WORDS = 3.5
_WAIT_FOR_BEEP = 2.5
_AFTER_BEEP = 0.25
_SAME_PITCH = 5.0
_MAX_TEXT = 2000


@frozen
class Verdict:
    who: Who
    reason: str


@frozen
class StartMessage:
    """Say the voicemail message from its beginning."""


@frozen
class StopMessage:
    """The greeting had only paused."""


Decision: TypeAlias = Verdict | StartMessage | StopMessage


class Phase(Enum):
    OPENING = auto()
    SCREENED = auto()
    BEFORE_MESSAGE = auto()
    MESSAGE = auto()
    CONVERSATION = auto()


@define
class _Heard:
    """What the other side has done since `since`. Each phase starts with a new one."""

    since: float
    talk: float = 0.0
    speaking_from: float | None = None
    quiet_from: float | None = None
    finals: str = ""
    interim: str = ""
    words_until: float = -math.inf
    beep: Beep | None = None
    beeping_from: float | None = None
    unbroken_until: float = -math.inf
    """After a verdict, speech that begins by then goes on with the opening, and is no reply."""

    @property
    def text(self) -> str:
        return f"{self.finals} {self.interim}".strip()

    def stop_speaking(self, end: float) -> None:
        start, self.speaking_from = self.speaking_from, None
        if start is not None and start <= self.unbroken_until:
            self.unbroken_until = end + _BETWEEN_SENTENCES
        if start is not None and (end - start >= _CLICK or self.talk):
            self.talk, self.quiet_from = self.talk + max(end - start, 0.0), max(end, start)


def _may_be_ringing(beep: Beep) -> bool:
    """Europe's ringing tone, which a switchboard can play after it has answered."""
    return 390 < beep.pitch < 460 and beep.end - beep.start > 0.9


class AnswerDetector:
    """Tell it what is heard, and call `decide` after that and at `deadline`."""

    def __init__(self, *, has_vad: bool = True, has_stt: bool = True) -> None:
        self.phase = Phase.OPENING
        self._has_vad, self._has_stt = has_vad, has_stt
        self._timers = Timers()
        self._heard = _Heard(0.0)
        self._music = False
        self._voice_pitch = 0.0
        self._after_beep = False
        """The message that is being said began at a beep, and not at a guess."""

    @property
    def deadline(self) -> float:
        return self._timers.next

    def hear(self, sound: VADEvent | Transcript | Sound, now: float) -> None:
        heard = self._heard
        match sound:
            case Music(playing, at):
                self._music, heard.speaking_from = playing, None
                # What came before the music was an announcement, and whoever follows starts anew.
                if not playing:
                    self._heard = _Heard(at)
            case _ if self._music:
                pass
            case BeepBegan(start):
                heard.beeping_from = start
            case Beep(_, _, pitch) if abs(pitch - self._voice_pitch) < _SAME_PITCH:
                heard.beeping_from = None
            case Beep():
                heard.beep, heard.beeping_from = sound, None
                heard.stop_speaking(sound.start)  # A VAD may take the beep for a voice.
            case Transcript():
                self._hear_words(sound, now)
            case SpeechStarted(start) | SpeechContinued(start):
                if start >= max(heard.since, heard.beep.end if heard.beep else 0.0) - _CLICK / 2:
                    heard.speaking_from = start
            case _:
                heard.stop_speaking(sound.end)

    def _hear_words(self, words: Transcript, now: float) -> None:
        heard, end = self._heard, now if words.end is None else words.end
        if not self._has_vad and words.text:
            heard.talk += max(end - (heard.quiet_from or end - _ONE_WORD / 2), 0.0)
            heard.quiet_from = now
        if (tone := heard.beep) and not heard.talk and self.phase is Phase.OPENING:
            cues = read_cues(words.text)
            if cues.hello or cues.invites or cues.recorded or len(words.text.split()) > 2:
                # The STT found real words in it, so it was a voice, as in a simulated call.
                heard.beep, heard.speaking_from, self._voice_pitch = None, tone.start, tone.pitch
                heard.stop_speaking(tone.end)
        # With no voice since the phase began, these are late words, or an STT's idea of the beep.
        if end <= heard.since or not (heard.talk or heard.speaking_from is not None):
            return
        if words.is_final:
            heard.finals, heard.interim = f"{heard.finals} {words.text}"[-_MAX_TEXT:], ""
        elif words.text:
            heard.interim = words.text
        if words.is_final or words.text:
            heard.words_until = end if self._has_vad else now

    def hear_key(self, now: float) -> list[Decision]:
        """A key or typed text. Machines send neither, though some end a recording with a key."""
        if self.phase not in (Phase.OPENING, Phase.SCREENED):
            return []
        self._enter(Phase.CONVERSATION, now)
        return [Verdict("human", "a key or typed text")]

    def decide(self, now: float) -> list[Decision]:
        self._timers.now = now
        self._timers.restart()
        beeping = self._heard.beeping_from
        if self._music or (beeping is not None and not self._timers.due(beeping + LONGEST_BEEP)):
            return []
        before = self.phase
        cues = Cues() if before is Phase.CONVERSATION else read_cues(self._heard.text)
        match self.phase:
            case Phase.OPENING | Phase.SCREENED:
                decisions = self._accept(self._judge_opening(cues))
            case Phase.BEFORE_MESSAGE:
                decisions = self._await_recording(cues)
            case Phase.MESSAGE:
                decisions = self._listen_during_message(cues)
            case Phase.CONVERSATION:
                decisions = self._accept(self._judge_again())
        return decisions + (self.decide(now) if self.phase is not before else [])

    def _enter(self, phase: Phase, since: float) -> None:
        self.phase, self._heard = phase, _Heard(since)

    def _accept(self, verdict: Verdict | None) -> list[Decision]:
        if verdict is None:
            return []
        heard, now = self._heard, self._timers.now
        if verdict.who == "machine":
            self.phase = Phase.BEFORE_MESSAGE
            self._heard = _Heard(now, quiet_from=heard.quiet_from, beep=heard.beep)
        elif verdict.who == "screening":
            self._enter(Phase.SCREENED, now)
        else:
            self.phase, heard.beep = Phase.CONVERSATION, None
            heard.unbroken_until = now + _BEFORE_THEY_HEAR_US
        return [verdict]

    def _quiet_for(self, seconds: float) -> bool:
        heard = self._heard
        last = heard.since if heard.quiet_from is None else heard.quiet_from
        return heard.speaking_from is None and self._timers.due(last + seconds)

    def _words_are_in(self) -> bool:
        heard = self._heard
        covered = heard.quiet_from is not None and heard.words_until >= heard.quiet_from - 0.25
        return not self._has_stt or covered or self._quiet_for(_WAIT_FOR_WORDS)

    def _judge_opening(self, cues: Cues) -> Verdict | None:
        heard, due = self._heard, self._timers.due
        if beep := self._closing_beep(cues):
            if not heard.talk:
                silent = due(beep.end + _WAIT_FOR_BEEP)
                return Verdict("machine", "a beep, and then silence") if silent else None
            # A screener beeps too, but a machine soon stops recording if it hears nothing.
            ready = due(beep.end + _AFTER_BEEP) and (self._words_are_in() or due(beep.end + 1))
            return Verdict("machine", "a greeting, and then a beep") if ready else None
        if heard.speaking_from is not None:
            if not heard.text and self._has_stt and due(heard.speaking_from + _LONGEST_NOISE):
                return Verdict("unknown", "a long sound with no words")
            if due(heard.since + _LONGEST_OPENING):
                return Verdict("menu" if cues.menu else "unknown", "the opening did not end")
            return None
        if not heard.talk:
            patience = _AFTER_SCREENING if self.phase is Phase.SCREENED else _SILENCE
            return Verdict("unknown", "nobody spoke") if self._quiet_for(patience) else None
        pause, verdict = self._weigh(cues)
        # One word needs no transcript, so that a slow STT does not keep a person waiting.
        urgent = heard.talk <= _ONE_WORD and self.phase is Phase.OPENING
        if not self._quiet_for(pause) or not (urgent or self._words_are_in()):
            return None
        if self.phase is Phase.SCREENED and self._is_screener(verdict, cues):
            self._enter(Phase.SCREENED, self._timers.now)
            return self._judge_opening(Cues())
        return verdict

    def _is_screener(self, verdict: Verdict, cues: Cues) -> bool:
        """As in "Thanks. Please stay on the line.\""""
        thanks = verdict.who == "human" and self._heard.text.lower().startswith("thank")
        waits = (thanks or cues.hold) and not (cues.invites or cues.hello or cues.machine)
        return waits or verdict.who == "screening"

    def _weigh(self, cues: Cues) -> tuple[float, Verdict]:
        """The verdict if they say no more, and the pause that shows it. Doubt waits longer."""
        talk = self._heard.talk
        if cues.screening and not cues.records:
            return 1.0, Verdict("screening", "it asked who is calling, and why")
        if cues.machine and (cues.records or not cues.invites):
            return 1.2, Verdict("machine", "the words of a recorded greeting")
        if cues.menu:
            return 1.5, Verdict("menu", "it offered choices")
        if cues.hold and not cues.invites:
            return 1.5, Verdict("menu", "it asked us to hold")
        if cues.invites or cues.hello or (talk <= _ONE_WORD and not cues.hints):
            return 0.7, Verdict("human", "a greeting, and then a wait for an answer")
        if cues.hints > 1 or talk > _MONOLOGUE or (cues.absence > 1 and talk > _LONG_GREETING):
            return _WAIT_FOR_BEEP, Verdict("machine", "a long greeting that asked for no answer")
        pause = 2.0 if cues.hints or talk > _FEW_WORDS else 1.0
        return pause, Verdict("human", "nothing showed that it was a recording")

    def _closing_beep(self, cues: Cues) -> Beep | None:
        """The beep, if it is the last thing heard and may be the one that starts a recording."""
        heard, beep = self._heard, self._heard.beep
        # If talk went on, it only marked a line that is recorded.
        if beep is None or heard.speaking_from is not None or (heard.quiet_from or 0) > beep.end:
            return None
        if cues.machine:
            return beep
        is_other = cues.screening or cues.menu or cues.hold or _may_be_ringing(beep)
        return None if is_other or 0 < heard.talk <= _ONE_WORD else beep

    def _judge_again(self) -> Verdict | None:
        """A greeting began like a person, or a menu or a person put us through to voicemail."""
        heard, beep = self._heard, self._heard.beep
        if heard.quiet_from is None or heard.speaking_from is not None:
            return None
        unbroken = heard.quiet_from < heard.unbroken_until and heard.talk > _ONE_WORD
        if beep is not None and not 0 <= beep.end - heard.quiet_from < 5:
            beep = None
        if not (unbroken or beep):
            return None
        cues = read_cues(heard.text[-160:])
        doubtful = unbroken and not (cues.invites or cues.hello or cues.menu or cues.hold)
        if beep and (cues.records or (doubtful and not _may_be_ringing(beep))):
            return Verdict("machine", "a greeting, and then a late beep")
        if doubtful and cues.machine and self._quiet_for(_WAIT_FOR_BEEP):
            return Verdict("machine", "it went on with the words of a recorded greeting")
        return None

    def _await_recording(self, cues: Cues) -> list[Decision]:
        heard, beep = self._heard, self._heard.beep
        if beep is not None:
            return self._start_message(beep) if self._timers.due(beep.end + _AFTER_BEEP) else []
        if (cues.hello or cues.invites) and not cues.recorded and self._quiet_for(0.7):
            return self._accept(Verdict("human", "a person picked up"))
        endless = self._timers.due(heard.since + _LONGEST_OPENING)
        return self._start_message(None) if endless or self._quiet_for(_WAIT_FOR_BEEP) else []

    def _start_message(self, beep: Beep | None) -> list[Decision]:
        self._after_beep = beep is not None
        self._enter(Phase.MESSAGE, self._timers.now)
        return [StartMessage()]

    def _listen_during_message(self, cues: Cues) -> list[Decision]:
        heard = self._heard
        if not self._after_beep and (heard.beep or cues.recorded):
            self.phase = Phase.BEFORE_MESSAGE
            return [StopMessage()]
        if cues.recorded:
            if self._quiet_for(1.0):  # As in "You have ten seconds left."
                self._enter(Phase.MESSAGE, self._timers.now)
            return []
        spoke = bool(heard.text) if self._has_stt else heard.talk > 2 * _CLICK
        if spoke and (cues.hello or cues.invites or self._quiet_for(0.5)):
            return self._accept(Verdict("human", "a person picked up"))
        return []
