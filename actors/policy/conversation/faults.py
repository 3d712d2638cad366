"""What a provider's fault leads to: another order of its chain, a probe, an apology or a close."""

from attrs import define

from ...messages.speech import Probe, ProbeFailed, StageFailed, StageWorked
from ..health import Health
from .agent_stack import AgentStack
from .ending import Ending
from .scheduler import SpeechScheduler
from .shared import Shared


@define
class Faults:
    _shared: Shared
    _agents: AgentStack
    _scheduler: SpeechScheduler
    _ending: Ending
    _health: Health

    def note(self, fault: StageFailed) -> None:
        self._health.failed(fault.provider, self._shared.now, hung=fault.timed_out)
        # A speech's own apology waits until what it did produce has played.
        if fault.final and fault.speech_id is None:
            self.give_up(fault.stage)

    def note_outcome(self, report: StageWorked | ProbeFailed) -> None:
        if isinstance(report, StageWorked):
            self._health.worked(report.stage, report.provider)
        else:
            self._health.failed(report.provider, self._shared.now, hung=True)

    def give_up(self, stage: str) -> None:
        if not self._ending.closing:
            self._scheduler.apologise()
            self._health.failed_for_good(stage)
            if self._health.is_hopeless(stage):
                self._ending.close("error", drain=True)

    def tick(self) -> None:
        """A member of a chain that hung is tried in the background, never with a reply."""
        stages, shared = self._agents.top.spec.stages, self._shared
        for stage, chain in (("llm", stages.llm), ("tts", stages.tts)):
            for provider in chain if len(chain) > 1 else ():
                if shared.timers.due(self._health.probe_at(provider)):
                    self._health.probe_began(provider)
                    shared.send(Probe(stage, provider, stages.language, shared.options.timeouts))  # type: ignore[arg-type]
