"""The tools of a Model Context Protocol server."""

import importlib
import importlib.util
import math
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from attrs import field, frozen

from ..actors.core.channels import open_service_nursery
from ..actors.core.clock import run_blocking
from ..actors.errors import ConfigError, suggest
from .function import FunctionTool, ToolFlag
from .toolset import Toolset

if TYPE_CHECKING:
    from mcp.types import Tool

    from ._mcp_link import Link


@frozen
class _Server:
    """How to reach a server. All but its name may hold a secret."""

    name: str
    connect_timeout: float
    command: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: Path | None
    url: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


class MCPToolset(Toolset):
    """Starts `command` and speaks to it over stdio, or connects to `url` over streamable HTTP.

    Each call has its own connection. If it breaks, the tool that was running fails, and the next
    one connects again.

    Args:
        env: For the command, which otherwise gets only a few variables such as PATH and HOME.
        name: What errors call the server.
        allowed_tools: Offer only these, by the server's names for them.
        prefix: Put before each tool's name, to tell two servers' tools apart.
        timeout: Seconds for one tool, in place of the option `timeouts.tool`.
        connect_timeout: Seconds for the server to start, and again to list its tools.
    """

    def __init__(
        self,
        *,
        command: str | None = None,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        name: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        prefix: str = "",
        timeout: float | None = None,
        connect_timeout: float = 20.0,
        flags: ToolFlag = ToolFlag.NONE,
    ) -> None:
        super().__init__(flags=flags)
        if bool(command) == bool(url):
            raise ConfigError("an MCP server needs either a 'command' or a 'url'")
        if (command and headers) or (url and (args or env or cwd)):
            raise ConfigError("'args', 'env' and 'cwd' go with 'command'; 'headers' with 'url'")
        for key, seconds in (("timeout", timeout), ("connect_timeout", connect_timeout)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise ConfigError(f"{key!r} must be a number above 0, not {seconds!r}")
        if importlib.util.find_spec("mcp") is None:
            raise ConfigError("MCP servers need an extra. Run: pip install 'trio-agent[mcp]'")
        words = _command_line(command, args) if command else ()
        default_name = _host(url) if url else Path(words[0]).name
        self._server = _Server(
            name or default_name, connect_timeout, words, env or {}, cwd, url, headers or {}
        )
        self._allowed = allowed_tools
        self._prefix = prefix
        self._timeout = timeout

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[FunctionTool]]:
        """Raises `ProviderError` if the server is not there. A session reports it and goes on."""
        # The SDK takes a second to import, and other calls' audio must not wait for that.
        module = await run_blocking(lambda: importlib.import_module("._mcp_link", __package__))
        async with open_service_nursery() as nursery, super().open() as own:
            link: Link = module.Link(self._server, nursery)
            offered = self._select(await link.list_tools())
            yield [*own, *(self._as_tool(each, link) for each in offered)]

    def __repr__(self) -> str:
        return f"<MCPToolset {self._server.name}>"

    def _select(self, tools: "Sequence[Tool]") -> "list[Tool]":
        names = [tool.name for tool in tools]
        for name in self._allowed or ():
            if name not in names:
                hint = suggest(name, names)
                raise ConfigError(f"MCP server {self._server.name} has no tool {name!r}. {hint}")
        return [tool for tool in tools if self._allowed is None or tool.name in self._allowed]

    def _as_tool(self, tool: "Tool", link: "Link") -> FunctionTool:
        async def call(raw_arguments: dict[str, Any]) -> str:
            return await link.call(tool.name, raw_arguments)

        return FunctionTool(
            call,
            # MCP allows dots and longer names; LLM APIs do not.
            name=re.sub(r"[^A-Za-z0-9_-]", "_", self._prefix + tool.name)[:64],
            description=tool.description,
            parameters={"type": "object", "properties": {}, **tool.input_schema},
            timeout=self._timeout,
            flags=self.flags,
        )


def _command_line(command: str, args: Sequence[str]) -> tuple[str, ...]:
    """A whole command line may be given as `command`. No shell ever reads it."""
    if isinstance(args, str):
        raise ConfigError("'args' must be a list")
    if args or shutil.which(command):
        return (command, *map(str, args))
    return tuple(shlex.split(command)) or (command,)


def _host(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ConfigError("'url' must start with http:// or https://")
    return parts.netloc.rpartition("@")[2]
