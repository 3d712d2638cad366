"""A scripted conversation, and what must come of it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from attrs import field, frozen

from .._files import read_toml
from .._settings import blame, check_keys, construct
from ..actors.errors import ConfigError
from ..actors.messages.options import check_options
from ..providers.scripted import Reply, Utterance
from ..providers.scripted._script import entries, is_time


@frozen(kw_only=True)
class Action:
    at: float = field(validator=is_time)
    do: Literal["interrupt", "say", "text", "keys", "commit", "hang_up", "close"]
    text: str = ""
    protected: bool = False

    def __attrs_post_init__(self) -> None:
        if self.do in ("say", "text", "keys") and not self.text.strip():
            raise ConfigError(f"do = {self.do!r} needs 'text'")


@frozen(kw_only=True)
class ScriptedTool:
    name: str
    parameters: Mapping[str, str] = field(factory=dict)
    returns: Any = None
    raises: str | None = None
    delay: float = field(default=0.0, validator=is_time)
    prompt: str | None = None
    handoff: str | None = None
    ignore_on_enter: bool = False


@frozen(kw_only=True)
class TurnHook:
    say: str | None = None
    delay: float = field(default=0.0, validator=is_time)


@frozen(kw_only=True)
class AgentScript:
    instructions: str = ""
    greeting: str | None = None
    greeting_prompt: str | None = None
    turn_hook: Mapping[str, Any] | None = None
    options: Mapping[str, Any] = field(factory=dict, converter=check_options)


@frozen(kw_only=True)
class Scenario:
    about: str = ""
    rules: Sequence[str] = ()
    until: float | None = field(default=None, validator=is_time)
    options: Mapping[str, Any] = field(factory=dict)
    agent: AgentScript = AgentScript()
    agents: Mapping[str, AgentScript] = field(factory=dict)
    user: Sequence[Utterance] = ()
    reply: Sequence[Reply] = ()
    tool: Sequence[ScriptedTool] = ()
    action: Sequence[Action] = ()
    vad: Mapping[str, Any] = field(factory=dict)
    stt: Mapping[str, Any] = field(factory=dict)
    tts: Mapping[str, Any] = field(factory=dict)
    overlap: Mapping[str, Any] | None = None
    expect: Mapping[str, Any] = field(factory=dict)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        table = read_toml(path, "scenario")
        with blame(path):
            check_keys(table, [each.name for each in cls.__attrs_attrs__])
            lists = {"user": Utterance, "reply": Reply, "tool": ScriptedTool, "action": Action}
            for key, kind in lists.items():
                table[key] = entries(kind, key, table.get(key, ()))
            table["agent"] = construct(AgentScript, table.get("agent", {}), None)
            table["agents"] = {
                k: construct(AgentScript, v, None) for k, v in table.get("agents", {}).items()
            }
            return cls(**table)
