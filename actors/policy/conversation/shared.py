"""What every part of the conversation works with."""

from attrs import define, field

from ...messages.agents import AgentSpec
from ...messages.commands import AgentChanged, Command
from ...messages.options import Options, Overrides
from ...messages.turns import Configure
from ..settings import resolve_options
from ..timers import Timers


@define
class Shared:
    """The time, the options in force, and the commands decided so far."""

    _session_options: Overrides
    _transport_options: Overrides
    timers: Timers = field(factory=Timers)
    options: Options = field(factory=Options)
    _resolved_for: AgentSpec | None = None
    _commands: list[Command] = field(factory=list)

    @property
    def now(self) -> float:
        return self.timers.now

    def send(self, *commands: Command) -> None:
        self._commands += commands

    def take_commands(self) -> list[Command]:
        commands, self._commands = self._commands, []
        return commands

    def update_options(self, values: Overrides) -> None:
        self._session_options = {**self._session_options, **values}
        self._resolved_for = None

    def configure(self, spec: AgentSpec) -> None:
        """Resolve the options for the agent in charge, and tell the others of a change."""
        if spec is not self._resolved_for:
            self._resolved_for = spec
            self.options = resolve_options(spec, self._session_options, self._transport_options)
            self.send(
                Configure(self.options, spec.stages, spec.has_turn_hook),
                AgentChanged(spec.behaviour, self.options),
            )
