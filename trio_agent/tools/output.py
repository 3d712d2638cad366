"""A tool's result, as the text that the model reads."""

import inspect
import json

import attrs

from ..actors.errors import ConfigError


def render_output(value: object) -> str:
    """Text stays as it is, None is empty, and the rest is JSON as far as it can be."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value

    from pydantic_core import to_jsonable_python

    mistakes: list[str] = []

    def fall_back(inner: object) -> object:
        if attrs.has(type(inner)):
            return attrs.asdict(inner, recurse=False)  # type: ignore[arg-type]
        if callable(to_list := getattr(inner, "tolist", None)) and not isinstance(inner, type):
            return to_list()  # NumPy's arrays and numbers
        mistakes.extend(filter(None, [_mistake(inner)]))
        return str(inner)

    try:
        plain = to_jsonable_python(value, fallback=fall_back)
    except (ValueError, TypeError):
        plain = str(value)
    if mistakes:
        raise ConfigError(f"a tool's result holds {mistakes[0]}")
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _mistake(value: object) -> str | None:
    """What has no text but its address in memory, which would tell the model nothing."""
    kind = type(value)
    if isinstance(value, type):
        return f"the class {value.__name__}. Return an object: {value.__name__}()."
    if inspect.isawaitable(value):
        return f"a {kind.__name__} that was not awaited. Put `await` before it."
    if hasattr(value, "on_enter"):
        return f"the agent {kind.__name__}. To hand off, return one agent, or (agent, result)."
    if callable(value) or (kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__):
        return f"an object of type {kind.__name__}, which has no text. Return text or plain data."
    return None
