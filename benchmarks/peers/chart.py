"""Draws calls per core, and the cost of a call at each size, as an SVG."""

import math
from collections.abc import Iterator
from html import escape

from figures import held_trials
from frameworks import FRAMEWORKS

_COLOURS = dict(zip(FRAMEWORKS, ("#0072b2", "#d55e00", "#009e73"), strict=True))
_COLUMN, _HEIGHT = 420, 420
_LEFT, _WIDTH = 120, 250
_BOTTOM, _RISE = 370, 170
_TITLES = {"sockets": "through WebSockets", "silero": "in process"}


def _text(x: float, y: float, words: object, anchor: str = "start", weight: int = 400) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}"'
    return f"<text {place}>{escape(str(words))}</text>"


def _bars(results: dict, search: str) -> Iterator[str]:
    yield _text(16, 28, f"Calls per core, {_TITLES[search]}", weight=700)
    calls = {each: results["figures"][each.name][f"calls_{search}"] for each in FRAMEWORKS}
    most = max(count or 1 for count in calls.values())
    for index, (each, count) in enumerate(calls.items()):
        y, width = 44 + 30 * index, _WIDTH * (count or 0) / most
        yield _text(_LEFT - 8, y + 16, each.title, "end")
        yield f'<rect x="{_LEFT}" y="{y}" width="{width:.1f}" height="22" fill="{_COLOURS[each]}"/>'
        yield _text(_LEFT + width + 6, y + 16, "not measured" if count is None else count)


def _axis_end(largest: float) -> int:
    """A round number that divides by four."""
    unit = 4 * 10 ** max(0, math.floor(math.log10(largest / 8)))
    return unit * math.ceil(largest / unit)


def _lines(results: dict, search: str) -> Iterator[str]:
    series = {
        each: held_trials(results["rounds"][0].get(each.name, {}), search) for each in FRAMEWORKS
    }
    if not (trials := [trial for each in series.values() for trial in each]):
        return
    calls, cpu = (_axis_end(max(trial[key] for trial in trials)) for key in ("calls", "cpu_ms"))
    left, width = 56, _LEFT + _WIDTH - 56
    yield _text(16, _BOTTOM - _RISE - 22, "CPU ms per call-second, up to the limit", weight=700)
    yield _text(left + width / 2, _BOTTOM + 38, "calls", "middle")
    for step in range(5):
        y = _BOTTOM - _RISE * step / 4
        yield f'<path d="M{left} {y}h{width}" stroke="#ddd"/>'
        yield _text(left - 8, y + 4, cpu * step // 4, "end")
        yield _text(left + width * step / 4, _BOTTOM + 18, calls * step // 4, "middle")
    for each, held in series.items():
        points = [
            (left + width * t["calls"] / calls, _BOTTOM - _RISE * t["cpu_ms"] / cpu) for t in held
        ]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        yield f'<polyline points="{path}" fill="none" stroke="{_COLOURS[each]}" stroke-width="2"/>'
        for x, y in points:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{_COLOURS[each]}"/>'


def as_svg(results: dict) -> str:
    size = f'width="{2 * _COLUMN}" height="{_HEIGHT}"'
    style = 'font-family="sans-serif" font-size="13" fill="#222"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>',
        f'<rect {size} fill="#fff"/>',
    ]
    for column, search in enumerate(_TITLES):
        lines += [f'<g transform="translate({column * _COLUMN})">']
        lines += [*_bars(results, search), *_lines(results, search), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
