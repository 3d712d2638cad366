"""End-of-turn prediction from the sound, the words, the context and the speaker's pace."""

from functools import partial
from pathlib import Path
from statistics import median
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.transcripts import TurnAnswer, TurnQuestion
from trio_agent.actors.ports import TurnModel

from ._base import LocalProvider
from ._endings import QUESTION_MARKS, Ending, ending_of

if TYPE_CHECKING:
    from ._models.smart_turn import SmartTurnNetwork

_SHORTEST, _LONGEST = 0.4, 2.0
_AFTER_A_FEW_WORDS = 0.7
_AFTER_A_STATEMENT = 0.95
"""People pause about this long between their sentences, and each one sounds finished."""
_AFTER_AN_OPEN_TONE = 1.25
_RECENT_PAUSES = 3
_PACE_MARGIN = 0.2


class SmartTurn(LocalProvider["SmartTurnNetwork"], TurnModel):
    """Judges how long to wait for more, by the user's words, pauses and tone.

    With `use_words` false it is the Smart Turn model alone, which hears the last 8 s.
    """

    _kind = "turn"
    recommended_options = MappingProxyType(
        {"endpointing.min_delay": _SHORTEST, "endpointing.max_delay": _LONGEST}
    )

    def __init__(
        self,
        *,
        model: str | Path = "smart-turn",
        use_words: bool = True,
        threads: int | None = None,
    ) -> None:
        super().__init__(model, threads)
        if not isinstance(use_words, bool):
            raise ConfigError(f"use_words must be true or false, not {use_words!r}")
        self.use_words = use_words

    async def predict(self, question: TurnQuestion) -> TurnAnswer:
        if not (self.use_words and question.transcript):
            return TurnAnswer(await self._sounds_finished(question))
        ending = ending_of(question.transcript, question.language)
        if ending == "handover":
            return TurnAnswer(1.0, patience=0.0)
        if ending == "dangling":
            return TurnAnswer(0.0, patience=1.0)
        finished = await self._sounds_finished(question)
        wait = _wait(ending, finished, question)
        return TurnAnswer(finished, patience=min((wait - _SHORTEST) / (_LONGEST - _SHORTEST), 1.0))

    async def _sounds_finished(self, question: TurnQuestion) -> float:
        return await self._run_urgently(partial(self._model(), question.audio.to_floats()))

    def _load(self, folder: Path) -> "SmartTurnNetwork":
        from ._models.smart_turn import SmartTurnNetwork

        model = SmartTurnNetwork(folder, threads=self._threads)
        model(np.zeros(1, np.float32))
        return model


def _wait(ending: Ending, finished: float, question: TurnQuestion) -> float:
    """In seconds, under the recommended delays. Other delays stretch it in proportion."""
    was_asked = question.agent_said.rstrip().endswith(QUESTION_MARKS)
    after_few = _SHORTEST if was_asked else _AFTER_A_FEW_WORDS
    by_words = after_few if ending == "brief" else _AFTER_A_STATEMENT
    wait = finished * by_words + (1 - finished) * _AFTER_AN_OPEN_TONE
    if ending == "brief" or not question.pauses:
        return wait
    return max(wait, median(question.pauses[-_RECENT_PAUSES:]) + _PACE_MARGIN)
