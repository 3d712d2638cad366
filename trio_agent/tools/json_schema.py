"""Making pydantic's schemas plain, since small models do not follow references."""

from collections.abc import Mapping
from typing import Any

_PREFIX = "#/$defs/"
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


class _Recursive(Exception):
    """A type contains itself, so its references have to stay."""


def simplify(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The same schema with no titles, and with its definitions written in place if they can be."""
    try:
        plain: dict[str, Any] = _inline(schema, schema.get("$defs", {}), ())
    except _Recursive:
        return dict(schema)
    return plain


def _inline(node: Any, definitions: Mapping[str, Any], inside: tuple[str, ...]) -> Any:
    if isinstance(node, list):
        return [_inline(each, definitions, inside) for each in node]
    if not isinstance(node, Mapping):
        return node
    dropped = ("title", "$defs", "$ref", "discriminator")
    plain = {key: value for key, value in node.items() if key not in dropped}
    for key in plain.keys() & _HOLD_SCHEMAS:
        plain[key] = _inline(plain[key], definitions, inside)
    if "properties" in plain:
        members = plain["properties"].items()
        plain["properties"] = {key: _inline(each, definitions, inside) for key, each in members}
    if "$ref" not in node:
        return plain
    name = node["$ref"].removeprefix(_PREFIX)
    if name in inside:
        raise _Recursive
    return _inline(definitions[name], definitions, (*inside, name)) | plain
