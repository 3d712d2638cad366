"""Reading a client's messages within limits."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

import trio

from .._logs import log
from .._transport import POLICY_VIOLATION, CallLife

_MAX_BAD_MESSAGES = 50
_MAX_TEXT = 4000


class BadMessage(Exception):
    """The client is told, and the call goes on. The text must not quote the message."""


class TokenBucket:
    def __init__(self, per_second: float, burst: float) -> None:
        self._rate, self._burst = per_second, burst
        self._left, self._at = burst, trio.current_time()

    def spend(self, amount: float, now: float) -> bool:
        """Take `amount` if that much is left. A refusal costs nothing."""
        self._left = min(self._burst, self._left + (now - self._at) * self._rate)
        self._at = now
        if self._left < amount:
            return False
        self._left -= amount
        return True


class TurnLimit:
    """Each key, text or command can cost a request to the LLM."""

    def __init__(self) -> None:
        self._turns = TokenBucket(per_second=5, burst=30)

    def charge(self, count: int = 1) -> None:
        if not self._turns.spend(count, trio.current_time()):
            raise BadMessage("too many control messages a second; this one was ignored")


class MessageGuard:
    """Hands a client's messages on, and ends the call if too many come, or too many bad ones."""

    def __init__(
        self, life: CallLife, handle: Callable[[str | bytes], None], complain: Callable[[str], None]
    ) -> None:
        self._life, self._handle, self._complain = life, handle, complain
        self._messages = TokenBucket(per_second=500, burst=2000)
        self._bad_messages = 0

    def take(self, message: str | bytes) -> None:
        life = self._life
        life.heard_at = trio.current_time()
        if not self._messages.spend(1, life.heard_at):
            life.end("message_rate", POLICY_VIOLATION, "too many messages a second")
        if life.ending is None:
            try:
                self._handle(message)
            except BadMessage as fault:
                self._count_fault(str(fault))

    def _count_fault(self, fault: str) -> None:
        self._bad_messages += 1
        self._complain(fault)
        if self._bad_messages == 1:
            log("bad message", logging.WARNING, fault=fault)
        elif self._bad_messages >= _MAX_BAD_MESSAGES:
            self._life.end("protocol_error", POLICY_VIOLATION, "too many malformed messages")


def typed_text(text: str) -> str:
    if not text.strip() or len(text) > _MAX_TEXT:
        raise BadMessage(f"'text' must have from 1 to {_MAX_TEXT} characters")
    # JSON can spell half a surrogate pair, which no file or provider would take.
    return text.encode(errors="replace").decode()


def parse_object(message: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(message)
    except (ValueError, RecursionError):
        raise BadMessage("a text message must be JSON") from None
    if not isinstance(value, dict):
        raise BadMessage("a text message must be a JSON object")
    return value


def field_of(message: Mapping[str, Any], name: str, kind: type) -> Any:
    value = message.get(name)
    if type(value) is not kind:
        kinds = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object"}
        raise BadMessage(f"{name!r} must be {kinds[kind]}")
    return value


def keypad_digit(message: Mapping[str, Any]) -> str:
    digit: str = field_of(message, "digit", str)
    if len(digit) != 1 or digit not in "0123456789*#ABCD":
        raise BadMessage("'digit' must be one of 0 to 9, *, # and A to D")
    return digit


def to_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"))
