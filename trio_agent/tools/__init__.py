"""Functions that the model may call."""

from .context import RunContext
from .function import FunctionTool, ToolFlag, function_tool, tools_of
from .output import render_output
from .ready_made import end_call
from .toolset import Toolset

__all__ = [
    "FunctionTool",
    "RunContext",
    "ToolFlag",
    "Toolset",
    "end_call",
    "function_tool",
    "render_output",
    "tools_of",
]
