"""Writes the table of edges into the manual. A test checks that it is current."""

import re
from pathlib import Path

from trio_agent.actors.topology import EDGES

PAGE = Path(__file__).with_name("contributing.md")
START = "<!-- drawn by docs/draw_edges.py -->\n"


def rows():
    yield "| Edge | From | To | Carries | Holds | When it is full | Lasts for |"
    yield "|---|---|---|---|---|---|---|"
    for edge in EDGES.values():
        bounds = dict.fromkeys(edge.consumers.values())
        cells = (
            f"`{edge.name}`",
            edge.producer,
            ", ".join(edge.consumers),
            edge.carries,
            ", ".join(str(bound or "the transport's own") for bound in bounds),
            edge.overflow if any(bounds) else "",
            "a speech" if edge.per_speech else "the call",
        )
        yield f"| {' | '.join(cells)} |"


def redrawn(page):
    table = "\n".join(rows())
    page, count = re.subn(f"{START}.*?<!-- end", f"{START}\n{table}\n\n<!-- end", page, flags=re.S)
    assert count == 1, "the page has no place for the table"
    return page


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
