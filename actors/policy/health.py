"""Retries and fallbacks: which provider to try next, and when a stage has failed for good."""

import math
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import Generic, TypeVar

from attrs import define, evolve, field, frozen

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


@frozen
class CoolDown:
    """How long a provider that failed is passed over. Each fault in a row doubles the time."""

    until: float = -math.inf
    length: float | None = None

    def is_over(self, now: float) -> bool:
        return self.until <= now

    def after_fault(self, now: float) -> "CoolDown":
        # Requests that were under way together fail together, and that is one fault.
        if not self.is_over(now):
            return self
        length = longer_cool_down(self.length)
        return CoolDown(now + length, length)


class Trouble(Enum):
    FAILED = auto()
    """A reply may try it again once it has cooled down, which costs the caller little."""
    HUNG = auto()
    """That would cost the caller a whole deadline, so only a probe can bring it back."""
    PROBED = auto()


@frozen
class _Record:
    provider: object
    """Held so that no other object gets its id."""
    trouble: Trouble = Trouble.FAILED
    cool_down: CoolDown = CoolDown()


@define
class Health:
    """What a call remembers of its providers' faults."""

    _streaks: Counter[str] = field(factory=Counter)
    _records: dict[int, _Record] = field(factory=dict)

    def _record(self, provider: object) -> _Record:
        return self._records.get(id(provider)) or _Record(provider)

    def in_order(self, chain: tuple[P, ...], now: float) -> tuple[P, ...]:
        """The chain, with members that failed lately moved to its end, and hung ones last."""

        def rank(provider: P) -> tuple[bool, bool]:
            record = self._record(provider)
            return record.trouble is not Trouble.FAILED, not record.cool_down.is_over(now)

        return tuple(sorted(chain, key=rank))

    def failed(self, provider: object, now: float, *, hung: bool) -> None:
        cool_down = self._record(provider).cool_down.after_fault(now)
        trouble = Trouble.HUNG if hung else Trouble.FAILED
        self._records[id(provider)] = _Record(provider, trouble, cool_down)

    def probe_at(self, provider: object) -> float:
        record = self._record(provider)
        return record.cool_down.until if record.trouble is Trouble.HUNG else math.inf

    def probe_began(self, provider: object) -> None:
        self._records[id(provider)] = evolve(self._record(provider), trouble=Trouble.PROBED)

    def worked(self, stage: str, provider: object) -> None:
        self._streaks[stage] = 0
        self._records.pop(id(provider), None)

    def failed_for_good(self, stage: str) -> None:
        self._streaks[stage] += 1

    def is_hopeless(self, stage: str) -> bool:
        return self._streaks[stage] >= FAULTS_THAT_CLOSE
