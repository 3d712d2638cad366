"""Checks that the settings share with the accounts of carriers and media servers."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from attrs import Attribute

from ..actors.errors import ConfigError


def web_address(_self: object, attribute: "Attribute[Any]", value: str | Iterable[str]) -> None:
    for url in [value] if isinstance(value, str) else value:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https", "ws", "wss") or not parts.netloc or "*" in url:
            raise ConfigError(f"{attribute.name}: {url!r} is not like https://example.com")


def trimmed(secret: str | None) -> str:
    # A secret that was stored from a file often ends in a newline.
    return (secret or "").strip()
