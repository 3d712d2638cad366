"""Tells the other actors how things stand at the end of a tick, if that has changed."""

from attrs import define, field

from ...messages.audio import AudioFrame
from ...messages.commands import SilentWait
from ...messages.events import AgentState
from ...messages.speech import SetBackgroundAudio, SetHoldAudio
from ...messages.turns import FloorView
from .agent_stack import AgentStack
from .ending import Ending, Phase
from .floor import Floor
from .presence import AGENT_STATES, Presence
from .shared import Shared
from .speech import Sound
from .steps import Steps
from .turn_queue import TurnQueue
from .workload import ANY_WORK, CHANGES_HISTORY, KEEPS_USER_WAITING, Workload

_REMEMBERED_CHARACTERS = 400


@define
class Reporter:
    _shared: Shared
    _floor: Floor
    _agents: AgentStack
    _steps: Steps
    _turns: TurnQueue
    _workload: Workload
    _ending: Ending
    presence: Presence
    _view: FloorView = field(factory=FloorView)
    _said: tuple[str, str] = ("", "")
    """The latest speech's id, and its last words."""
    _hold_audio: AudioFrame | None = None
    _background: AudioFrame | None = None
    _waited_for: tuple[str, ...] = ()

    def agent_said(self, speech_id: str, text: str) -> None:
        before = self._said[1] if speech_id == self._said[0] else ""
        self._said = speech_id, (before + text)[-_REMEMBERED_CHARACTERS:]

    def tick(self) -> None:
        ending, workload = self._ending, self._workload
        if ending.phase is Phase.CLOSED:
            return
        # A state that would last only until a cut is confirmed, or the call is over, is skipped.
        winding_down = ending.closing and (ending.hung_up or not workload.has(ANY_WORK))
        if not workload.cut() and not winding_down:
            self.presence.set_agent(self._agent_state())
        listening = not ending.closing and not self._shared.options.hold_turns
        self.presence.tick(busy=not listening or workload.has(KEEPS_USER_WAITING))
        self._show_floor()
        self._set_hold_audio()
        self._set_background_audio()
        self._tell_of_silence()

    def _agent_state(self) -> AgentState:
        playback = self._floor.head.playback if self._floor.head else None
        has_reply = any(speech.is_reply for speech in self._floor.queue)
        thinking = has_reply or self._workload.follow_up() or self._turns.is_thinking
        facts = {
            "paused": playback is not None and playback.gate == "paused",
            "audio plays": playback is not None and playback.sound is Sound.PLAYING,
            "a reply is on its way": thinking,
        }
        return next((state for fact, state in AGENT_STATES if facts[fact]), "listening")

    def _show_floor(self) -> None:
        floor = self._floor
        # The agent's words change all the time, and matter only while the user has a turn open.
        said = self._said[1] if floor.user.turn_id is not None else self._view.agent_said
        if floor.view(said) != self._view:
            self._view = floor.view(self._said[1])
            self._shared.send(self._view)

    def _set_hold_audio(self) -> None:
        user, queue = self._floor.user, self._floor.queue
        waiting = self._workload.tool() and not self._ending.hung_up
        talking = user.speaking or user.deciding or any(s.heard or s.is_reply for s in queue)
        audio = self._agents.top.spec.hold_audio if waiting and not talking else None
        if audio is not self._hold_audio:
            self._hold_audio = audio
            self._shared.send(SetHoldAudio(audio))

    def _set_background_audio(self) -> None:
        """An agent that has none leaves the last one's playing."""
        own = self._agents.top.spec.background_audio
        audio = None if self._ending.hung_up else self._background if own is None else own
        if audio is not self._background:
            self._background = audio
            self._shared.send(SetBackgroundAudio(audio))

    def _tell_of_silence(self) -> None:
        user, waited_for = self._floor.user, self._steps.waited_for
        if waited_for and (user.speaking or user.deciding or self._workload.has(CHANGES_HISTORY)):
            waited_for = ()
        if waited_for != self._waited_for:
            self._waited_for = waited_for
            self._shared.send(SilentWait(waited_for))
