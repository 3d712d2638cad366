"""Finds the mistakes in an agent that would otherwise be silent."""

import difflib
import inspect
import logging
import os
from collections.abc import Mapping
from functools import lru_cache

from ..actors.errors import ConfigError
from ..actors.messages.audio import AudioFrame

_HOOKS = (
    "on_enter",
    "on_exit",
    "on_user_idle",
    "on_user_not_understood",
    "on_user_turn_completed",
    "on_resume",
)
_TEXTS = ("instructions", "greeting", "language", "voicemail")
_LOOPS = ("hold_audio", "background_audio")
_SETTINGS = (*_TEXTS, *_LOOPS, "tools", "options", "pronunciations", "private", "turn_model")
_KNOWN = (*_HOOKS, *_SETTINGS, "stt_node", "llm_node", "tts_node", "sentence_splitter")
_OTHER_NAMES = {
    "system_prompt": "instructions",
    "system_message": "instructions",
    "first_message": "greeting",
    "on_start": "on_enter",
    "on_user_turn": "on_user_turn_completed",
}
"""What other frameworks call them."""
_EMPTY = ()
logger = logging.getLogger("trio_agent")


def check_setting(agent: object, name: str, value: object) -> None:
    rule = None
    if name in _TEXTS and not isinstance(value, str | None):
        rule = "text"
    elif name in _LOOPS and not isinstance(value, AudioFrame | str | os.PathLike | None):
        rule = "a file's path or an AudioFrame"
    elif name == "tools" and (callable(value) or isinstance(value, str)):
        rule = "a list of functions"
    elif name == "options" and not isinstance(value, Mapping):
        rule = "a dict"
    elif name == "pronunciations" and value is not None and not _maps_words(value):
        rule = "a dict from each written word to the text that is said for it"
    if rule is not None:
        raise ConfigError(f"{type(agent).__name__}.{name} must be {rule}, not {value!r}")


def _maps_words(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(word, str) and word.strip() and isinstance(said, str)
        for word, said in value.items()
    )


def check_settings(agent: object) -> None:
    for name in _SETTINGS:
        check_setting(agent, name, getattr(agent, name, None))
    for name in _HOOKS:
        hook = getattr(type(agent), name, None)
        if inspect.isfunction(hook) and not any(
            map(inspect.iscoroutinefunction, (hook, inspect.unwrap(hook)))
        ):
            raise ConfigError(f"{type(agent).__name__}.{name} must be an `async def`")


def warn_of_misspellings(agent: object) -> None:
    """Only a warning, because an agent may have any attribute of its own."""
    classes = [cls for cls in type(agent).__mro__ if not cls.__module__.startswith("trio_agent.")]
    own = {name for cls in classes[:-1] for name in vars(cls)}
    own |= {
        name for name, value in vars(agent).items() if value is not None and value is not _EMPTY
    }
    for name in sorted(own):
        if (meant := _meant(name)) and meant not in own and hasattr(type(agent), meant):
            logger.warning(
                "%s.%s is never used. Did you mean %r?", type(agent).__name__, name, meant
            )


@lru_cache(maxsize=1024)
def _meant(name: str) -> str | None:
    if name in _KNOWN or name.startswith("_"):
        return None
    close = difflib.get_close_matches(name.lower(), _KNOWN, n=1, cutoff=0.82)
    return _OTHER_NAMES.get(name) or next(iter(close), None)
