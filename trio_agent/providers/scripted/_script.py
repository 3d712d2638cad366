"""The entries of a script."""

# ruff: noqa: RUF009 - these calls make attrs fields

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from attrs import frozen

from ..._config.settings import check_keys
from ...actors.errors import ConfigError
from . import _fields as f

Fault: TypeAlias = Literal["retryable", "fatal", "stall"]
Verdict: TypeAlias = Literal["interruption", "backchannel", "undecided"]


def matches(pattern: str, text: str) -> bool:
    """The whole text, with `*` for anything."""
    first, *rest = pattern.split("*")
    text = text.strip()
    if not rest:
        return text == first
    # Atomic groups keep a pattern with many stars from backtracking for ever.
    middle = "".join(f"(?>.*?{re.escape(part)})" for part in rest[:-1])
    return (
        re.fullmatch(f"{re.escape(first)}{middle}.*{re.escape(rest[-1])}", text, re.S) is not None
    )


@frozen(kw_only=True)
class Interim:
    """An interim transcript, and when it arrives."""

    at: float = f.seconds()
    text: str = f.string()


def _interims(given: object) -> object:
    if not isinstance(given, bool | list | tuple):
        raise ConfigError(f"'interim' must be true, false or a list of tables, not {given!r:.80}")
    return given if isinstance(given, bool) else f.entries(Interim, "interim", given)


@frozen(kw_only=True)
class Utterance:
    """One sound from the user. Without text it is noise."""

    start: float = f.seconds()
    end: float = f.seconds()
    text: str | None = f.string(None)
    stt_delay: float = f.seconds(0.2)
    interim: bool | Sequence[Interim] = f.field(True, _interims)
    final: bool = f.flag(True)
    vad: bool = f.flag(True)
    vad_start_delay: float = f.seconds(0.05)
    vad_end_delay: float | None = f.seconds(None)
    """In place of the VAD's `min_silence`."""
    complete: float = f.share(1.0)
    patience: float | None = f.share(None)
    turn_model_delay: float | None = f.seconds(None)
    overlap: Verdict = f.choice("interruption", get_args(Verdict))
    overlap_delay: float = f.seconds(0.2)
    """How long after `start` the detector knows that this is an interruption."""

    def __attrs_post_init__(self) -> None:
        if self.end < self.start:
            raise ConfigError(f"'end' ({self.end}) is before 'start' ({self.start})")
        for each in () if isinstance(self.interim, bool) else self.interim:
            if each.at < self.start:
                raise ConfigError(f"an interim at {each.at} is before 'start' ({self.start})")


@frozen(kw_only=True)
class VoiceEvent:
    """One event from the VAD: when it arrives, and the true `time` that it tells of."""

    at: float = f.seconds()
    kind: str = f.choice(f.REQUIRED, ("start", "pause", "continue", "end"))
    time: float = f.seconds()


def _are_words(value: Any) -> bool:
    def is_word(word: Any) -> bool:
        is_triple = isinstance(word, tuple) and len(word) == 3
        return is_triple and f.is_text(word[0]) and f.is_list(word[1:], f.is_number)

    return f.is_list(value, is_word)


@frozen(kw_only=True)
class TranscriptEvent:
    """One message from the STT, and when it arrives. The other fields are `Transcript`'s."""

    at: float = f.seconds()
    text: str = f.string("")
    is_final: bool = f.flag(True)
    start: float | None = f.seconds(None)
    end: float | None = f.seconds(None)
    words: Sequence[tuple[str, float, float]] = f.checked(
        (), "a list of [word, start, end]", _are_words
    )
    confidence: float | None = f.share(None)
    language: str | None = f.string(None)
    more: bool = f.flag(False)
    end_of_turn: bool = f.flag(False)
    eager: bool = f.flag(False)
    item_id: str | None = f.string(None)


def _call(given: object) -> Mapping[str, str]:
    call = f.as_table(given)
    check_keys(call, ("name", "arguments"))
    if not isinstance(call.get("name"), str):
        raise ConfigError("the key 'name' must give a tool's name")
    arguments = call.get("arguments", "{}")
    if isinstance(arguments, Mapping):
        arguments = json.dumps(dict(arguments), default=str)
    if not isinstance(arguments, str):
        raise ConfigError(f"'arguments' must be a table or JSON text, not {arguments!r:.80}")
    return {"name": call["name"], "arguments": arguments}


@frozen(kw_only=True)
class Reply:
    """One answer from the LLM, used when `on` matches the newest input."""

    on: str = f.string("*")
    text: str | Sequence[str] = f.checked(
        "", "text or a list of texts", lambda v: f.is_text(v) or f.is_list(v, f.is_text)
    )
    calls: Sequence[Mapping[str, Any]] = f.field((), lambda v: f.each_of("calls", v, _call))
    ttft: float = f.seconds(0.1)
    duration: float = f.seconds(0.3)
    error: Fault | Literal["blank", "overflow"] | None = f.choice(
        None, (*get_args(Fault), "blank", "overflow")
    )
    fail_after_text: bool = f.flag(False)
    """The error comes at `duration`, once the text is out."""
    times: int | None = f.count(None)
    cancel_delay: float = f.seconds(0.0)


@frozen(kw_only=True)
class Speech:
    """How the TTS speaks a segment whose text matches `on`. What is left out is as usual."""

    on: str = f.string("*")
    ttfb: float | None = f.seconds(None)
    duration: float | None = f.seconds(None)
    word_times: Sequence[Sequence[float]] = f.spans()
    error: Fault | None = f.choice(None, get_args(Fault))
    fail_after: int = f.count(0)
    """How many words are spoken before the error."""
    floats: bool = f.flag(False)
    """Its samples are floats, as from a provider that forgot to convert them."""
    times: int | None = f.count(None)
    cancel_delay: float = f.seconds(0.0)
