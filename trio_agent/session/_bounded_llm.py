"""Keeps each request to an LLM within `context.max_tokens`, and within the model's own window."""

import logging
from collections.abc import Callable
from weakref import WeakValueDictionary

from trio.abc import SendChannel

from ..actors.errors import ContextOverflowError
from ..actors.messages.chat import LLMChunk, LLMRequest
from ..actors.policy.tokens import count_request, fit
from ..actors.ports import LLM, RealtimeModel

_SHARE_OF_WINDOW = 0.75
"""The rest is for the answer, and for the error in the estimate."""
logger = logging.getLogger("trio_agent")


class TokenLimits:
    """Gives each of a call's LLMs one `BoundedLLM`, so that agents share what it has learnt."""

    def __init__(
        self, option: Callable[[], int | None], report: Callable[[str, str], None]
    ) -> None:
        self.option, self._report = option, report
        self._bounded: WeakValueDictionary[int, BoundedLLM] = WeakValueDictionary()
        self._reported: int | None = None

    def bounded(self, llm: LLM) -> LLM:
        if isinstance(llm, RealtimeModel):
            return llm
        return self._bounded.get(id(llm)) or self._bounded.setdefault(
            id(llm), BoundedLLM(llm, self)
        )

    @property
    def lowest(self) -> int | None:
        return _lowest(self.option(), *(each.window for each in self._bounded.values()))

    def check(self, request: LLMRequest) -> None:
        limit = self.option()
        if limit not in (None, self._reported) and (size := count_request(request)) > (limit or 0):
            self._reported = limit
            self._report(
                "context",
                f"context.max_tokens is {limit}, but the instructions, system messages, tools and "
                f"newest turn take about {size}. Raise it, or shorten them.",
            )


class BoundedLLM(LLM):
    """It stands behind `llm_node`, so it also bounds what a node has added."""

    def __init__(self, llm: LLM, limits: TokenLimits) -> None:
        self._llm, self._limits = llm, limits
        self.recommended_options = llm.recommended_options
        self.window: int | None = None
        """What the model was found to take, once it has refused a request."""

    @property
    def label(self) -> str:
        return self._llm.label

    async def prefill(self, request: LLMRequest) -> None:
        await self._llm.prefill(request)

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        window, share = self.window, _SHARE_OF_WINDOW
        sent = fit(request, _lowest(self._limits.option(), window))
        self._limits.check(sent)
        while True:
            try:
                await self._llm.generate(sent, chunks)
                break
            except* ContextOverflowError as group:
                size, stated = count_request(sent), getattr(group.exceptions[0], "limit", None)
                window = _lowest(int(size * share), stated and int(stated * _SHARE_OF_WINDOW))
                # A request that is far too long must not cost the caller many round trips.
                sent, share = fit(request, window), 0.5
                if count_request(sent) >= size:
                    raise
                logger.info("%s refused about %d tokens: trying %d", self.label, size, window)
        self.window = window


def _lowest(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
