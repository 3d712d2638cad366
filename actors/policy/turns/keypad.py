"""Keypad digits, gathered into one message."""

from attrs import define

from ..timers import Timers

MAX_DIGITS = 64


@define
class Keypad:
    digits: str = ""
    _pressed_at: float = 0.0

    def press(self, key: str, now: float) -> str | None:
        """Returns the message if this key completes it."""
        # After digits "#" only ends them. Alone it is the answer, as in "press hash to confirm".
        if key != "#" or not self.digits:
            self.digits, self._pressed_at = self.digits + key, now
        return self.take() if key == "#" or len(self.digits) >= MAX_DIGITS else None

    def tick(self, timers: Timers, timeout: float) -> str | None:
        return self.take() if self.digits and timers.due(self._pressed_at + timeout) else None

    def take(self) -> str | None:
        digits, self.digits = self.digits, ""
        return f"[keypad] {digits}" if digits else None
