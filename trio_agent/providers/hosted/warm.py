"""A call's warm connection: opened early, outlasting each use, and opened again when needed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
from attrs import define, field

from ...actors.core.channels import open_service_nursery
from ...actors.errors import ConfigError, ProviderError
from .account import Account
from .connection import LIVENESS, Connection, SocketProtocol, open_connection

_STABLE_AFTER = 10.0
"""A socket that lasted this long is replaced at once. One that did not waits for the next use."""


@define
class _ConnectAttempt:
    url: str
    settled: trio.Event = field(factory=trio.Event)
    settled_at: float = 0.0
    connection: Connection | None = None
    failure: ProviderError | None = None
    used: bool = False

    @property
    def error(self) -> ProviderError | None:
        return self.connection.failure if self.connection else self.failure


class WarmConnection:
    """Make one with `keep_warm`."""

    def __init__(
        self,
        nursery: trio.Nursery,
        account: Account,
        url: str,
        protocol: SocketProtocol,
        liveness: float,
    ) -> None:
        self._nursery, self._account = nursery, account
        self._protocol, self._liveness = protocol, liveness
        self._attempt = self._connect(url)

    async def get(self, url: str | None = None) -> Connection:
        """The live connection, or a new one, or a `ProviderError`. Cancelling disturbs nothing.

        Another `url` retires the present connection. Compare the result with the last one to learn
        that the service has forgotten what it was told.
        """
        attempt = self._attempt
        url = url or attempt.url
        if url != attempt.url or (attempt.settled.is_set() and not self._is_current(attempt)):
            if attempt.connection is not None:
                attempt.connection.retire()
            attempt = self._attempt = self._connect(url)
        attempt.used = True
        await attempt.settled.wait()
        if attempt.error is not None:
            raise attempt.error
        assert attempt.connection is not None
        return attempt.connection

    def replace(self, connection: Connection) -> None:
        """Retire a connection, and open its successor now rather than at the next use."""
        connection.retire()
        if self._attempt.connection is connection:
            self._attempt = self._connect(self._attempt.url)

    def _is_current(self, attempt: _ConnectAttempt) -> bool:
        """Whether this attempt's outcome is still the answer."""
        error = attempt.error
        if error is None:
            return attempt.connection is not None and attempt.connection.usable
        # A refusal that nobody has heard yet is reported rather than provoked again.
        too_soon = trio.current_time() < attempt.settled_at + (error.retry_after or 0.0)
        return not attempt.used and (too_soon or not error.retryable)

    def _connect(self, url: str) -> _ConnectAttempt:
        attempt = _ConnectAttempt(url)
        self._nursery.start_soon(self._run, attempt)
        return attempt

    async def _run(self, attempt: _ConnectAttempt) -> None:
        opening = open_connection(self._account, attempt.url, self._protocol, self._liveness)
        try:
            async with opening as connection:
                attempt.connection, attempt.settled_at = connection, trio.current_time()
                attempt.settled.set()
                await connection.ended.wait()
                was_stable = trio.current_time() - attempt.settled_at >= _STABLE_AFTER
                if was_stable and attempt is self._attempt:
                    self._attempt = self._connect(attempt.url)
        except ProviderError as error:
            attempt.failure = error
        except ConfigError as error:
            attempt.failure = ProviderError(str(error), retryable=False)
        if not attempt.settled.is_set():
            attempt.settled_at = trio.current_time()
            attempt.settled.set()


@asynccontextmanager
async def keep_warm(
    account: Account, url: str, protocol: SocketProtocol, liveness: float = LIVENESS
) -> AsyncIterator[WarmConnection]:
    """For a provider's `open`. It connects in the background, and never waits or fails itself."""
    async with open_service_nursery() as nursery:
        yield WarmConnection(nursery, account, url, protocol, liveness)
