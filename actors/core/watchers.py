"""Side branches: whoever wants to see what passes along an edge, without holding it up."""

from collections.abc import Callable
from typing import Any, TypeAlias

Watcher: TypeAlias = Callable[[Any], None]
"""It runs in the sender's task, so it must neither wait nor raise."""


class Watchers:
    """One call's watchers, by edge. All are added before the actors start."""

    def __init__(self) -> None:
        self._by_edge: dict[str, Watcher] = {}

    def add(self, edge: str, watcher: Watcher) -> None:
        earlier = self._by_edge.get(edge)

        def both(message: object) -> None:
            if earlier is not None:
                earlier(message)
            watcher(message)

        self._by_edge[edge] = watcher if earlier is None else both

    def of(self, edge: str) -> Watcher | None:
        """None if nobody watches, so that such an edge costs one comparison."""
        return self._by_edge.get(edge)
