"""What both pages are made with."""

import base64
import hashlib
from importlib.resources import files
from string import Template

from ...actors.messages.latency import LATENCY_PARTS

PART_STYLES = {name: f"part{index}" for index, name in enumerate(LATENCY_PARTS)}


def render(page: str, **markup: object) -> str:
    """Fill `static/PAGE.html`, with its style and its script inside it."""
    code = _asset(f"{page}.js")
    return Template(_asset(f"{page}.html")).substitute(
        style=_asset("common.css") + _asset(f"{page}.css"),
        script=code,
        script_hash=base64_text(hashlib.sha256(code.encode()).digest()),
        **markup,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


def base64_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def figure_list(figures: dict[str, object]) -> str:
    return "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())


def in_seconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds:.2f} s"
