"""The browser page's files."""

from importlib import resources

from ._wire import Response

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_POLICY = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
    ),
    "referrer-policy": "no-referrer",
}


def load_pages() -> dict[str, Response]:
    """By path. They are read once, so no request ever names a file on disk."""
    pages = {}
    for file in (resources.files(__package__) / "static").iterdir():
        if kind := _KINDS.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            pages[path] = Response.of(200, file.read_bytes(), f"{kind}; charset=utf-8", _POLICY)
    return pages
