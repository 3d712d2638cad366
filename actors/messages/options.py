"""A session's options: their defaults, their checks, and how layers of them combine."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs
from attrs import frozen

from ..errors import ConfigError, suggest

Overrides: TypeAlias = Mapping[str, Any]
"""Option values by dotted key, such as `interruption.min_words`."""

_Check: TypeAlias = Callable[[Any], Any]


def _option(default: Any, rule: str, holds: _Check, convert: _Check = lambda value: value) -> Any:
    return attrs.field(default=default, metadata={"rule": rule, "holds": holds, "convert": convert})


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _seconds(default: float) -> Any:
    return _option(default, "a number, 0 or more", _is_seconds, float)


def _deadline(default: float) -> Any:
    return _option(default, "a number above 0", lambda v: _is_seconds(v) and v > 0, float)


def _share(default: float) -> Any:
    return _option(default, "a number from 0 to 1", lambda v: _is_seconds(v) and v <= 1, float)


def _count(default: int, least: int = 0) -> Any:
    rule = f"a whole number, {least} or more"
    return _option(default, rule, lambda v: type(v) is int and v >= least)


def _flag(default: bool) -> Any:
    return _option(default, "true or false", lambda v: isinstance(v, bool))


def _choice(*names: str) -> Any:
    return _option(names[0], f"one of {', '.join(names)}", lambda v: v in names)


def _or_off(default: Any, rule: str, holds: _Check) -> Any:
    return _option(
        default,
        f"{rule}, or false for none",
        lambda v: v is False or v is None or holds(v),
        lambda v: v or None,
    )


@frozen
class Endpointing:
    min_delay: float = _seconds(0.5)
    max_delay: float = _seconds(3.0)
    mode: str = _choice("fixed", "dynamic")
    alpha: float = _share(0.9)
    punctuation_factor: float = _seconds(1.0)
    stuck_timeout: float = _deadline(30.0)


@frozen
class Interruption:
    enabled: bool = _flag(True)
    mode: str = _choice("auto", "adaptive", "vad")
    min_duration: float = _seconds(0.5)
    min_words: int = _count(0)
    resume_false_interruption: bool = _flag(True)
    false_interruption_timeout: float = _seconds(2.0)
    backchannel_boundary: tuple[float, float] = _option(
        (1.0, 1.0),
        "two numbers, such as [1.0, 1.0]",
        lambda v: isinstance(v, list | tuple) and len(v) == 2 and all(map(_is_seconds, v)),
        tuple,
    )
    max_backchannel_duration: float = _seconds(1.5)
    threshold: float = _share(0.5)
    min_overlap_duration: float = _seconds(0.05)
    duck_volume: float = _share(0.3)
    discard_if_protected: bool = _flag(False)
    keep_audio: bool = _flag(False)


@frozen
class PreemptiveGeneration:
    enabled: bool = _flag(True)
    preemptive_tts: bool = _flag(False)
    max_speech_duration: float = _seconds(10.0)
    max_attempts: int = _count(3)


@frozen
class Timeouts:
    llm_first_token: float = _deadline(10.0)
    tts_first_audio: float = _deadline(10.0)
    stream_idle: float = _deadline(10.0)
    turn_hook: float = _deadline(15.0)
    tool: float = _deadline(120.0)
    close: float = _deadline(30.0)


@frozen
class TTSText:
    filter: bool = _flag(True)
    normalize: bool = _flag(True)


@frozen
class ContextOptions:
    max_tokens: int | None = _or_off(
        None, "a whole number, 16 or more", lambda v: type(v) is int and v >= 16
    )
    summarize: bool = _flag(False)


@frozen
class VoicemailOptions:
    detect: bool = _flag(False)


@frozen
class SendTranscripts:
    user: bool = _flag(True)
    agent: bool = _flag(True)


@frozen
class RecordingOptions:
    private: bool = _flag(False)


_TURN_DETECTION = ("vad", "model", "stt", "manual", "realtime")


@frozen
class Options:
    turn_detection: str = _option(
        "vad",
        f"one of {', '.join(_TURN_DETECTION)}",
        lambda v: v is None or v in _TURN_DETECTION,
        lambda v: v or "manual",
    )
    endpointing: Endpointing = Endpointing()
    interruption: Interruption = Interruption()
    preemptive_generation: PreemptiveGeneration = PreemptiveGeneration()
    timeouts: Timeouts = Timeouts()
    send_transcripts: SendTranscripts = SendTranscripts()
    recording: RecordingOptions = RecordingOptions()
    aec_warmup_duration: float = _option(
        0.0, "a number, 0 or more", lambda v: v is None or _is_seconds(v), lambda v: float(v or 0)
    )
    max_tool_steps: int = _count(3)
    max_history_items: int = _count(200, least=1)
    user_away_timeout: float | None = _or_off(15.0, "a number of seconds", _is_seconds)
    keypad_timeout: float = _seconds(2.0)
    error_message: str | None = _or_off(
        "Sorry, something went wrong.", "text", lambda v: isinstance(v, str)
    )
    not_understood_message: str | None = _or_off(None, "text", lambda v: isinstance(v, str))
    max_tool_output: int = _count(100_000, least=100)
    hold_turns: bool = _flag(False)
    tts_text: TTSText = TTSText()
    context: ContextOptions = ContextOptions()
    voicemail: VoicemailOptions = VoicemailOptions()


def _leaf_fields(cls: type, prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    for each in attrs.fields(cls):
        if each.metadata:
            yield prefix + each.name, each.metadata
        else:
            yield from _leaf_fields(type(each.default), f"{each.name}.")


_RULES = dict(_leaf_fields(Options))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        is_group = isinstance(value, Mapping) and name not in _RULES
        flat |= flatten(value, f"{name}.") if is_group else {name: value}
    return flat


def check_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Check nested or dotted options, and return them by dotted key."""
    checked = {}
    for key, value in flatten(values).items():
        if key not in _RULES:
            inside = [name for name in _RULES if f".{key}." in f".{name}."]
            raise ConfigError(f"unknown option {key!r}. {suggest(key, inside or _RULES)}")
        rule = _RULES[key]
        if not rule["holds"](value):
            raise ConfigError(f"option {key!r} must be {rule['rule']}, not {value!r}")
        checked[key] = rule["convert"](value)
    return checked


def build_options(values: Overrides) -> Options:
    """The defaults, with checked values laid over them."""
    top: dict[str, Any] = {}
    defaults = Options()
    for key, value in values.items():
        group, _, name = key.partition(".")
        if name:
            value = attrs.evolve(top.get(group, getattr(defaults, group)), **{name: value})
        top[group] = value
    return attrs.evolve(defaults, **top)
