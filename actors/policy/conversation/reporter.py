"""Tells the other actors how things stand at the end of a tick, if that has changed."""

from attrs import define, field

from ...messages.audio import AudioFrame
from ...messages.events import AgentState
from ...messages.speech import SetHoldAudio
from ...messages.turns import FloorView
from .agent_stack import AgentStack
from .ending import Ending, Phase
from .floor import Floor
from .presence import AGENT_STATES, Presence
from .shared import Shared
from .speech import Sound
from .turn_queue import TurnQueue
from .workload import ANY_WORK, KEEPS_USER_WAITING, Workload

_REMEMBERED_CHARACTERS = 400


@define
class Reporter:
    _shared: Shared
    _floor: Floor
    _agents: AgentStack
    _turns: TurnQueue
    _workload: Workload
    _ending: Ending
    _presence: Presence
    _view: FloorView = field(factory=FloorView)
    _said: str = ""
    _said_in: str = ""
    _hold_audio: AudioFrame | None = None

    def agent_said(self, speech_id: str, text: str) -> None:
        before = self._said if speech_id == self._said_in else ""
        self._said, self._said_in = (before + text)[-_REMEMBERED_CHARACTERS:], speech_id

    def tick(self) -> None:
        ending, workload = self._ending, self._workload
        if ending.phase is Phase.CLOSED:
            return
        # A state that would last only until a cut is confirmed, or the call is over, is skipped.
        winding_down = ending.closing and (ending.hung_up or not workload.has(ANY_WORK))
        if not workload.cut() and not winding_down:
            self._presence.set_agent(self._agent_state())
        self._presence.tick(busy=ending.closing or workload.has(KEEPS_USER_WAITING))
        self._show_floor()
        self._set_hold_audio()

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
        said = self._said if floor.user.turn_id is not None else self._view.agent_said
        if floor.view(said) != self._view:
            self._view = floor.view(self._said)
            self._shared.send(self._view)

    def _set_hold_audio(self) -> None:
        user, queue = self._floor.user, self._floor.queue
        waiting = self._workload.tool() and not self._ending.hung_up
        talking = user.speaking or user.deciding or any(s.heard or s.is_reply for s in queue)
        audio = self._agents.top.spec.hold_audio if waiting and not talking else None
        if audio is not self._hold_audio:
            self._hold_audio = audio
            self._shared.send(SetHoldAudio(audio))
