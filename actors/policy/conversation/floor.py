"""Who has the floor: the queue of speeches, and their holds, pauses, resumes and cuts."""

from collections.abc import Mapping

from attrs import define, field

from ...messages.commands import Command
from ...messages.events import AgentFalseInterruption
from ...messages.options import Options
from ...messages.speech import CutSpeech, Gate, SetGate, SetVolume
from ...messages.turns import EndTurn, FloorView, UserActivity
from ..timers import Timers
from .history import History
from .speech import Playback, Speech

GATE_MOVES: Mapping[tuple[Gate | None, Gate], str | None] = {
    (None, "open"): "floor_free",
    (None, "held"): "user_speaking",
    (None, "paused"): None,
    ("open", "held"): "user_speaking",
    ("open", "paused"): None,
    ("held", "open"): "user_silent",
    ("held", "paused"): None,
    ("paused", "open"): "false_interruption",
    ("paused", "held"): "user_speaking",
}
"""Every move of the speech that has the floor, and its reason. A pause takes its trigger's."""


@define
class Floor:
    options: Options
    _timers: Timers
    _out: list[Command]
    _history: History
    queue: list[Speech] = field(factory=list)
    cutting: dict[str, Speech] = field(factory=dict)
    """Cut speeches, until playout has said how much of each was heard."""
    user: UserActivity = field(factory=UserActivity)
    played_out: bool = False
    _newly_triggered: bool = False
    _interruption_open: bool = False
    _first_spoke_at: float | None = None
    _volume: float = 1.0

    @property
    def head(self) -> Speech | None:
        return self.queue[0] if self.queue else None

    def find(self, speech_id: str) -> Speech | None:
        queued = next((speech for speech in self.queue if speech.id == speech_id), None)
        return queued or self.cutting.get(speech_id)

    def is_protected(self, speech: Speech) -> bool:
        return not (speech.ask.allow_interruptions and self.options.interruption.enabled)

    def see_user(self, user: UserActivity) -> None:
        is_new = self.user.trigger is None or self.user.turn_id != user.turn_id
        self._newly_triggered |= user.trigger is not None and is_new
        self.user = user

    def audio_started(self, speech: Speech) -> None:
        now = self._timers.now
        if self._first_spoke_at is None:
            self._first_spoke_at = now
        if (playback := speech.playback) is None:
            return
        if not playback.heard:
            playback.heard, playback.since, speech.times["started"] = True, now, now
        playback.audible = True
        if playback.gate == "held":
            playback.gate = "open"

    def cut(self, speech: Speech, reason: str, *, listener_gone: bool = False) -> None:
        if speech is self.head:
            self.played_out = False
        self.queue.remove(speech)
        speech.cut_reason = reason
        self.cutting[speech.id] = speech
        self._out.append(CutSpeech(speech.id, reason, listener_gone))

    def remove(self, speech: Speech) -> None:
        if self.cutting.pop(speech.id, None) is None:
            self.queue.remove(speech)
            self.played_out = True

    def hear_final(self, turn_id: int) -> None:
        if self._voice_counts and not self._warming_up():
            self._cut_head(turn_id, "user_words")

    def yield_to_turn(self, reason: str) -> None:
        """A committed turn cuts the speech, and drops the replies that wait behind it."""
        self._cut_head(self.user.turn_id, reason)
        for speech in [each for each in self.queue if each.is_reply]:
            if not self.is_protected(speech):
                self.cut(speech, reason)

    def _cut_head(self, turn_id: int | None, reason: str) -> None:
        head = self.head
        if head is None or not self._is_exposed(head, turn_id):
            return
        self._interruption_open = False
        self.cut(head, reason)
        for speech in self.queue:
            if not speech.is_reply:
                speech.spared_by = turn_id

    def _is_exposed(self, speech: Speech, turn_id: int | None) -> bool:
        spared = turn_id is not None and speech.spared_by == turn_id and not speech.heard
        return not self.is_protected(speech) and not spared

    @property
    def _voice_counts(self) -> bool:
        """Only the application ends a manual turn, so no speech may wait for one."""
        return self.options.turn_detection != "manual"

    def _warming_up(self) -> bool:
        if self._first_spoke_at is None:
            return False
        return not self._timers.due(self._first_spoke_at + self.options.aec_warmup_duration)

    def tick(self) -> None:
        if self._interruption_open and (self.user.turn_id is None or not self._voice_counts):
            self._interruption_open = False
            self._out.append(AgentFalseInterruption(resumed=self._gate == "paused"))
        head, options = self.head, self.options.interruption
        if head and head.heard and not options.resume_false_interruption and self._triggered(head):
            self._cut_head(self.user.turn_id, self.user.trigger or "")
        if (head := self.head) and head.work is not None:
            self._set_gate(head)
        self._duck()
        self._newly_triggered = False

    @property
    def _gate(self) -> Gate | None:
        return self.head.playback.gate if self.head and self.head.playback else None

    def expire_silence(self) -> None:
        """End a turn that has stayed silent and undecided, which resumes what it paused."""
        user = self.user
        if user.turn_id is None or user.speaking or user.deciding:
            return
        if self._timers.due(
            user.silent_since + self.options.interruption.false_interruption_timeout
        ):
            self._out.append(EndTurn(user.turn_id, user.silent_since))
            self.user = UserActivity(holding=user.holding)

    def _triggered(self, speech: Speech) -> bool:
        user = self.user
        is_live = user.speaking or user.deciding or self._newly_triggered
        exposed = self._voice_counts and self._is_exposed(speech, user.turn_id)
        return user.trigger is not None and is_live and exposed and not self._warming_up()

    def _set_gate(self, speech: Speech) -> None:
        user, old, protected = self.user, self._gate, self.is_protected(speech)
        still_paused = old == "paused" and user.turn_id is not None and not protected
        # The turn waits for a protected speech, so that speech must not wait for the turn.
        spared = user.deciding and not (protected or self._is_exposed(speech, user.turn_id))
        gate: Gate = "open"
        if (still_paused and self._voice_counts) or self._triggered(speech):
            gate = "paused"
        elif not speech.heard and (user.holding or (spared and self._voice_counts)):
            gate = "held"
        if gate == old:
            return
        reason = GATE_MOVES[old, gate] or user.trigger or ""
        playback = speech.playback = speech.playback or Playback(self._history.reserve())
        playback.gate = gate
        if gate == "open":
            playback.since = self._timers.now
        self._interruption_open |= gate == "paused"
        self._out.append(SetGate(speech.id, gate, reason))

    def _duck(self) -> None:
        head, user = self.head, self.user
        ducks = (
            head is not None
            and head.heard
            and user.speaking
            and user.holding
            and not self.is_protected(head)
            and not self._warming_up()
        )
        volume = self.options.interruption.duck_volume if ducks else 1.0
        if volume != self._volume:
            self._volume = volume
            self._out.append(SetVolume(volume))

    def view(self, agent_said: str) -> FloorView:
        if (head := self.head) is None:
            return FloorView(previous_played_out=self.played_out, agent_said=agent_said)
        heard = head.playback if head.heard else None
        return FloorView(
            speech_id=head.id,
            phase=("paused" if heard.gate == "paused" else "playing") if heard else "unheard",
            protected=self.is_protected(head),
            since=heard.since if heard else 0.0,
            previous_played_out=self.played_out,
            agent_said=agent_said,
        )
