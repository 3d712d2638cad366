"""One call's connection to an MCP server. This is the only module that imports the SDK."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import trio
from attrs import Factory, frozen
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from ..actors.core.clock import real_time
from ..actors.errors import ProviderError, ToolError, describe, leaves
from .mcp import _Server
from .output import render_output

_log = logging.getLogger(__name__)

MAX_OUTPUT_CHARACTERS = 20_000
_MAX_PAGES = 100
_SHORTEST_SECRET = 6


@frozen
class _Connection:
    client: Client
    ended: trio.Event = Factory(trio.Event)


class Link:
    """The SDK's context managers live in a task of their own, so their faults stay there."""

    def __init__(self, server: _Server, nursery: trio.Nursery) -> None:
        self._server = server
        self._nursery = nursery
        self._connection: _Connection | None = None
        self._connecting = trio.Lock()
        self._refusal: str | None = None

    async def list_tools(self) -> list[types.Tool]:
        try:
            with real_time():
                connection = await self._connect()
                with trio.fail_after(self._server.connect_timeout):
                    return await _every_tool(connection.client)
        except Exception as error:
            problem = self._explain("is not available", error)
        raise ProviderError(problem, retryable=False)

    async def call(self, name: str, arguments: dict[str, object]) -> str:
        with real_time():
            try:
                connection = await self._connect()
            except Exception as error:
                raise ToolError(self._explain("is not available", error)) from None
            try:
                result = await connection.client.call_tool(name, arguments)
            except Exception as error:
                raise ToolError(self._after_failure(connection, error)) from None
        if result.is_error:
            raise ToolError(self._without_secrets(_text_of(result)))
        return _text_of(result)

    async def _connect(self) -> _Connection:
        async with self._connecting:
            if self._connection is None or self._connection.ended.is_set():
                self._refusal = None
                with trio.fail_after(self._server.connect_timeout):
                    self._connection = await self._nursery.start(self._hold)
            assert self._connection is not None
            return self._connection

    async def _hold(self, task_status: trio.TaskStatus[_Connection]) -> None:
        connection = None
        try:
            async with AsyncExitStack() as shutting_down, self._open_client() as client:
                connection = _Connection(client)
                task_status.started(connection)
                try:
                    await connection.ended.wait()
                finally:
                    connection.ended.set()
                    shutting_down.enter_context(real_time())
        except Exception as error:
            if connection is None:
                raise
            _log.warning("%s", self._explain("was lost", error))

    @asynccontextmanager
    async def _open_client(self) -> AsyncIterator[Client]:
        server = self._server
        async with AsyncExitStack() as stack:
            if server.url is None:
                program, *args = server.command
                command = StdioServerParameters(
                    command=program, args=args, env=dict(server.env), cwd=server.cwd
                )
                transport = stdio_client(command, errlog=sys.__stderr__ or sys.stderr)
            else:
                http = httpx2.AsyncClient(
                    headers=dict(server.headers),
                    # The session bounds each tool's wait, and an event stream may be idle.
                    timeout=httpx2.Timeout(server.connect_timeout, read=None),
                    event_hooks={"response": [self._note_refusal]},
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(server.url, http_client=http)
            yield await stack.enter_async_context(Client(transport))

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which tells a wrong key from a wrong path."""
        if response.request.method == "POST":
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            self._refusal = status if response.is_error else None

    def _after_failure(self, connection: _Connection, error: Exception) -> str:
        is_answer = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
        if is_answer and self._refusal is None:
            return self._explain("refused the call", error)
        connection.ended.set()
        return self._explain("failed during the call, so its outcome is unknown", error)

    def _explain(self, what: str, error: BaseException) -> str:
        reason = self._refusal or self._reason(leaves(error)[0])
        return f"MCP server {self._server.name} {what}: {self._without_secrets(reason)}"

    def _reason(self, error: BaseException) -> str:
        if isinstance(error, trio.TooSlowError):
            return f"no answer within {self._server.connect_timeout:g} s"
        if isinstance(error, OSError) and error.filename:
            return f"{error.strerror}: {error.filename}"
        if isinstance(error, MCPError):
            has_exited = error.code == types.CONNECTION_CLOSED and self._server.command
            return "the program exited" if has_exited else error.message
        return describe(error)

    def _without_secrets(self, text: str) -> str:
        server = self._server
        values = [server.url or "", *server.env.values(), *server.headers.values()]
        for word in " ".join(values).split():
            # Short words, such as "Bearer" or "true", are no secrets.
            if len(word) > _SHORTEST_SECRET:
                text = text.replace(word, "***")
        return text


async def _every_tool(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _text_of(result: types.CallToolResult) -> str:
    """Never empty: the model should say something even about a tool that only acts."""
    text = "\n".join(map(_block_text, result.content)) or render_output(result.structured_content)
    if len(text) > MAX_OUTPUT_CHARACTERS:
        return f"{text[:MAX_OUTPUT_CHARACTERS]}\n[The rest was too long to show.]"
    return text or ("The tool failed." if result.is_error else "Done.")


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    return str(getattr(holder, "text", f"[{block.type} left out]"))
