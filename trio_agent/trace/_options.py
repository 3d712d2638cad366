"""The options that were in force in a recorded call."""

from collections.abc import Mapping
from typing import Any

import attrs

from ..actors.messages.agents import AgentSpec
from ..actors.messages.options import check_options, flatten
from ..actors.policy.settings import resolve_options
from ._call import latest
from ._fields import Record
from ._reader import Trace
from ._replay.providers import RecordedProviders


def resolved(
    header: Record, spec: Record, own: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Every option, for an agent with `own` options, after `changes` to the session's."""
    stages = RecordedProviders(None).stages(spec)
    agent = AgentSpec("", None, stages, options=check_options(own))  # type: ignore[arg-type]
    line = {"aec_warmup_duration": 3.0} if header["hears_itself"] else {}
    session = check_options({**header["options"], **changes})
    return flatten(attrs.asdict(resolve_options(agent, session, line)))


class OptionsInForce:
    def __init__(self, trace: Trace, settings: Mapping[str, Any]) -> None:
        """`settings` are a replay's, and win over all that the call set."""
        self._header, self._settings = trace.header, settings
        self._states: list[Record] = []
        specs: dict[str, Record] = {}
        spec: Record | None = None
        changes: Record = {}
        for record in trace.of_type("agent", "item", "update_options"):
            if record["type"] == "agent":
                specs[record["name"]] = record
                spec = record if spec is None or spec["agent"] == record["agent"] else spec
            elif record["type"] == "update_options":
                changes = changes | record["options"]
            elif record["kind"] == "agent":
                spec = specs.get(record["text"], spec)
            else:
                continue
            if spec is not None:
                self._states.append({"t": record["t"], "spec": spec, "changes": changes})

    def at(self, t: float) -> Mapping[str, Any]:
        if not self._states:
            return {}
        state = latest(self._states, t) or self._states[0]
        if "values" not in state:
            spec = state["spec"]
            own = {**spec["options"], **self._settings}
            state["values"] = resolved(self._header, spec, own, state["changes"])
        values: Mapping[str, Any] = state["values"]
        return values
