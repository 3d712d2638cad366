"""A function's arguments as a JSON schema, and a model's JSON as those arguments."""

import functools
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from ..actors.errors import ConfigError, describe
from .context import RunContext
from .json_schema import simplify

if TYPE_CHECKING:
    import docstring_parser
    import pydantic

_RAW = "raw_arguments"
_MAX_PROBLEMS = 5
_WANTS_A_CONTAINER = {
    f"{kind}_type" for kind in ("model", "dataclass", "dict", "list", "tuple", "set")
}
_CONTEXT_HINT = re.compile(r"""([\w.]*Optional\[)?['"]?(\w+\.)*RunContext\b""")


class Arguments:
    """Hints are read on first use: they may name what is defined later, and pydantic is slow."""

    def __init__(
        self,
        tool_name: str,
        function: Callable[..., Any],
        raw_schema: Mapping[str, Any] | None,
        local_names: Mapping[str, Any],
    ) -> None:
        self._tool_name = tool_name
        self._function = function.func if isinstance(function, functools.partial) else function
        self._raw_schema = raw_schema
        self._local_names = local_names
        every = list(inspect.signature(function).parameters.values())
        self.takes_self = bool(every) and every[0].name in ("self", "cls")
        every = every[self.takes_self :]
        if any(each.kind is each.POSITIONAL_ONLY for each in every):
            raise ConfigError(f"tool {tool_name} cannot have positional-only arguments")
        named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        self._contexts = [each.name for each in named if is_context(each.annotation)]
        self._named = {each.name: each for each in named if each.name not in self._contexts}

    @cached_property
    def description(self) -> str:
        return (self._docstring.description or "").strip()

    @cached_property
    def schema(self) -> Mapping[str, Any]:
        if self._raw_schema is not None:
            return self._raw_schema
        try:
            schema: dict[str, Any] = simplify(self._model.model_json_schema())
        except (TypeError, RuntimeError) as error:
            raise self._unusable(error) from error
        for each in self._docstring.params:
            if each.description and each.arg_name in schema["properties"]:
                schema["properties"][each.arg_name].setdefault("description", each.description)
        return schema

    def parse(self, text: str, context: RunContext) -> dict[str, Any]:
        """The keywords for the function. A `ValueError` says, field first, what is wrong."""
        given = _json_object(text)
        values = self._validate(given) if self._raw_schema is None else self._pass_raw(given)
        return values | dict.fromkeys(self._contexts, context)

    @cached_property
    def _docstring(self) -> "docstring_parser.Docstring":
        import docstring_parser

        return docstring_parser.parse(inspect.getdoc(self._function) or "")

    @cached_property
    def _model(self) -> "type[pydantic.BaseModel]":
        import pydantic

        # Aliases let an argument have any name, even `schema` or `model_config`.
        fields: dict[str, Any] = {}
        config = pydantic.ConfigDict(extra="allow" if self._takes_any else "forbid")
        try:
            for index, (name, each) in enumerate(self._named.items()):
                hint = Annotated[self._hint(each), pydantic.Field(validation_alias=name)]  # type: ignore[valid-type]
                fields[f"field_{index}"] = (
                    hint,
                    ... if each.default is each.empty else each.default,
                )
            return pydantic.create_model("Arguments", __config__=config, **fields)
        except (NameError, TypeError, RuntimeError) as error:
            raise self._unusable(error) from error

    def _hint(self, parameter: inspect.Parameter) -> Any:
        if parameter.annotation is parameter.empty:
            return Any
        holder = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
        global_names = getattr(inspect.unwrap(self._function), "__globals__", {})
        return typing.get_type_hints(holder, global_names, dict(self._local_names), True)["hint"]

    def _unusable(self, error: Exception) -> ConfigError:
        reason = describe(error).split(". ")[0].splitlines()[0]
        return ConfigError(f"tool {self._tool_name}: its type hints give no schema: {reason}")

    def _validate(self, given: dict[str, Any]) -> dict[str, Any]:
        import pydantic

        try:
            model = self._model.model_validate(given)
        except pydantic.ValidationError as error:
            if sum(_mend(given, problem["loc"], problem["type"]) for problem in error.errors()):
                return self._validate(given)
            raise ValueError(_problems(error)) from None
        values = {name: getattr(model, f"field_{i}") for i, name in enumerate(self._named)}
        return (model.model_extra or {}) | values

    def _pass_raw(self, given: dict[str, Any]) -> dict[str, Any]:
        required = list((self._raw_schema or {}).get("required", ()))
        if _RAW not in self._named:
            required += [name for name, p in self._named.items() if p.default is p.empty]
        if missing := [name for name in required if name not in given]:
            raise ValueError(f"{missing[0]}: Field required")
        if _RAW in self._named:
            return {_RAW: given}
        if not self._takes_any and (extra := [name for name in given if name not in self._named]):
            raise ValueError(f"{extra[0]}: Extra inputs are not permitted")
        return given


def is_context(hint: object) -> bool:
    """Judged by its text where it is one, so that the import may be for type checkers only."""
    if isinstance(hint, typing.ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        return _CONTEXT_HINT.match(hint) is not None
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return any(map(is_context, typing.get_args(hint)))
    return RunContext in (hint, typing.get_origin(hint))


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text) if text.strip() else None
        while isinstance(value, str) and value.lstrip().startswith(("{", '"')):
            value = json.loads(value)  # Some models encode the arguments twice.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"they are not valid JSON ({error})") from None
    if not isinstance(value, dict | None):
        raise ValueError("they must be a JSON object")
    return value or {}


def _mend(given: Any, path: tuple[int | str, ...], problem: str) -> bool:
    """Models write null for what they mean to leave out, and a nested value as JSON text."""
    holder, key = None, None
    for part in path:
        # A part that leads nowhere is the name of a union's member.
        in_list = isinstance(given, list) and isinstance(part, int) and part < len(given)
        if in_list or (isinstance(given, dict) and part in given):
            holder, key, given = given, part, given[part]
    if given is None and isinstance(holder, dict):
        del holder[key]
        return True
    if isinstance(given, str) and holder is not None and problem in _WANTS_A_CONTAINER:
        with suppress(ValueError, RecursionError):
            if isinstance(decoded := json.loads(given), dict | list):
                holder[key] = decoded
                return True
    return False


def _problems(error: "pydantic.ValidationError") -> str:
    found = error.errors()[:_MAX_PROBLEMS]
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in found)
