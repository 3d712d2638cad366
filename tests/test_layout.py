"""The limits that keep the codebase easy to find one's way in."""

from pathlib import Path

import grimp

import trio_agent


def test_the_package_has_few_loose_modules():
    loose = [path.name for path in Path(trio_agent.__file__).parent.glob("*.py")]
    assert len(loose) <= 10, loose


def test_no_circle_of_imports_is_large():
    """Imports inside functions, and those for types, count too."""
    graph = grimp.build_graph("trio_agent", cache_dir=None)
    assert "trio_agent.actors.wiring" in graph.modules
    circles = (
        graph.find_upstream_modules(module) & graph.find_downstream_modules(module) | {module}
        for module in graph.modules
    )
    largest = max(circles, key=len)
    assert len(largest) <= 12, sorted(largest)
