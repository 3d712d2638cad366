"""How a call ends: what is still waited for, and the totals that it ends with."""

from enum import Enum, auto

from attrs import define, field

from ...messages.commands import AgentIdle
from ...messages.events import Closed, MetricsCollected
from ...messages.metrics import Metrics, UsageTotals
from ...messages.reasons import Reason
from ...messages.turns import StopListening, UserActivity
from ..settings import voice_takes_turns
from ..usage import add_usage
from .agent_stack import AgentStack
from .floor import Floor
from .history import History
from .scheduler import SpeechScheduler
from .shared import Shared
from .steps import Steps
from .turn_queue import TurnQueue
from .workload import ANY_WORK, KEEPS_USER_WAITING, Workload

EXIT_GRACE = 1.0
"""What `on_exit` still gets when closing has used up its time."""
LAST_WORDS_WAIT = 2.0
"""How long a graceful close waits for a transcript that is on its way."""


class Phase(Enum):
    """A call goes through each of these, in this order."""

    OPEN = auto()
    DRAINING = auto()
    """Queued speech plays out. The user's words are stored, and get no reply."""
    LAST_WORDS = auto()
    """The turn detector has been asked for the words that it still holds."""
    FINISHING = auto()
    """Those words are being stored, and tools are returning."""
    EXITING = auto()
    """`on_exit` runs, and what it says plays out."""
    CLOSED = auto()


@define
class Idleness:
    """Those who wait for the agent to have nothing left to do."""

    _shared: Shared
    _floor: Floor
    _workload: Workload
    _reader_waits: bool = False
    _linger: float | None = None
    _since: float | None = None

    def tell_reader(self) -> None:
        self._reader_waits = True

    def close_after(self, linger: float) -> None:
        self._linger = linger

    def tick(self) -> bool:
        """Returns whether the input has ended and the agent has been idle for long enough."""
        if self._linger is None and not self._reader_waits:
            return False
        user, timers = self._floor.user, self._shared.timers
        timers.wake_at(self._workload.on_enter_deadline)
        turn_can_end = voice_takes_turns(self._shared.options) or user.speaking
        user_has_floor = user.holding or (user.turn_id is not None and turn_can_end)
        if user_has_floor or self._workload.has(ANY_WORK):
            self._since = None
            return False
        if self._reader_waits:
            self._reader_waits = False
            self._shared.send(AgentIdle())
        if self._linger is None:
            return False
        self._since = timers.now if self._since is None else self._since
        return timers.due(self._since + self._linger)


@define
class Ending:
    _shared: Shared
    _history: History
    _floor: Floor
    _agents: AgentStack
    _steps: Steps
    _scheduler: SpeechScheduler
    _turns: TurnQueue
    _workload: Workload
    idleness: Idleness
    phase: Phase = Phase.OPEN
    hung_up: bool = False
    """Nobody is listening any more. This can happen in any phase of closing."""
    _reason: str = ""
    _deadline: float = 0.0
    _usage: UsageTotals = field(factory=UsageTotals)

    @property
    def closing(self) -> bool:
        return self.phase is not Phase.OPEN

    def count(self, metrics: Metrics) -> None:
        self._usage = add_usage(self._usage, metrics)

    def close(self, reason: str, *, drain: bool) -> None:
        """The first reason and deadline stand. A later close can only hurry the call's end."""
        if self.phase is Phase.OPEN:
            self.phase, self._reason = Phase.DRAINING, reason
            self._deadline = self._shared.now + self._shared.options.timeouts.close
            self._steps.drop_suspended()
            self._agents.pop_to(1, Reason.CLOSED)
            self._floor.see_user(UserActivity())
            self._turns.close(hung_up=False)
        if not drain and not self.hung_up:
            self.hung_up = True
            self._scheduler.drop_all()
            self._turns.close(hung_up=True)
            if self.phase is Phase.LAST_WORDS:
                self._shared.send(StopListening())

    def listening_stopped(self) -> None:
        if self.phase is Phase.LAST_WORDS:
            self.phase = Phase.FINISHING

    def tick(self) -> None:
        if self.phase is Phase.OPEN and self.idleness.tick():
            self.close("end_of_input", drain=True)
        if self.phase in (Phase.OPEN, Phase.CLOSED):
            return
        timers = self._shared.timers
        timers.wake_at(self._workload.on_enter_deadline)
        if timers.due(self._deadline):
            self.close(self._reason, drain=False)
            self._steps.abandon()
            timers.wake_at(self._deadline + EXIT_GRACE)
        if self.phase is Phase.DRAINING and (self.hung_up or not self._workload.has(ANY_WORK)):
            self.phase = Phase.LAST_WORDS
            self._shared.send(StopListening(0.0 if self.hung_up else LAST_WORDS_WAIT))
        # A cut speech goes into history before the words that came after it.
        if self.phase in (Phase.FINISHING, Phase.EXITING) and not self._workload.cut():
            self._finish()

    def _finish(self) -> None:
        exiting = self._agents.exiting
        if self.hung_up:
            self._turns.store_all()
        if self._workload.has(KEEPS_USER_WAITING):
            return
        if exiting and not self._shared.timers.has_passed(self._deadline + EXIT_GRACE):
            return
        if self.phase is Phase.FINISHING and not exiting:
            self.phase = Phase.EXITING
            self._agents.begin_exit(max(self._deadline - self._shared.now, EXIT_GRACE))
        else:
            self.phase = Phase.CLOSED
            self._turns.store_all()
            self._shared.send(
                MetricsCollected(self._usage), Closed(self._reason, self._history.items)
            )
