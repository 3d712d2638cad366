"""A tool's result, as the text that the model reads."""

import json

import attrs


def render_output(value: object) -> str:
    """Text stays as it is, None is empty, and the rest is JSON as far as it can be."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value

    from pydantic_core import to_jsonable_python

    try:
        plain = to_jsonable_python(value, fallback=_fall_back)
    except (ValueError, TypeError):
        return str(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _fall_back(value: object) -> object:
    if attrs.has(type(value)):
        return attrs.asdict(value)  # type: ignore[arg-type]
    to_list = getattr(value, "tolist", None)  # NumPy's arrays and numbers
    return to_list() if callable(to_list) else str(value)
