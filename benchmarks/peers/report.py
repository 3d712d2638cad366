"""The results as Markdown, for the terminal and for the manual."""

from figures import TABLES, Row
from frameworks import FRAMEWORKS

START, END = "<!-- figures: written by make bench -->", "<!-- end of figures -->"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]])


def _cell(value: float | None, row: Row) -> str:
    return "–" if value is None else f"{value:.{row.digits}f}"


def _verdict(results: dict, row: Row) -> list[str]:
    if (ratio := results["ratios"].get(row.key)) is None:
        return ["", ""]
    rounds = [each for each in results["ratios_by_round"][row.key] if each is not None]
    spread = f" ({min(rounds):.2f} to {max(rounds):.2f})" if len(rounds) > 1 else ""
    bound = "at least" if row.more_is_better else "at most"
    verdict = "met" if row.is_met(ratio) else "missed"
    return [f"{ratio:.2f}{spread}", f"{bound} {row.target:g}: {verdict}"]


def _path_table(results: dict, title: str, rows: tuple[Row, ...]) -> str:
    figures = results["figures"]
    shown = [f for f in FRAMEWORKS if any(figures[f.name][row.key] is not None for row in rows)]
    cells = [
        [row.title, *(_cell(figures[f.name][row.key], row) for f in shown), *_verdict(results, row)]
        for row in rows
    ]
    return _table([title, *(each.title for each in shown), "Ratio", "Aim"], cells)


def _conditions(results: dict) -> str:
    machine, versions = results["hardware"], results["versions"]
    named = ", ".join(f"{f.title} {versions[f.name]}" for f in FRAMEWORKS if f.name in versions)
    spread = (
        f" Each figure is the median of {len(results['rounds'])} rounds, and a ratio has its least "
        "and greatest in brackets."
    )
    return (
        f"Measured on {results['run'][:10]}, on one of {machine['cores']} cores of "
        f"{machine['cpu']}, with Python {versions['python']}, {named}."
    ) + (spread if len(results["rounds"]) > 1 else "")


def as_markdown(results: dict) -> str:
    tables = [_path_table(results, title, rows) for title, rows in TABLES.items()]
    return "\n\n".join([*tables, _conditions(results)])


def with_figures(page: str, results: dict) -> str:
    before, started, rest = page.partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise ValueError(f"the page needs the lines {START} and {END}")
    chart = "![Calls per core, and the CPU that a call costs at each size](images/benchmarks.svg)"
    return f"{before}{START}\n\n{as_markdown(results)}\n\n{chart}\n\n{END}{after}"
