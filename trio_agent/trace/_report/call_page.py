"""Writes a call's timeline as one page that needs nothing else."""

import base64
import hashlib
import os
import statistics
from collections import Counter
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from .._call import RecordedCall, gather
from .._explain import Decision, decisions_in
from .._output import write_beside
from .._reader import Trace, clock_time
from .audio import PEAKS_PER_SECOND, PageAudio, compress
from .lanes import Box, lanes
from .story import LATENCY_PARTS, latencies, story


def write_report(trace: Trace, path: str | os.PathLike[str] | None = None) -> Path:
    """Write the page, by default as `report.html` beside the trace. Returns its path.

    The audio comes from the `call.wav` beside the trace, if there is one.
    """
    out = trace.path.with_name("report.html") if path is None else Path(path)
    write_beside(trace, out, _page(trace))
    return out


def _asset(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _page(trace: Trace) -> str:
    recorded, decisions = gather(trace), decisions_in(trace.records, trace)
    audio, code = compress(trace.path.with_name("call.wav")), _asset("call.js")
    boxes = lanes(recorded, decisions)
    return Template(_asset("call.html")).substitute(
        style=_asset("call.css"),
        script=code,
        script_hash=_base64(hashlib.sha256(code.encode()).digest()),
        call=escape(trace.header["call_id"]),
        started=escape(trace.header["started_at"].replace("T", " ").replace("+00:00", " UTC")),
        figures=_figures(recorded, decisions),
        notes="".join(f'<p class="note">{escape(note)}</p>' for note in _notes(trace, audio)),
        player=f'<audio controls src="data:audio/mpeg;base64,{_base64(audio.mp3)}"></audio>'
        if audio
        else "",
        peaks=_base64(audio.peaks) if audio else "",
        peak_rate=PEAKS_PER_SECOND,
        duration=f"{trace.duration:.3f}",
        lane_names="".join(f"<span>{name}</span>" for name in boxes),
        lanes="\n".join(map(_lane, boxes.values())),
        legend="".join(
            f'<span><i class="part{index}"></i>{name}</span>'
            for index, name in enumerate(LATENCY_PARTS.values())
        ),
        story=story(recorded, decisions),
    )


def _notes(trace: Trace, audio: PageAudio | None) -> list[str]:
    notes = [f"Warning: {warning}." for warning in trace.warnings]
    if trace.private:
        notes.append("This call was recorded privately, without audio. Each ▪ stands for a word.")
    elif audio is None:
        notes.append("There is no audio, because no call.wav could be read beside the trace.")
    return notes


def _figures(recorded: RecordedCall, decisions: Sequence[Decision]) -> str:
    counts = Counter(each.kind for each in decisions)
    delays = [sum(parts.values()) for parts in latencies(recorded).values()]
    figures = {
        "length": clock_time(recorded.trace.duration).partition(".")[0],
        "turns": counts["turn"],
        "cuts": counts["cut"],
        "resumes": counts["resume"],
        "dropped": counts["drop"],
        "median latency": f"{statistics.median(delays):.2f} s" if delays else "–",
    }
    return "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())


def _lane(boxes: Sequence[Box]) -> str:
    """Marks that are close together take turns at two heights."""
    items, low = [], False
    for before, box in zip([None, *boxes], boxes, strict=False):
        is_crowded = before is not None and box.start - before.start < 1.0
        low = box.style.startswith("mark") and is_crowded and not low
        items.append(
            f'<div class="{box.style}{" low" * low}" title="{escape(box.detail)}" '
            f'style="--t:{box.start:.3f};--d:{max(box.end - box.start, 0):.3f}">'
            f"{escape(box.label)}</div>"
        )
    return f'<div class="lane">{"".join(items)}</div>'
