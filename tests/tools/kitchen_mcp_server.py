"""A real MCP server for the tests: over stdio, or over HTTP on the socket whose number is given."""

import os
import socket
import sys

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("kitchen", log_level="CRITICAL")


@server.tool()
def price(dish: str, count: int = 1) -> str:
    """What a dish costs."""
    if dish != "soup":
        raise ToolError(f"We have no {dish}.")
    return f"{count * 4} euros"


@server.tool(name="kitchen.process")
def process() -> str:
    return f"{os.getpid()} {os.environ.get('OVEN')} {os.environ.get('UNRELATED_SECRET')}"


@server.tool()
def photo() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def menu() -> str:
    return "soup " * 100_000


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def stall() -> str:
    await anyio.sleep_forever()


def serve_http(descriptor):
    import uvicorn

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if (
            scope["type"] == "http"
            and (b"authorization", b"Bearer right-key") not in scope["headers"]
        ):
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    config = uvicorn.Config(guarded, log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else server.run()
