"""Writes the report on many calls: one page, and its figures as JSON and CSV."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from ...actors.errors import ConfigError
from ...actors.messages.latency import LATENCY_PARTS
from .._fields import Record
from .._folder import Skipped
from .._measures import CUT_OFF_PAUSE
from .._output import write_text
from .._reader import clock_time
from .._reasons import ending
from .figures import COUNTED, calls_csv, figures, latency_range, totals_csv
from .html import PART_STYLES, figure_list, in_seconds, render
from .summary import LONG_SILENCE, SLOW, UNFINISHED, CallSummary
from .wording import STAGE_NAMES

_FIRST_ROWS = 100
"""The browser lays out only these at first, so the page opens as fast for any number of calls."""
_MOST_BARS = 12
_TURN_TAKING = {
    "cut_offs": f"A turn was ended, and the caller went on within {CUT_OFF_PAUSE} s.",
    "false_pauses": "The agent paused for a sound that made no turn.",
    "interruptions": "The caller cut the agent's speech.",
    "long_silences": f"Nobody was heard for {LONG_SILENCE:g} s.",
    "stalls": "The agent's audio ran dry in mid-reply.",
    "late_audio": "The line held up the caller's audio.",
    "not_understood": "The caller spoke, and the STT found no words.",
}
_ERRORS = ("provider_errors", "tool_errors", "other_errors")


def page_path(folder: Path, out: Path | None) -> Path:
    if out is None or out.is_dir():
        out = (out or folder) / "report.html"
    is_beside_a_trace = os.path.exists(out.with_name("trace.jsonl"))
    if out.suffix in (".jsonl", ".wav") or (is_beside_a_trace and out.stem == "report"):
        raise ConfigError(f"{out} may be part of a recorded call. Choose another name.")
    return out.with_suffix(".html") if out.suffix.lower() in (".json", ".csv") else out


def write_folder_report(
    folder: Path, calls: Iterable[CallSummary], skipped: Sequence[Skipped], out: Path
) -> Record:
    """The JSON and the CSV go beside the page `out`. Returns the figures."""
    ranked = sorted(calls, key=lambda call: -call.score)
    report = figures(folder, ranked, skipped)
    write_text(out, _page(folder, report, ranked, out))
    write_text(out.with_suffix(".json"), json.dumps(report, ensure_ascii=False, indent=1) + "\n")
    # With the mark, Excel reads UTF-8.
    write_text(out.with_suffix(".csv"), "\ufeff" + calls_csv(report))
    write_text(out.with_suffix(".totals.csv"), "\ufeff" + totals_csv(report))
    return report


def _page(folder: Path, report: Record, calls: Sequence[CallSummary], out: Path) -> str:
    totals = report["totals"]
    times = sorted(row["started_at"].replace("T", " ")[:16] for row in report["calls"])
    rows = enumerate(zip(report["calls"], calls, strict=True))
    return render(
        "folder",
        folder=escape(folder.resolve().name),
        period=escape(" to ".join(dict.fromkeys((times[0], times[-1]))) + " UTC"),
        figures=figure_list(
            {
                "calls": f"{totals['calls']:,}",
                "minutes": f"{totals['duration'] / 60:,.0f}",
                "median latency": in_seconds(totals["latency"]["median"]),
                "90% within": in_seconds(totals["latency"]["p90"]),
                "errors": f"{sum(totals[kind]['count'] for kind in _ERRORS):,}",
            }
        ),
        notes=_notes(report, calls),
        cards="\n".join(_cards(totals)),
        page_size=_FIRST_ROWS,
        rows="\n".join(_row(row, call, out, n >= _FIRST_ROWS) for n, (row, call) in rows),
    )


def _notes(report: Record, calls: Sequence[CallSummary]) -> str:
    lists = {
        "Damaged traces, which are left out": [each["why"] for each in report["damaged"]],
        "Unfinished or incomplete traces, which are counted as far as they go": [
            f"{row['call']}: {row['warnings']}" for row in report["calls"] if row["warnings"]
        ],
        "Calls whose own page could not be written": [
            str(call.path) for call in calls if call.page is None
        ],
    }
    return "".join(
        f'<details class="note"{" open" * (len(lines) < 4)}><summary>{title}: {len(lines):,}'
        f"</summary>{''.join(f'<p>{escape(line)}</p>' for line in lines)}</details>"
        for title, lines in lists.items()
        if lines
    )


def _card(title: str, hint: str, *bodies: str) -> str:
    body = "".join(bodies) or "<p>None.</p>"
    return f'<section><h2>{title}</h2><p class="hint">{hint}</p>{body}</section>'


def _bars(bars: Sequence[tuple[str, str, int]], style: str, hints: Mapping[str, str]) -> str:
    """Each is a tag, a label and a count. Pressing one leaves the calls that have its tag."""
    most = max([1, *(count for _, _, count in bars)])
    markup = [
        f'<button class="bar {style}" data-tag="{escape(tag)}" aria-pressed="false" '
        f'style="--share:{count / most:.3f}"{" disabled" * (not count)}>'
        f"<span>{escape(label)}</span><i></i><b>{count:,}</b>"
        f"<small>{escape(hints.get(tag, ''))}</small></button>"
        for tag, label, count in bars
    ]
    rest = "".join(markup[_MOST_BARS:])
    return "".join(markup[:_MOST_BARS]) + (
        rest and f"<details><summary>More</summary>{rest}</details>"
    )


def _by_subject(totals: Record, kind: str, style: str, hints: Mapping[str, str]) -> str:
    bars = [(f"{kind}:{name}", name, count) for name, count in totals[kind]["by"].items()]
    return _bars(bars, style, hints)


def _ending(reason: str) -> str:
    text = "the trace is unfinished" if reason == UNFINISHED else ending(reason)
    return text[0].upper() + text[1:]


def _cards(totals: Record) -> Iterator[str]:
    latency = totals["latency"]
    ranges = [(f"latency:{name}", name, count) for name, count in latency["ranges"].items()]
    hint = f"From the caller's last word to the first sound, in {latency['count']:,} replies."
    yield _card("Latency", hint, _bars(ranges, "plain", {}))
    hint = f"The largest part of each wait of {SLOW:g} s or more."
    means = totals["slow_replies"]["mean_latency"].items()
    hints = {f"slow_replies:{name}": f"{seconds:.1f} s on average" for name, seconds in means}
    slow = _by_subject(totals, "slow_replies", "warn", hints)
    yield _card("What slow replies waited for", hint, slow or "<p>None.</p>", _mean_parts(totals))
    counts = [(kind, COUNTED[kind], totals[kind]["count"]) for kind in _TURN_TAKING]
    yield _card("Turn taking", "How often each happened.", _bars(counts, "warn", _TURN_TAKING))
    endings = [(f"ended:{key}", _ending(key), count) for key, count in totals["ended"].items()]
    yield _card("How calls ended", "The number of calls.", _bars(endings, "plain", {}))
    hint = "Each failed attempt counts, even if a retry worked."
    yield _card("Errors by provider", hint, _by_subject(totals, "provider_errors", "bad", {}))
    runs = {f"tool_errors:{k}": f"of {v['count']:,} runs" for k, v in totals["tools"].items()}
    others = _by_subject(totals, "other_errors", "bad", {})
    yield _card(
        "Errors by tool",
        "Crashes, tool errors and timeouts.",
        _by_subject(totals, "tool_errors", "bad", runs) or "<p>None.</p>",
        others and f"<h2>Other errors</h2>{others}",
    )
    spreads = totals["providers"] | {f"tool {k}": v for k, v in totals["tools"].items()}
    speeds = [
        (name, f"{each['count']:,}", in_seconds(each["median"]), in_seconds(each["p90"]))
        for name, each in spreads.items()
    ]
    hint = "To an LLM's first token, a TTS's first audio, or a tool's result."
    yield _card("Speed", hint, _table(("", "count", "median", "90%"), speeds))
    tables = totals["usage_by_provider"].items()
    each = "".join(_table((name, ""), list(_usage_rows(table))) for name, table in tables)
    yield _card(
        "Usage",
        "Of all the calls.",
        _table(("", ""), list(_usage_rows(totals["usage"]))),
        each and f"<details><summary>By provider</summary>{each}</details>",
    )


def _mean_parts(totals: Record) -> str:
    latency = totals["latency"]
    every, slow = latency["mean_parts"], latency["mean_parts_of_slow"]
    rows = "".join(
        f'<tr><th><i class="key {PART_STYLES[key]}"></i>{name}</th>'
        f"<td>{in_seconds(every[key])}</td>"
        f"<td>{in_seconds(slow[key] if totals['slow_replies']['count'] else None)}</td></tr>"
        for key, name in LATENCY_PARTS.items()
        if max(every[key], slow[key]) >= 0.005
    )
    head = "<tr><th>Mean</th><td>all replies</td><td>slow ones</td></tr>"
    return rows and f"<table><thead>{head}</thead>{rows}</table>"


def _usage_rows(usage: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    for key, value in usage.items():
        words = (STAGE_NAMES.get(word, word) for word in key.split("_") if word != "duration")
        if value:
            amount = f"{value / 60:,.1f} min" if "duration" in key else f"{value:,.0f}"
            yield " ".join(words), amount


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        rest = "".join(f"<td>{cell}</td>" for cell in cells[1:])
        return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

    top = f"<thead>{line(head)}</thead>" if any(head) else ""
    return f"<table>{top}{''.join(map(line, rows))}</table>" if rows else ""


def _moments(call: CallSummary) -> dict[str, tuple[str, str]]:
    """For each tag that the call has, the time and the text of its worst case."""
    moments = {f"ended:{call.ended}": (call.duration, _ending(call.ended))}
    for since, seconds in sorted(call.waits, key=lambda wait: wait[1]):
        moments[f"latency:{latency_range(seconds)}"] = since, f"The caller waits {seconds:.2f} s"
    for each in sorted(call.findings, key=lambda each: (each.weight, -each.t)):
        moments[f"{each.kind}:{each.subject}" if each.subject else each.kind] = each.t, each.text
    if worst := call.worst:
        moments[""] = worst.t, worst.text
    return {tag: (clock_time(t), text) for tag, (t, text) in moments.items()}


def _row(row: Record, call: CallSummary, out: Path, is_hidden: bool) -> str:
    moments, name = _moments(call), escape(row["call"])
    time, text = moments.get("", ("", ""))
    if call.page is not None:
        address = quote(os.fsencode(Path(os.path.relpath(call.page, out.parent)).as_posix()))
        name = f'<a href="{address}{time and "#" + time}">{name}</a>'
    counts = [row["turns"], row["cut_offs"], row["false_pauses"], row["long_silences"]]
    numbers = [
        (row["score"], f"{row['score']:g}"),
        (row["duration"], clock_time(row["duration"]).partition(".")[0]),
        *((row[key] or 0, in_seconds(row[key])) for key in ("latency_median", "latency_max")),
        *((count, count) for count in (*counts, sum(row[kind] for kind in _ERRORS))),
    ]
    return (
        f'<tr data-moments="{escape(json.dumps(moments))}"{" hidden" * is_hidden}>'
        f'<th scope="row">{name}<small dir="auto">{escape(row["first_words"])}</small></th>'
        f'<td class="moment"><time>{time}</time> <span>{escape(text)}</span></td>'
        + "".join(f'<td data-value="{value}">{shown}</td>' for value, shown in numbers)
        + f'<td class="text">{escape(_ending(row["ended"]))}</td>'
        f'<td class="text">{escape(row["started_at"].replace("T", " ")[:19])}</td></tr>'
    )
