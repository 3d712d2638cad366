"""A scripted conversation, and what must come of it."""

# ruff: noqa: RUF009 - these calls make attrs fields

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import attrs
from attrs import frozen

from .._config.files import read_toml
from .._config.settings import blame
from ..actors.errors import ConfigError, suggest
from ..providers.scripted import Reply, Speech, Utterance
from ..providers.scripted import _fields as f
from . import _tables as t
from ._expect import Expect

VERSION = 1


def _agents(given: object) -> dict[str, t.AgentScript]:
    agents = {}
    for name, script in f.as_table(given).items():
        with blame(name):
            agents[name] = f.entry(t.AgentScript, script)
    return agents


@frozen(kw_only=True)
class Scenario:
    """The keywords are the tables of a scenario file. Each takes objects or plain dicts."""

    version: int = f.checked(VERSION, str(VERSION), lambda v: type(v) is int and v == VERSION)
    about: str = f.string("")
    rules: Sequence[str] = f.strings(())
    until: float | None = f.seconds(None)
    options: Mapping[str, Any] = t.options_field()
    call: t.CallSettings = f.table(t.CallSettings, "call")
    vad: t.VADSettings = f.table(t.VADSettings, "vad")
    stt: t.STTSettings = f.table(t.STTSettings, "stt")
    tts: t.TTSSettings = f.table(t.TTSSettings, "tts")
    turn_model: t.DetectorSettings = f.table(t.DetectorSettings, "turn_model")
    overlap: t.DetectorSettings | None = f.table(t.DetectorSettings, "overlap", optional=True)
    agent: t.AgentScript = f.table(t.AgentScript, "agent")
    agents: Mapping[str, t.AgentScript] = f.converted("agents", _agents, {})
    tool: Sequence[t.Tool] = f.tables(t.Tool, "tool")
    user: Sequence[Utterance] = f.tables(Utterance, "user")
    reply: Sequence[Reply] = f.tables(Reply, "reply")
    speech: Sequence[Speech] = f.tables(Speech, "speech")
    action: Sequence[t.Action] = f.tables(t.Action, "action")
    expect: Expect = f.table(Expect, "expect")

    def __attrs_post_init__(self) -> None:
        tools = [tool.name for tool in self.tool]
        for number, tool in enumerate(self.tool, 1):
            if tool.name in tools[: number - 1]:
                raise ConfigError(f"tool {number}: there is a tool named {tool.name!r} already")
            for run in (tool, *tool.runs):
                _check_name(f"tool {number}: handoff", run.handoff, self.agents, "[agents.NAME]")
                self._check_tasks(f"tool {number}", run.steps)
        for number, action in enumerate(self.action, 1):
            _check_name(f"action {number}: agent", action.agent, self.agents, "[agents.NAME]")
        for agent in (self.agent, *self.agents.values()):
            for name in agent.tools or ():
                _check_name("an agent's tools", name, tools, "[[tool]]")
            hook = agent.turn_hook or t.TurnHook()
            for steps in (agent.steps, hook.steps, *(run.steps for run in hook.runs)):
                self._check_tasks("an agent's steps", steps)
        _check_one_voice(self.user)

    def _check_tasks(self, where: str, steps: Sequence[t.Step]) -> None:
        for step in steps:
            _check_name(f"{where}: task", step.task, self.agents, "[agents.NAME]")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a scenario file. Raises `ConfigError`, which names the file and the key."""
        table = read_toml(path, "scenario")
        with blame(path):
            return cls.from_dict(table)

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        version = f.as_table(table).get("version")
        if type(version) is int and version > VERSION:
            raise ConfigError(f"this is format version {version}, which needs a newer trio-agent")
        return f.entry(cls, table)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, without those that are at their defaults."""
        return {"version": VERSION, **_plain(self)}

    def to_toml(self) -> str:
        """The text of a file that loads as this scenario."""
        import tomli_w

        try:
            return tomli_w.dumps(self.to_dict())
        except TypeError as error:
            raise ConfigError(f"this scenario cannot be written as TOML: {error}") from None


def _check_name(where: str, name: str | None, known: Collection[str], table: str) -> None:
    if name is not None and name not in known:
        hint = suggest(name, known) if known else f"Define it with {table}."
        raise ConfigError(f"{where}: {name!r} is not defined. {hint}")


def _check_one_voice(utterances: Sequence[Utterance]) -> None:
    """Noise may overlap anything."""
    spoken = sorted((u.start, u.end, n) for n, u in enumerate(utterances, 1) if u.text)
    for (_, end, earlier), (start, _, later) in pairwise(spoken):
        if start < end - 1e-6:
            raise ConfigError(
                f"user {later}: it starts at {start}, but user {earlier} speaks until {end}"
            )


def _plain(value: Any) -> Any:
    if attrs.has(type(value)):
        pairs = [(each, getattr(value, each.name)) for each in attrs.fields(type(value))]
        table = {each.name: _plain(inner) for each, inner in pairs if inner != each.default}
        if "options" in table:
            table["options"] = _nested(table["options"])
        return table
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _nested(options: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in options.items():
        group, _, name = key.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[name] = (
            False if value is None else value
        )
    return nested
