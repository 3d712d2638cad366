"""JSON schemas for services that take only a part of the standard."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]


def map_subschemas(schema: Mapping[str, Any], change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which `change` was applied to each schema directly inside this one."""

    def changed(inner: object) -> Schema:
        return change(inner if isinstance(inner, dict) else {})

    result = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            result[key] = {name: changed(inner) for name, inner in value.items()}
        elif key in ("anyOf", "allOf"):
            result[key] = [changed(inner) for inner in value]
        elif key == "oneOf":
            result["anyOf"] = [changed(inner) for inner in result.pop(key)]
        elif key == "items":
            result[key] = changed(value)
    return result


def keep_keywords(schema: Mapping[str, Any], allowed: Collection[str]) -> Schema:
    """The other keywords move into the description, where the model can still follow them."""
    kept = {key: value for key, value in schema.items() if key in allowed}
    if rest := {key: value for key, value in schema.items() if key not in allowed}:
        kept["description"] = f"{schema.get('description', '')} {json.dumps(rest)}".strip()
    return kept
