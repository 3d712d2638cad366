"""The browser page's files."""

from functools import cache
from importlib import resources

from .._http import Request, Response
from .._worker import Worker

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_POLICY = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
    ),
    "referrer-policy": "no-referrer",
}


async def respond(worker: Worker, request: Request) -> Response:
    return load_pages().get(request.path) or Response.text(404, "not found")


@cache
def load_pages() -> dict[str, Response]:
    """By path. They are read once, so no request ever names a file on disk."""
    pages = {}
    for file in (resources.files("trio_agent.server") / "static").iterdir():
        if kind := _KINDS.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            pages[path] = Response.of(200, file.read_bytes(), f"{kind}; charset=utf-8", _POLICY)
    return pages
