"""The results as Markdown, for the terminal and for the manual."""

from figures import ROWS, Row, cheapest_peer_trial, held_trials
from frameworks import FRAMEWORKS

START, END = "<!-- figures: written by make bench -->", "<!-- end of figures -->"
VAD_TITLES = {"energy": "energy VAD", "silero": "Silero"}


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]])


def _cell(results: dict, name: str, row: Row) -> str:
    if (value := results["figures"][name][row.key]) is None:
        return "–"
    parts = [results["measured"][name].get(part, {}) for part in row.parts]
    text = f"{value:.{row.digits}f}"
    if row.key.startswith("calls"):
        text += f" ({parts[0]['failed']} failed)" if parts[0]["failed"] else " (none failed)"
    is_older = any(part and part["run"] != results["run"] for part in parts)
    return text + " †" * is_older


def _verdict(results: dict, row: Row) -> list[str]:
    if (ratio := results["ratios"].get(row.key)) is None:
        return ["", ""]
    bound = "at least" if row.more_is_better else "at most"
    return [f"{ratio:.2f}", f"{bound} {row.target:g}: {'met' if row.is_met(ratio) else 'missed'}"]


def _headline(results: dict) -> str:
    titles = [f"{each.title} {results['versions'].get(each.name, '')}" for each in FRAMEWORKS]
    rows = [
        [row.title, *(_cell(results, f.name, row) for f in FRAMEWORKS), *_verdict(results, row)]
        for row in ROWS
    ]
    return _table(["", *titles, "Ours over the better peer's", "Aim"], rows)


def _conditions(results: dict) -> str:
    machine = results["hardware"]
    text = (
        f"Measured on {results['run'][:10]}, on one of {machine['cores']} cores of "
        f"{machine['cpu']}, with Python {results['versions']['python']}."
    )
    if peer := cheapest_peer_trial(results["measured"]):
        text += f" Our CPU figures are for {peer['calls']} calls."
    if not results["single_run"]:
        text += " † marks a figure from an earlier run, so its ratio compares two runs."
    return text


def _growth(results: dict) -> str:
    rows = [
        [f"{each.title}, {title}", ", ".join(f"{t['cpu_ms']:.1f} at {t['calls']}" for t in trials)]
        for vad, title in VAD_TITLES.items()
        for each in FRAMEWORKS
        if (trials := held_trials(results["measured"].get(each.name, {}), vad))
    ]
    return _table(["As calls are added", "CPU ms per call-second, at each size that held"], rows)


def as_markdown(results: dict) -> str:
    return "\n\n".join([_headline(results), _conditions(results), _growth(results)])


def with_figures(page: str, results: dict) -> str:
    before, started, rest = page.partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise ValueError(f"the page needs the lines {START} and {END}")
    chart = "![Calls per core, and the CPU that a call costs at each size](images/benchmarks.svg)"
    return f"{before}{START}\n\n{as_markdown(results)}\n\n{chart}\n\n{END}{after}"
