"""The tables of a scenario, apart from the providers' scripts and the expectations."""

# ruff: noqa: RUF009 - these calls make attrs fields

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from attrs import field, frozen

from ..actors.errors import ConfigError, suggest
from ..actors.messages.options import check_options
from ..providers.scripted import _fields as f
from ..providers.scripted._script import Fault, TranscriptEvent, VoiceEvent
from ..tools import FunctionTool

Verb: TypeAlias = Literal[
    "say",
    "generate_reply",
    "interrupt",
    "text",
    "keys",
    "commit",
    "clear",
    "input_off",
    "input_on",
    "update_options",
    "handoff",
    "hang_up",
    "close",
]
_KEYS_OF = {
    "say": ("text", "protected", "unstored", "public"),
    "generate_reply": ("text", "instructions", "protected", "tool_choice"),
    "interrupt": ("force",),
    "text": ("text",),
    "keys": ("text",),
    "commit": ("timeout",),
    "update_options": ("options",),
    "handoff": ("agent",),
    "hang_up": ("reason",),
    "close": ("reason",),
}
_NEED_THEIR_FIRST_KEY = ("say", "text", "keys", "update_options", "handoff")
_KEYPAD = "0123456789*#ABCD"
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def options_field() -> Any:
    return f.converted("options", lambda given: check_options(f.as_table(given)), {})


@frozen(kw_only=True)
class Action:
    """Something that the application or the caller does."""

    at: float = f.seconds()
    do: Verb = f.choice(f.REQUIRED, get_args(Verb))
    text: str = f.string("")
    instructions: str | None = f.string(None)
    protected: bool = f.flag(False)
    unstored: bool = f.flag(False)
    public: bool = f.flag(False)
    """In a private task, it is not hidden."""
    tool_choice: str | None = f.string(None)
    force: bool = f.flag(False)
    timeout: float | None = f.seconds(None)
    options: Mapping[str, Any] = options_field()
    agent: str | None = f.string(None)
    reason: str | None = f.string(None)

    def __attrs_post_init__(self) -> None:
        own = _KEYS_OF.get(self.do, ())
        for key in sorted({key for keys in _KEYS_OF.values() for key in keys} - set(own)):
            if getattr(self, key):
                raise ConfigError(f"do = {self.do!r} takes no {key!r}")
        if self.do in _NEED_THEIR_FIRST_KEY and (not getattr(self, own[0]) or self.text.isspace()):
            raise ConfigError(f"do = {self.do!r} needs {own[0]!r}")
        if self.do == "keys" and set(self.text) - set(_KEYPAD):
            raise ConfigError(f"a keypad has only {_KEYPAD}, so it cannot send {self.text!r}")

    def _speech_settings(self) -> dict[str, Any]:
        """The keywords for `say` or `generate_reply`."""
        settings: dict[str, Any] = {"allow_interruptions": not self.protected}
        if self.do == "say":
            hidden = False if self.public else None
            return settings | {"add_to_chat_ctx": not self.unstored, "private": hidden}
        return settings | ({"tool_choice": self.tool_choice} if self.tool_choice else {})


def _parameters(given: object) -> dict[str, str]:
    for name, kind in f.as_table(given).items():
        if kind not in _JSON_TYPES:
            hint = suggest(str(kind), _JSON_TYPES)
            raise ConfigError(f"{name!r} cannot have the type {kind!r:.80}. {hint}")
    return dict(f.as_table(given))


@frozen(kw_only=True)
class Step:
    """After `delay`, a tool or a hook awaits a task, or a tool reports its progress."""

    delay: float = f.seconds(0.0)
    task: str | None = f.string(None)
    update: str | None = f.string(None)

    def __attrs_post_init__(self) -> None:
        if (self.task is None) == (self.update is None):
            raise ConfigError("a step needs either 'task' or 'update'")


def _only_tasks(steps: Sequence[Step]) -> None:
    if any(step.task is None for step in steps):
        raise ConfigError("only a tool's step can have 'update'")


@frozen(kw_only=True)
class ToolRun:
    """What a scripted tool does when it is called."""

    steps: Sequence[Step] = f.tables(Step, "steps")
    complete: bool = f.flag(False)
    """It ends the task whose tool it is."""
    refer: bool = f.flag(False)
    said: str | None = f.string(None)
    """With `refer`, as in `AgentTask.refer_to_parent`."""
    returns: Any = field(default=None)
    raises: str | None = f.string(None)
    error: str | None = f.string(None)
    """The message of a `ToolError`, which the model sees."""
    delay: float = f.seconds(0.0)
    prompt: str | None = f.string(None)
    handoff: str | None = f.string(None)

    def __attrs_post_init__(self) -> None:
        given = [key for key in ("returns", "raises", "error") if getattr(self, key) is not None]
        if len(given) > 1 or (self.handoff and given not in ([], ["returns"])):
            first, second = [*given, "handoff"][:2]
            raise ConfigError(f"a tool cannot have both {first!r} and {second!r}")


@frozen(kw_only=True)
class Tool(ToolRun):
    """A scripted tool. With the user's own agent it stands in for the tool of its name."""

    name: str = f.string()
    parameters: Mapping[str, str] = f.converted("parameters", _parameters, {})
    runs: Sequence[ToolRun] = f.tables(ToolRun, "runs")
    """What its first calls do, in order."""
    ignore_on_enter: bool = f.flag(False)
    timeout: float | None = f.checked(None, "a number above 0", lambda v: f.is_number(v) and v > 0)
    cancellable: bool = f.flag(False)
    filler: str | None = f.string(None)
    filler_delay: float = f.seconds(1.0)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        FunctionTool(lambda: None, name=self.name or " ")  # Raises for a name that no API takes.


@frozen(kw_only=True)
class HookRun:
    """It says `say`, takes its steps, sleeps, and then edits the message, stops or fails."""

    say: str | None = f.string(None)
    steps: Sequence[Step] = f.tables(Step, "steps")
    delay: float = f.seconds(0.0)
    text: str | None = f.string(None)
    stop: bool = f.flag(False)
    raises: str | None = f.string(None)
    complete: bool = f.flag(False)
    """It ends the task whose hook it is."""
    refer: bool = f.flag(False)
    said: str | None = f.string(None)

    def __attrs_post_init__(self) -> None:
        _only_tasks(self.steps)


@frozen(kw_only=True)
class TurnHook(HookRun):
    runs: Sequence[HookRun] = f.tables(HookRun, "runs")
    """What it does after the first turns, in order."""


@frozen(kw_only=True)
class AgentScript:
    instructions: str = f.string("")
    greeting: str | None = f.string(None)
    greeting_prompt: str | None = f.string(None)
    turn_hook: TurnHook | None = f.table(TurnHook, "turn_hook", optional=True)
    tools: Sequence[str] | None = f.strings(None)
    """The names of its tools, if it has not all of them."""
    language: str | None = f.string(None)
    options: Mapping[str, Any] = options_field()
    steps: Sequence[Step] = f.tables(Step, "steps")
    """Taken on entering, after the greeting."""
    voicemail: str | None = f.string(None)
    private: bool = f.flag(False)
    """As a task."""
    complete_after: float | None = f.seconds(None)
    """As a task, it ends this long after it began, if nothing has ended it before."""

    def __attrs_post_init__(self) -> None:
        _only_tasks(self.steps)


@frozen(kw_only=True)
class CallSettings:
    id: str = f.string("simulated")
    parameters: Mapping[str, Any] = f.converted("parameters", lambda v: dict(f.as_table(v)), {})
    """A copy becomes the session's `userdata`, unless the test gives its own."""
    audio: bool = f.flag(False)
    """The caller sends audio: a tone for each utterance. Scripted providers need none."""
    hears_itself: bool = f.flag(False)
    lead: float = f.checked(
        1.0, "a number from 0.02 to 5", lambda v: f.is_number(v, 5) and v >= 0.02
    )
    latency: float = f.seconds(0.0)
    retracts: bool = f.flag(True)
    stalls: Sequence[Sequence[float]] = f.spans()
    """The caller's audio is held up through each, and then comes all at once."""


@frozen(kw_only=True)
class VADSettings:
    min_silence: float = f.seconds(0.5)
    fail_at: Sequence[float] = f.moments()
    events: Sequence[VoiceEvent] = f.tables(VoiceEvent, "events")


@frozen(kw_only=True)
class STTSettings:
    aligned: bool = f.flag(False)
    detects_turns: bool = f.flag(False)
    reports_noise: bool = f.flag(False)
    transcripts: Sequence[TranscriptEvent] = f.tables(TranscriptEvent, "transcripts")
    fail_at: Sequence[float] = f.moments()


@frozen(kw_only=True)
class TTSSettings:
    ttfb: float = f.seconds(0.2)
    seconds_per_word: float = f.seconds(0.5)
    aligned: bool = f.flag(True)
    error: Fault | None = f.choice(None, get_args(Fault))
    times: int | None = f.count(None)
    fail_after: int = f.count(0)


@frozen(kw_only=True)
class DetectorSettings:
    """For the turn model or the overlap detector."""

    delay: float = f.seconds(0.0)
    fail_at: float | None = f.seconds(None)
