"""How long a silence ends a turn."""

from collections import deque

from attrs import define, field

from ...messages.options import Endpointing
from ...messages.transcripts import TurnAnswer
from ...text.words import ends_sentence


@define
class Pace:
    """What has been learnt of this speaker's pauses."""

    pauses: deque[float] = field(factory=lambda: deque(maxlen=20))
    _learnt: float | None = None

    def learn(self, pause: float, options: Endpointing) -> None:
        self.pauses.append(pause)
        if options.mode == "dynamic":
            blend = options.alpha * self._shortest(options) + (1 - options.alpha) * pause
            self._learnt = _clamp(blend, options)

    def delay(self, text: str, answer: TurnAnswer | None, options: Endpointing) -> float:
        delay = self._shortest(options)
        if answer is not None:
            patience = answer.probability < 0.5 if answer.patience is None else answer.patience
            delay += min(max(patience, 0.0), 1.0) * max(options.max_delay - delay, 0.0)
        return delay * options.punctuation_factor if ends_sentence(text) else delay

    def _shortest(self, options: Endpointing) -> float:
        if options.mode != "dynamic" or self._learnt is None:
            return options.min_delay
        return _clamp(self._learnt, options)


def _clamp(delay: float, options: Endpointing) -> float:
    return max(options.min_delay, min(delay, options.max_delay))
