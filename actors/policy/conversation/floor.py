"""Who has the floor: the queue of speeches, and their holds, pauses, resumes and cuts."""

import math
from collections.abc import Mapping

from attrs import define, field

from ...messages.events import AgentFalseInterruption
from ...messages.reasons import Reason
from ...messages.speech import CutSpeech, Gate, SetGate, SetVolume
from ...messages.turns import EndTurn, FloorView, UserActivity
from ..settings import voice_takes_turns
from .history import History
from .shared import Shared
from .speech import Speech

GATE_MOVES: Mapping[tuple[Gate | None, Gate], Reason | None] = {
    (None, "open"): Reason.FLOOR_FREE,
    (None, "held"): Reason.USER_SPEAKING,
    (None, "paused"): None,
    ("open", "held"): Reason.USER_SPEAKING,
    ("open", "paused"): None,
    ("held", "open"): Reason.USER_SILENT,
    ("held", "paused"): None,
    ("paused", "open"): Reason.FALSE_INTERRUPTION,
    ("paused", "held"): Reason.USER_SPEAKING,
}
"""Every move of the speech that has the floor, and its reason. A pause takes its trigger's."""

GREETING_COLLISION = 0.5
"""A user who is heard this soon after a greeting began is not answering it."""


@define
class Floor:
    _shared: Shared
    _history: History
    queue: list[Speech] = field(factory=list)
    cutting: dict[str, Speech] = field(factory=dict)
    """Cut speeches, until playout has said how much of each was heard."""
    user: UserActivity = field(factory=UserActivity)
    reported_user: UserActivity = field(factory=UserActivity)
    """The same, but also while `hold_turns` makes the user count as silent."""
    left_at: float = 0.0
    """When a speech that had been heard last left the floor."""
    _played_out: bool = False
    """The last speech to leave the floor was not cut."""
    _newly_triggered: bool = False
    """A trigger counts at its first tick, even if its sound is over by then."""
    _interruption_open: bool = False
    """A pause has led to neither a cut nor `agent_false_interruption` yet."""
    _first_spoke_at: float = -math.inf
    _volume: float = 1.0

    @property
    def head(self) -> Speech | None:
        return self.queue[0] if self.queue else None

    def find(self, speech_id: str) -> Speech | None:
        queued = next((speech for speech in self.queue if speech.id == speech_id), None)
        return queued or self.cutting.get(speech_id)

    def is_protected(self, speech: Speech) -> bool:
        return not (speech.ask.allow_interruptions and self._shared.options.interruption.enabled)

    def see_user(self, user: UserActivity) -> None:
        self.reported_user = user
        if self._shared.options.hold_turns:
            user = UserActivity()
        is_new = self.user.trigger is None or self.user.turn_id != user.turn_id
        self._newly_triggered |= user.trigger is not None and is_new
        if user.turn_id not in (None, self.user.turn_id) and (head := self.head):
            began = head.times.get("started", math.inf)
            is_early = self._shared.now < began + GREETING_COLLISION
            if head.is_greeting and is_early and self._voice_counts:
                head.spare(user.turn_id)
        self.user = user

    def audio_started(self) -> None:
        if self._first_spoke_at == -math.inf:
            self._first_spoke_at = self._shared.now

    def add(self, speech: Speech) -> None:
        self.queue.append(speech)

    def add_next(self, speech: Speech) -> None:
        """Ahead of all but the speech that has the floor."""
        self.queue.insert(0 if self._gate is None else 1, speech)

    def cut(self, speech: Speech, reason: Reason, *, listener_gone: bool = False) -> None:
        if speech is self.head:
            self._played_out = False
        self.queue.remove(speech)
        speech.cut(reason)
        self.cutting[speech.id] = speech
        self._shared.send(CutSpeech(speech.id, reason, listener_gone))

    def remove(self, speech: Speech) -> None:
        if speech.heard:
            self.left_at = self._shared.now
        if self.cutting.pop(speech.id, None) is None:
            self.queue.remove(speech)
            self._played_out = True

    def hear_final(self, turn_id: int) -> None:
        if self._voice_counts and not self._warming_up():
            self._cut_head(turn_id, Reason.USER_WORDS)

    def yield_to_turn(self, reason: Reason) -> None:
        """A committed turn cuts the speech, and drops the replies that wait behind it."""
        turn_id = self.user.turn_id
        if self.head is not None and _outlasts(self.head, turn_id):
            # Its pause did lead to a turn, so the resume is no false interruption.
            self._interruption_open = False
        self._cut_head(turn_id, reason)
        for speech in [each for each in self.queue if each.is_reply]:
            if not self.is_protected(speech) and not _outlasts(speech, turn_id):
                self.cut(speech, reason)

    def _cut_head(self, turn_id: int | None, reason: Reason) -> None:
        head = self.head
        if head is None or not self._is_exposed(head, turn_id) or _outlasts(head, turn_id):
            return
        self._interruption_open = False
        self.cut(head, reason)
        for speech in self.queue:
            if not speech.is_reply:
                speech.spare(turn_id)

    def _is_exposed(self, speech: Speech, turn_id: int | None) -> bool:
        spared = turn_id is not None and speech.spared_by == turn_id and not speech.heard
        return not self.is_protected(speech) and not spared

    @property
    def _voice_counts(self) -> bool:
        return voice_takes_turns(self._shared.options)

    @property
    def _warm_at(self) -> float:
        """Until the echo canceller has settled, the user's sound may be the agent's own."""
        return self._first_spoke_at + self._shared.options.aec_warmup_duration

    def _warming_up(self) -> bool:
        return not self._shared.timers.has_passed(self._warm_at)

    def tick(self) -> None:
        self._shared.timers.wake_at(self._warm_at)
        if self._interruption_open and (self.user.turn_id is None or not self._voice_counts):
            self._interruption_open = False
            self._shared.send(AgentFalseInterruption(resumed=self._gate == "paused"))
        head, options = self.head, self._shared.options.interruption
        if head and head.heard and not options.resume_false_interruption and self._triggered(head):
            self._cut_head(self.user.turn_id, self._trigger)
        if (head := self.head) and head.generation is not None:
            self._set_gate(head)
        self._duck()
        self._newly_triggered = False

    @property
    def _gate(self) -> Gate | None:
        return self.head.gate if self.head else None

    @property
    def _trigger(self) -> Reason:
        return self.user.trigger or Reason.USER_SPEECH

    def expire_silence(self) -> None:
        """End a turn that has stayed silent and undecided, which resumes what it paused."""
        user = self.user
        if user.turn_id is None or user.speaking or user.deciding:
            return
        timeout = self._shared.options.interruption.false_interruption_timeout
        if self._shared.timers.due(user.silent_since + timeout):
            self._shared.send(EndTurn(user.turn_id, user.silent_since))
            self.user = UserActivity(holding=user.holding)

    def _triggered(self, speech: Speech) -> bool:
        user = self.user
        is_live = user.speaking or user.deciding or self._newly_triggered
        exposed = self._voice_counts and self._is_exposed(speech, user.turn_id)
        return user.trigger is not None and is_live and exposed and not self._warming_up()

    def _set_gate(self, speech: Speech) -> None:
        user, old, protected = self.user, self._gate, self.is_protected(speech)
        # An STT can commit one turn while the sound of the next is going on.
        has_floor = user.turn_id is not None or user.speaking
        still_paused = old == "paused" and has_floor and not protected
        # The turn waits for a protected speech, so that speech must not wait for the turn.
        spared = user.deciding and not (protected or self._is_exposed(speech, user.turn_id))
        gate: Gate = "open"
        if (still_paused and self._voice_counts) or self._triggered(speech):
            gate = "paused"
        elif not speech.heard and (user.holding or (spared and self._voice_counts)):
            gate = "held"
        if gate == old:
            return
        reason = GATE_MOVES[old, gate] or self._trigger
        playback = speech.playback or speech.take_floor(self._history.reserve())
        playback.set_gate(gate, self._shared.now)
        self._interruption_open |= gate == "paused"
        self._shared.send(SetGate(speech.id, gate, reason))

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
        volume = self._shared.options.interruption.duck_volume if ducks else 1.0
        if volume != self._volume:
            self._volume = volume
            self._shared.send(SetVolume(volume))

    def view(self, agent_said: str) -> FloorView:
        if (head := self.head) is None:
            return FloorView(previous_played_out=self._played_out, agent_said=agent_said)
        heard = head.playback if head.heard else None
        return FloorView(
            speech_id=head.id,
            phase=("paused" if heard.gate == "paused" else "playing") if heard else "unheard",
            protected=self.is_protected(head),
            since=heard.since if heard else 0.0,
            previous_played_out=self._played_out,
            agent_said=agent_said,
        )


def _outlasts(speech: Speech, turn_id: int | None) -> bool:
    """A greeting waits for a turn that met it at its start, and then goes on."""
    met = turn_id is not None and speech.spared_by == turn_id
    return speech.is_greeting and (met or not speech.heard)
