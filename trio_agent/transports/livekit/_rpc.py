"""Runs the application's RPC methods on Trio."""

import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import InvalidStateError
from contextlib import suppress
from typing import TypeAlias

import trio

from ._messages import RpcCall, RpcError, RpcRequest

RpcMethod: TypeAlias = Callable[[RpcRequest], Awaitable[str | None]]

logger = logging.getLogger("trio_agent.livekit")

_MAX_RUNNING, _MAX_TIME = 32, 300.0
_APPLICATION_ERROR, _RESPONSE_TIMEOUT = 1500, 1502


class RpcMethods:
    def __init__(self) -> None:
        self.by_name: dict[str, RpcMethod] = {}
        self._running = 0

    def start(self, call: RpcCall, nursery: trio.Nursery) -> None:
        if self._running >= _MAX_RUNNING:
            return _respond(call, RpcError(_APPLICATION_ERROR, "too many calls at once"))
        self._running += 1
        nursery.start_soon(self._run, call)

    async def _run(self, call: RpcCall) -> None:
        result: str | RpcError = RpcError(_RESPONSE_TIMEOUT, "the method did not finish")
        try:
            with trio.move_on_after(min(call.timeout, _MAX_TIME)):
                value = await self.by_name[call.method](call.request)
                if not isinstance(value, str | None):
                    raise TypeError(f"an RPC method returns a string, not {type(value).__name__}")
                result = value or ""
        except RpcError as error:
            result = error
        except Exception:
            logger.exception("the RPC method %s failed", call.method)
            result = RpcError(_APPLICATION_ERROR, "something went wrong on the server")
        finally:
            self._running -= 1
            _respond(call, result)


def _respond(call: RpcCall, result: str | RpcError) -> None:
    with suppress(InvalidStateError):  # The SDK has stopped waiting.
        if isinstance(result, RpcError):
            call.response.set_exception(result)
        else:
            call.response.set_result(result)
