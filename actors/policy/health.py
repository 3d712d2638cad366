"""Retries and fallbacks: which provider to try next, and when a stage has failed for good."""

from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

from attrs import define, field

from ..errors import ProviderError

P = TypeVar("P")

RETRY_DELAYS = (0.1, 2.0, 2.0)
MAX_RETRY_AFTER = 30.0
FAULTS_THAT_CLOSE = 4
FIRST_COOL_DOWN = 10.0
MAX_COOL_DOWN = 300.0


@define
class RetryPlan(Generic[P]):
    """One request's way along a chain: each member at once, then those that may yet work."""

    _members: Sequence[P]
    index: int = 0
    _tried: set[int] = field(factory=set)
    _hopeless: set[int] = field(factory=set)
    _retries: int = 0

    @property
    def provider(self) -> P:
        return self._members[self.index]

    def after(self, fault: ProviderError) -> float | None:
        """Move on after a fault. Returns how long to wait first, or None to give up."""
        self._tried.add(self.index)
        retry_after = fault.retry_after or 0.0
        if not fault.retryable or retry_after > MAX_RETRY_AFTER:
            self._hopeless.add(self.index)
        count, failed = len(self._members), self.index
        hopeful = [(failed + n) % count for n in range(1, count + 1)]
        hopeful = [index for index in hopeful if index not in self._hopeless]
        if hopeful and hopeful[0] not in self._tried:
            self.index = hopeful[0]
            return 0.0
        if not hopeful or self._retries == len(RETRY_DELAYS):
            return None
        self.index = hopeful[0]
        self._retries += 1
        return max(RETRY_DELAYS[self._retries - 1], retry_after if self.index == failed else 0.0)


def longer_cool_down(previous: float | None) -> float:
    return FIRST_COOL_DOWN if previous is None else min(previous * 2, MAX_COOL_DOWN)


@define
class Health:
    """What a call remembers of its providers' faults."""

    _streaks: Counter[str] = field(factory=Counter)
    _benched: dict[int, tuple[float, float]] = field(factory=dict)

    def in_order(self, chain: tuple[P, ...], now: float) -> tuple[P, ...]:
        """The chain, with members that failed lately moved to its end."""
        return tuple(sorted(chain, key=lambda p: self._benched.get(id(p), (0.0, 0.0))[0] > now))

    def bench(self, provider: object, now: float) -> None:
        until, length = self._benched.get(id(provider), (0.0, None))
        if until <= now:
            length = longer_cool_down(length)
            self._benched[id(provider)] = (now + length, length)

    def worked(self, stage: str, provider: object) -> None:
        self._streaks[stage] = 0
        self._benched.pop(id(provider), None)

    def failed_for_good(self, stage: str) -> bool:
        """Count a final fault. True if it is one too many."""
        self._streaks[stage] += 1
        return self._streaks[stage] >= FAULTS_THAT_CLOSE
