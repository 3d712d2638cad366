"""End-of-turn prediction with Smart Turn."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trio_agent.actors.messages.transcripts import TurnAnswer, TurnQuestion
from trio_agent.actors.ports import TurnModel

from ._base import LocalProvider

if TYPE_CHECKING:
    from ._models.smart_turn import SmartTurnNetwork


class SmartTurn(LocalProvider["SmartTurnNetwork"], TurnModel):
    """Judges by the sound of the last 8 s whether the user has finished. It ignores the words."""

    _kind = "turn"

    def __init__(self, *, model: str | Path = "smart-turn", threads: int | None = None) -> None:
        super().__init__(model, threads)

    async def predict(self, question: TurnQuestion) -> TurnAnswer:
        work = partial(self._model(), question.audio.to_floats())
        return TurnAnswer(await self._run_urgently(work))

    def _load(self, folder: Path) -> "SmartTurnNetwork":
        from ._models.smart_turn import SmartTurnNetwork

        model = SmartTurnNetwork(folder, threads=self._threads)
        model(np.zeros(1, np.float32))
        return model
