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
from ._questions import agrees_to_question, is_dictating

if TYPE_CHECKING:
    from ._models.smart_turn import SmartTurnNetwork

_SHORTEST, _LONGEST = 0.3, 2.0
_AFTER_A_SHORT_ANSWER = 0.45
_AFTER_A_FEW_WORDS = 0.7
_AFTER_A_STATEMENT = 1.0
"""People pause about this long between their sentences, and each one sounds finished."""
_AFTER_AN_OPEN_TONE = 1.4
_WHEN_MORE_IS_DUE = 1.7
_RECENT_PAUSES = 3
_PACE_MARGIN = 0.2


class SmartTurn(LocalProvider["SmartTurnNetwork"], TurnModel):
    """Judges how long to wait for more, by the user's words, pauses and tone.

    With `use_words` false it is the Smart Turn model alone, which hears the last 8 s.
    """

    _kind = "turn"
    recommended_options = MappingProxyType(
        {
            "endpointing.min_delay": _SHORTEST,
            "endpointing.max_delay": _LONGEST,
            # A dictation is long and has many groups. Its reply should be ready when the wait ends.
            "preemptive_generation.max_attempts": 8,
            "preemptive_generation.max_speech_duration": 30.0,
        }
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
        said, text, language = question.agent_said, question.transcript, question.language
        ending = ending_of(text, language)
        if (
            _was_asked(question)
            and text.endswith(",")
            and ending_of(text[:-1], language) == "brief"
        ):
            # Recognisers often put a comma after a lone "no", so here the tone decides.
            ending = "statement"
        if ending == "dangling":
            return _answer(0.0, _LONGEST)
        if not text.endswith(",") and agrees_to_question(said, text, language):
            return _answer(1.0, _SHORTEST)
        if ending == "introduction" or is_dictating(said, text, language):
            return _answer(0.0, max(_WHEN_MORE_IS_DUE, _usual_pause(question)))
        if ending == "handover":
            return _answer(1.0, _SHORTEST)
        finished = await self._sounds_finished(question)
        return _answer(finished, _wait(ending, finished, question))

    async def _sounds_finished(self, question: TurnQuestion) -> float:
        return await self._run_urgently(partial(self._model(), question.audio.to_floats()))

    def _load(self, folder: Path) -> "SmartTurnNetwork":
        from ._models.smart_turn import SmartTurnNetwork

        model = SmartTurnNetwork(folder, threads=self._threads)
        model(np.zeros(1, np.float32))
        return model


def _answer(probability: float, wait: float) -> TurnAnswer:
    """`wait` is in seconds, under the recommended delays. Other delays stretch it in proportion."""
    return TurnAnswer(probability, patience=min((wait - _SHORTEST) / (_LONGEST - _SHORTEST), 1.0))


def _wait(ending: Ending, finished: float, question: TurnQuestion) -> float:
    after_few = _AFTER_A_SHORT_ANSWER if _was_asked(question) else _AFTER_A_FEW_WORDS
    wait = after_few if ending == "brief" else _AFTER_A_STATEMENT
    # The model is right mostly when it is sure that more is coming.
    wait += (1 - finished) ** 2 * (_AFTER_AN_OPEN_TONE - wait)
    return wait if ending == "brief" else max(wait, _usual_pause(question))


def _was_asked(question: TurnQuestion) -> bool:
    return question.agent_said.rstrip().endswith(QUESTION_MARKS)


def _usual_pause(question: TurnQuestion) -> float:
    return median(question.pauses[-_RECENT_PAUSES:]) + _PACE_MARGIN if question.pauses else 0.0
