"""What a simulated call did."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar, overload

import numpy as np
from attrs import frozen

from ..actors.errors import ConfigError
from ..actors.messages.audio import AudioFrame
from ..actors.messages.chat import ChatItem, LLMRequest
from ..actors.messages.events import AgentStateChanged, Closed, Event, UserStateChanged
from ..actors.ports import Transport
from ..providers.scripted._fields import entry
from . import _matching
from ._expect import Expect, event_pattern
from ._scenario import Scenario
from ._timeline import history_lines, timeline

E = TypeVar("E", bound=Event)

NEVER_ENDED = "never_ended"
_SHORTEST_SILENCE = 0.002


class ExpectationError(AssertionError):
    """A check failed. The message has the differences, then the timeline."""


@frozen(repr=False)
class Result:
    scenario: Scenario
    events: Sequence[Event]
    requests: Sequence[LLMRequest]
    """What the session's LLM was sent, retries and early replies included."""
    played: Sequence[AudioFrame]
    """The agent's audio as the caller heard it, each frame at its `start`."""
    transfers: Sequence[str]
    """The destinations that the caller was handed to."""
    userdata: Any

    @property
    def history(self) -> tuple[ChatItem, ...]:
        return self.find(Closed)[-1].history

    @property
    def close_reason(self) -> str:
        return self.find(Closed)[-1].reason

    @property
    def lines(self) -> list[str]:
        """The history as `user: ...`, `assistant: ...`, `call: ...` and `output: ...` lines."""
        return history_lines(self.history)

    @property
    def agent_states(self) -> list[str]:
        return [event.new_state for event in self.find(AgentStateChanged)]

    @property
    def user_states(self) -> list[str]:
        return [event.new_state for event in self.find(UserStateChanged)]

    @property
    def audio(self) -> AudioFrame:
        """All of `played` as one frame that starts at time zero."""
        rate = Transport.sample_rate
        places = [(round(frame.start * rate), frame.samples) for frame in self.played]
        samples = np.zeros(max((at + len(part) for at, part in places), default=0), np.int16)
        for at, part in places:
            samples[at : at + len(part)] += part
        return AudioFrame(samples, rate)

    @property
    def audible(self) -> list[tuple[float, float]]:
        """The start and the end of each stretch of sound in `audio`."""
        audio = self.audio
        times = np.flatnonzero(audio.samples) / audio.sample_rate
        stretches = np.split(times, np.flatnonzero(np.diff(times) > _SHORTEST_SILENCE) + 1)
        return [(round(float(s[0]), 3), round(float(s[-1]), 3)) for s in stretches if len(s)]

    @overload
    def find(self, kind: type[E], **fields: Any) -> list[E]: ...
    @overload
    def find(self, kind: str, **fields: Any) -> list[Any]: ...
    def find(self, kind: str | type[Event], **fields: Any) -> list[Any]:
        """The events of this type whose fields match, as they would in `[expect]`."""
        pattern = event_pattern({"type": kind if isinstance(kind, str) else kind.type, **fields})
        within = self.scenario.expect.within
        return [event for event in self.events if _matching.event_fits(pattern, event, within)]

    def times(self, kind: str | type[Event], **fields: Any) -> list[float]:
        """When those events came, to the millisecond."""
        return [round(event.t, 3) for event in self.find(kind, **fields)]

    def timeline(self, *, everything: bool = False) -> str:
        """The script and the events, a line each. `everything` adds metrics and single words."""
        return timeline(self.scenario, self.events, everything=everything)

    def differences(self, **expect: Any) -> list[str]:
        """How the call differs from these `[expect]` keys, or with none, from the scenario's."""
        want = entry(Expect, expect) if expect else self.scenario.expect
        endless = ["the agent never fell silent"] if self.close_reason == NEVER_ENDED else []
        return [
            *endless,
            *_matching.sequence_differences("history", want.history, self.lines),
            *_matching.sequence_differences("agent_states", want.agent_states, self.agent_states),
            *_matching.sequence_differences("user_states", want.user_states, self.user_states),
            *_matching.event_differences(want, self.events),
            *_matching.request_differences(want, self.requests),
        ]

    def check(self, **expect: Any) -> Self:
        """Raise `ExpectationError` unless the scenario's `[expect]` and these keys both hold."""
        __tracebackhide__ = True
        if self.scenario.expect.is_empty and entry(Expect, expect).is_empty:
            raise ConfigError("nothing to check: give the scenario or check() an expectation")
        found = self.differences() + (self.differences(**expect) if expect else [])
        if found:
            raise ExpectationError("\n".join([*dict.fromkeys(found), "", self.timeline()]))
        return self

    def __repr__(self) -> str:
        return f"<Result of {len(self.events)} events: {self.lines}>"
