from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Literal

import attrs
import numpy as np
import pydantic
import pytest

from trio_agent.actors.errors import ConfigError, ToolError
from trio_agent.actors.messages.chat import FunctionCall
from trio_agent.tools import (
    RunContext,
    ToolFlag,
    Toolset,
    end_call,
    function_tool,
    render_output,
    tools_of,
)

if TYPE_CHECKING:
    from trio_agent import Agent


@function_tool
async def book(
    people: Annotated[int, pydantic.Field(gt=0)],
    guest: Guest,
    area: Area = "inside",
    note: str | None = None,
    title: Literal["Dr", "RunContext"] = "Dr",
) -> Agent:
    """Book a table.

    Only for tonight.

    Args:
        people: How many will eat.
    """
    return people, guest, area, note


class Area(enum.StrEnum):
    INSIDE = "inside"
    TERRACE = "terrace"


class Guest(pydantic.BaseModel):
    name: str


class Dish(pydantic.BaseModel):
    sides: list[Dish] = []


async def run(tool, arguments="", context=None):
    return await tool.bind(arguments, context)()


def test_the_schema_comes_from_hints_and_docstring():
    assert book.schema.description == "Book a table.\n\nOnly for tonight."
    assert book.schema.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["people", "guest"],
        "properties": {
            "people": {
                "type": "integer",
                "exclusiveMinimum": 0,
                "description": "How many will eat.",
            },
            "guest": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": {"type": "string"}},
            },
            "area": {"type": "string", "enum": ["inside", "terrace"], "default": "inside"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
            "title": {"type": "string", "enum": ["Dr", "RunContext"], "default": "Dr"},
        },
    }


async def test_arguments_arrive_as_their_types():
    people, guest, area, note = await run(
        book, '{"people": "2", "guest": {"name": "A"}, "area": "terrace"}'
    )
    assert (people, guest, note) == (2, Guest(name="A"), None)
    assert area is Area.TERRACE


async def test_null_means_the_default_where_none_is_not_allowed():
    result = await run(book, '{"people": 2, "guest": {"name": "A"}, "area": null}')
    assert result[2] == "inside"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("", "people: Field required; guest: Field required"),
        ('{"people": null, "guest": {"name": "A"}}', "people: Field required"),
        ('{"people": 0, "guest": {"name": "A"}}', "people: Input should be greater than 0"),
        ('{"people": 1, "guest": {}}', "guest.name: Field required"),
        ('{"people": 1, "guest": {"name": "A"}, "area": "roof"}', "area: Input should be 'inside'"),
        ('{"people": 1, "guest": {"name": "A"}, "notes": ""}', "notes: Extra inputs"),
        ('{"people": ', "they are not valid JSON"),
        ("[" * 100_000, "they are not valid JSON"),
        ("[1]", "they must be a JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_arguments_name_the_tool_then_the_field(arguments, problem):
    with pytest.raises(ToolError) as caught:
        book.bind(arguments, None)
    assert str(caught.value).startswith(f"Invalid arguments for book: {problem}")


@pytest.mark.parametrize("arguments", ["", " \n", "{}", "null"])
async def test_the_context_is_filled_in_and_hidden(arguments):
    @function_tool
    async def whoami(context: RunContext[str]):
        return context.userdata, context.call_id

    context = RunContext(SimpleNamespace(userdata="Ada"), FunctionCall("whoami", call_id="c1"))
    assert whoami.schema.parameters["properties"] == {}
    assert await run(whoami, arguments, context) == ("Ada", "c1")


async def test_hints_may_be_local_recursive_or_missing_and_names_awkward():
    class Size(enum.Enum):
        SMALL = 1

    class Counter:
        @function_tool
        def order(self, schema: Size, model_config: Dish, _x, n: int = pydantic.Field(3, le=5)):
            return schema, model_config, _x, n

    tool = Counter().order
    assert list(tool.schema.parameters["properties"]) == ["schema", "model_config", "_x", "n"]
    result = await run(tool, '{"schema": 1, "model_config": {"sides": [{}]}, "_x": [1]}')
    assert result == (Size.SMALL, Dish(sides=[Dish()]), [1], 3)


async def test_a_raw_schema_passes_keywords_or_the_whole_object():
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    whole = function_tool(lambda raw_arguments: raw_arguments, name="whole", parameters=schema)
    named = function_tool(lambda city: city, name="named", description="D.", parameters=schema)
    assert (named.schema.parameters, named.schema.description) == (schema, "D.")
    assert await run(whole, '{"city": "Oslo", "x": 1}') == {"city": "Oslo", "x": 1}
    assert await run(named, '{"city": "Oslo"}') == "Oslo"
    with pytest.raises(ToolError, match="whole: city: Field required"):
        whole.bind("", None)
    with pytest.raises(ToolError, match="named: x: Extra"):
        named.bind('{"city": "Oslo", "x": 1}', None)


async def test_a_sync_tool_runs_in_a_thread_and_stays_callable():
    @function_tool
    def where():
        return threading.get_ident()

    assert await run(where) != where() == threading.get_ident()


async def test_an_async_tool_under_a_plain_decorator_is_awaited():
    async def double(n: int):
        return 2 * n

    wrapped = function_tool(functools.wraps(double)(lambda **keywords: double(**keywords)))
    assert await run(wrapped, '{"n": "4"}') == 8


async def test_methods_are_bound_inherited_and_overridden():
    class Base:
        def __init__(self, label):
            self.label = label

        @function_tool
        async def kept(self):
            return self.label

        @function_tool
        async def hidden(self): ...

        @property
        def trap(self):
            raise AssertionError("properties must not be read")

    class Child(Base):
        hidden = None

        @function_tool(name="renamed", timeout=2, cancellable=True, filler="One moment.")
        @staticmethod
        async def static(n: int):
            return n

    (kept, renamed), (other, _) = tools_of(Child("a")), tools_of(Child("b"))
    assert [await run(kept), await run(other), await Child("c").kept()] == ["a", "b", "c"]
    assert await run(renamed, '{"n": 1}') == 1
    assert (renamed.name, renamed.timeout, renamed.cancellable) == ("renamed", 2, True)


async def test_a_toolset_flags_its_own_and_nested_tools_but_not_the_originals():
    class Desk(Toolset):
        @function_tool
        async def ring(self): ...

    def plain(): ...

    async with Desk([book, Toolset([plain])], flags=ToolFlag.IGNORE_ON_ENTER).open() as tools:
        assert {t.name: t.ignore_on_enter for t in tools} == dict.fromkeys(
            ["ring", "book", "plain"], True
        )
    assert not book.ignore_on_enter


async def test_end_call_closes_gracefully_and_is_hidden_on_enter():
    closes = []
    session = SimpleNamespace(close=lambda **how: closes.append(how))
    assert await run(end_call, "", RunContext(session, FunctionCall("end_call"))) is None
    assert closes == [{"reason": "agent_hang_up", "drain": True}]
    assert end_call.ignore_on_enter


def test_mistakes_in_a_tool_are_named():
    def opaque(thread: threading.Thread): ...
    def unknown(agent: Agent): ...
    def generator():
        yield

    for make, message in [
        (lambda: function_tool(lambda: 1), "cannot name a tool"),
        (lambda: function_tool("name"), "takes a function"),
        (lambda: function_tool(generator), "not yield"),
        (lambda: function_tool(opaque, timeout=0), "timeout must be above 0"),
        (lambda: function_tool(opaque).schema, "tool opaque: .*Thread"),
        (lambda: function_tool(unknown).schema, "tool unknown: .*'Agent' is not defined"),
        (lambda: Toolset([3]), "must be a function or a Toolset"),
    ]:
        with pytest.raises(ConfigError, match=message):
            make()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, ""),
        ("Grüße", "Grüße"),
        (False, "false"),
        ({"név": [1, Area.INSIDE]}, '{"név": [1, "inside"]}'),
        (Guest(name="A"), '{"name": "A"}'),
        (dataclasses.make_dataclass("D", ["x"])(1), '{"x": 1}'),
        (attrs.make_class("A", ["x"])(np.int64(1)), '{"x": 1}'),
        (datetime.date(2030, 1, 2), "2030-01-02"),
        (b"\xff", "b'\\xff'"),
    ],
)
def test_results_become_text(value, text):
    assert render_output(value) == text


def test_defining_a_tool_imports_nothing_heavy():
    code = (
        "import sys, trio_agent.tools.mcp; trio_agent.tools.function_tool(lambda x: x, name='f');"
        "print([m for m in ('pydantic', 'mcp', 'docstring_parser') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
