"""Changes to a running call. Each applies wholly or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeAlias

from attrs import frozen

from ..actors.errors import TrioAgentError, describe
from ..handles import Update
from ._resources import Need, Resources
from ._session import Session

Assignment: TypeAlias = tuple[object, str, object]
"""An object, the name of one of its attributes, and the new value."""


class Affected(Protocol):
    def needs(self) -> list[Need]: ...
    def plan_update(self) -> Callable[[], None]:
        """Raises if the agent cannot work like this. Otherwise it returns what puts it in force."""


@frozen
class Change:
    kind: str
    """Changes of one kind apply in the order in which they were asked for."""
    assignments: Callable[[], Sequence[Assignment]]
    affected: Callable[[], Sequence[Affected]]
    then: Callable[[], None] = lambda: None


class Updates:
    def __init__(self, session: Session, resources: Resources) -> None:
        self._session, self._resources = session, resources
        self._waiting: dict[str, Update] = {}
        self.count = 0

    def apply(self, change: Change) -> Update:
        """At once, unless something must be opened first. Raises what can be known at once."""
        update, earlier, assignments = (
            Update(),
            self._waiting.get(change.kind),
            change.assignments(),
        )
        if self._session.close_reason is not None:
            _assign(assignments)
            return update._end()
        if earlier is None and not self._attempt(change, assignments):
            return update._end()
        self._waiting[change.kind] = update
        self._session.start_soon(self._open_first, change, assignments, update, earlier)
        return update

    def _attempt(self, change: Change, assignments: Sequence[Assignment]) -> list[Need]:
        """Apply it, or else return all that must be open for that."""
        affected = change.affected()
        with _on_trial(assignments):
            needs = [need for each in affected for need in each.needs()]
            if not self._resources.are_open(needs):
                return needs
            commits = [each.plan_update() for each in affected]
        self._session._check_backlog()
        _assign(assignments)
        self.count += 1
        for commit in (*commits, change.then):
            commit()
        return []

    async def _open_first(
        self,
        change: Change,
        assignments: Sequence[Assignment],
        update: Update,
        earlier: Update | None,
    ) -> None:
        error: Exception | None = TrioAgentError("the call ended before this update was in force")
        try:
            if earlier is not None:
                await earlier._done.wait()
                assignments = change.assignments()
            needs = self._attempt(change, assignments)
            while needs:
                async with self._resources.opened(needs):
                    needs = self._attempt(change, assignments)
            error = None
        except Exception as failure:
            error = failure
            self._session._report("update", describe(failure))
        finally:
            if self._waiting[change.kind] is update:
                del self._waiting[change.kind]
            # Once the call is over, nobody is misled by a change that had no time to apply.
            update._end(None if self._session.close_reason else error)


def _assign(assignments: Sequence[Assignment]) -> None:
    for target, name, value in assignments:
        setattr(target, name, value)


@contextmanager
def _on_trial(assignments: Sequence[Assignment]) -> Iterator[None]:
    before = [(target, name, getattr(target, name)) for target, name, _ in assignments]
    _assign(assignments)
    try:
        yield
    finally:
        _assign(before)
