"""Checks that a provider or a transport keeps the promises that the engine relies on.

Await one from a test. It returns if all is well, and otherwise raises `ConformanceError`, which
says what was wrong. Besides its own contract, each provider must stop promptly when cancelled,
work again afterwards, serve two calls at once, and leave no task behind.

`timeout` bounds each use, and `promptly` each cancellation. Both are on Trio's clock.
"""

from ._answering import check_llm, check_overlap_detector, check_tts, check_turn_model
from ._harness import ConformanceError
from ._listening import check_stt, check_vad
from ._transport import check_transport

__all__ = [
    "ConformanceError",
    "check_llm",
    "check_overlap_detector",
    "check_stt",
    "check_transport",
    "check_tts",
    "check_turn_model",
    "check_vad",
]
