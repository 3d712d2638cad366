"""Writes a call's timeline as one page that needs nothing else."""

import os
import statistics
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path

from ...actors.messages.latency import LATENCY_PARTS
from .._call import gather
from .._explain import Decision, decisions_in
from .._measures import Latency, latencies
from .._output import write_beside
from .._reader import Trace, clock_time
from .audio import PEAKS_PER_SECOND, PageAudio, compress
from .html import PART_STYLES, base64_text, figure_list, in_seconds, render
from .lanes import Box, lanes
from .story import story


def write_report(trace: Trace, path: str | os.PathLike[str] | None = None) -> Path:
    """Write the page, by default as `report.html` beside the trace. Returns its path.

    The audio comes from the `call.wav` beside the trace, if there is one.
    """
    out = trace.path.with_name("report.html") if path is None else Path(path)
    write_beside(trace, out, _page(trace))
    return out


def _page(trace: Trace) -> str:
    recorded, decisions = gather(trace), decisions_in(trace.records, trace)
    audio, waits = compress(trace.path.with_name("call.wav")), latencies(trace.records)
    boxes = lanes(recorded, decisions)
    return render(
        "call",
        call=escape(trace.header["call_id"]),
        started=escape(trace.header["started_at"].replace("T", " ").replace("+00:00", " UTC")),
        figures=_figures(trace, decisions, waits),
        notes="".join(f'<p class="note">{escape(note)}</p>' for note in _notes(trace, audio)),
        player=f'<audio controls src="data:audio/mpeg;base64,{base64_text(audio.mp3)}"></audio>'
        if audio
        else "",
        peaks=base64_text(audio.peaks) if audio else "",
        peak_rate=PEAKS_PER_SECOND,
        duration=f"{trace.duration:.3f}",
        lane_names="".join(f"<span>{name}</span>" for name in boxes),
        lanes="\n".join(map(_lane, boxes.values())),
        legend="".join(
            f'<span><i class="key {PART_STYLES[key]}"></i>{name}</span>'
            for key, name in LATENCY_PARTS.items()
        ),
        story=story(recorded, decisions, waits),
    )


def _notes(trace: Trace, audio: PageAudio | None) -> list[str]:
    notes = [f"Warning: {warning}." for warning in trace.warnings]
    if trace.of_type("private"):
        notes.append("This call was recorded privately, without audio. Each ▪ stands for a word.")
    elif audio is None:
        notes.append("There is no audio, because no call.wav could be read beside the trace.")
    if trace.private and not trace.of_type("private"):
        notes.append("A private task is silent in the audio, and each ▪ stands for a word of it.")
    return notes


def _figures(trace: Trace, decisions: Sequence[Decision], waits: Sequence[Latency]) -> str:
    counts = Counter(each.kind for each in decisions)
    delays = [each.seconds for each in waits]
    figures = {
        "length": clock_time(trace.duration).partition(".")[0],
        "turns": counts["turn"],
        "cuts": counts["cut"],
        "resumes": counts["resume"],
        "dropped": counts["drop"],
        "median latency": in_seconds(statistics.median(delays) if delays else None),
    }
    return figure_list(figures)


def _lane(boxes: Sequence[Box]) -> str:
    """Marks that are close together take turns at two heights."""
    items, low = [], False
    boxes = sorted(boxes, key=lambda box: box.start)
    for before, box in zip([None, *boxes], boxes, strict=False):
        is_crowded = before is not None and box.start - before.start < 1.0
        low = box.style.startswith("mark") and is_crowded and not low
        items.append(
            f'<div class="{box.style}{" low" * low}" title="{escape(box.detail)}" '
            f'role="button" tabindex="{0 if before is None else -1}" '
            f'style="--t:{box.start:.3f};--d:{max(box.end - box.start, 0):.3f}">'
            f"{escape(box.label)}</div>"
        )
    return f'<div class="lane">{"".join(items)}</div>'
