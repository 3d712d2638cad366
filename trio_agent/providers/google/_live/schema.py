"""Tools for Gemini Live, whose `parameters` take only a part of JSON Schema."""

from ....actors.messages.chat import ToolSchema
from ...hosted.connection import Message
from ...hosted.schemas import Schema, keep_keywords, map_subschemas

_KEYWORDS = {
    *("type", "description", "properties", "required", "items", "enum", "anyOf", "nullable"),
    *("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"),
}
_SAY_NOTHING = ("$defs", "title", "additionalProperties")


def declaration_of(tool: ToolSchema) -> Message:
    declaration: Message = {"name": tool.name, "description": tool.description}
    # An object with no properties is refused.
    if tool.parameters.get("properties"):
        definitions = tool.parameters.get("$defs", {})
        declaration["parameters"] = _convert(dict(tool.parameters), definitions)
    return declaration


def _convert(schema: Schema, definitions: Schema) -> Schema:
    schema = {key: value for key, value in schema.items() if key not in _SAY_NOTHING}
    if "$ref" in schema:
        # A definition is used once on each path, so one that holds itself ends there.
        name, others = schema.pop("$ref").rpartition("/")[2], dict(definitions)
        return _convert(others.pop(name, {"type": "object"}) | schema, others)
    if isinstance(schema.get("type"), list):
        schema["anyOf"] = [{"type": kind} for kind in schema.pop("type")]
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    schema = map_subschemas(schema, lambda inner: _convert(inner, definitions))
    if choices := schema.pop("anyOf", None):
        real = [each for each in choices if each.get("type") != "NULL"] or choices
        schema = (real[0] if len(real) == 1 else {"anyOf": real}) | schema
        schema |= {"nullable": True} if len(real) < len(choices) else {}
    if "type" in schema:
        schema["type"] = schema["type"].upper()
    has_text_choices = all(isinstance(each, str) for each in schema.get("enum", ()))
    return keep_keywords(schema, _KEYWORDS if has_text_choices else _KEYWORDS - {"enum"})
