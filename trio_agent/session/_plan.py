"""All that is decided about a call before it opens."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from attrs import define

from ..actors.ports import Transport
from ..agent import Agent
from ..graph import Graph
from ..tools import FunctionTool


@define
class Plan:
    agent: Agent
    transport: Transport
    graph: Graph
    userdata: Any = None
    call_id: str | None = None
    record: Path | None = None
    fakes: Mapping[str, Callable[[FunctionTool], FunctionTool]] = MappingProxyType({})
    """For tests: what to put in place of the tools with these names."""
    on_agent: Callable[[Agent], object] | None = None
    """For tests: called with each agent before it joins the call."""
