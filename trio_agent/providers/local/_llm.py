"""A small chat model on the CPU."""

import logging
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from trio.abc import SendChannel

from trio_agent.actors.core.channels import CallbackChannel
from trio_agent.actors.core.clock import run_blocking
from trio_agent.actors.messages.chat import ChatMessage, LLMChunk, LLMRequest, Usage
from trio_agent.actors.ports import LLM

from ._base import LocalProvider, number, whole

if TYPE_CHECKING:
    from ._models.llama import Llama

logger = logging.getLogger("trio_agent.local")

_PLAIN_INSTRUCTIONS = "You are a voice assistant. Answer in one or two short sentences."


class SmolLLM(LocalProvider["Llama"], LLM):
    """SmolLM2, or another small Llama checkpoint. It chats, but calls no tools.

    A reply has at most `max_tokens`, and stops at the end of a sentence as it nears that.
    """

    _kind = "llm"
    recommended_options = MappingProxyType(
        # An early reply that is thrown away costs no money here.
        {"timeouts.llm_first_token": 30.0, "preemptive_generation.max_attempts": 6}
    )

    def __init__(
        self,
        *,
        model: str | Path = "smollm2-360m",
        max_tokens: int = 120,
        temperature: float = 0.2,
        threads: int | None = None,
    ) -> None:
        super().__init__(model, threads)
        self.max_tokens = whole("max_tokens", max_tokens, 1, 1024)
        self.temperature = number("temperature", temperature, 0, 2)
        self._warned_about: set[str] = set()

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        if ignored := {tool.name for tool in request.tools} - self._warned_about:
            self._warned_about |= ignored
            logger.warning(
                "%s cannot call tools, so it will never use %s. For a stronger local model, "
                "point the openai provider at Ollama or llama-server.",
                self.model,
                ", ".join(sorted(ignored)),
            )
        await self._stream(_chat(request), self.max_tokens, chunks)

    async def prefill(self, request: LLMRequest) -> None:
        """Read a conversation ahead of time, so that the next reply to it starts sooner."""

        async def discard(_chunk: LLMChunk) -> None:
            pass

        await self._stream(_chat(request), 1, CallbackChannel(discard))

    async def _stream(
        self, chat: list[tuple[str, str]], max_tokens: int, chunks: SendChannel[LLMChunk]
    ) -> None:
        """One step to each thread hop, so that calls take turns and listening can go first."""
        model = self._model()
        from ._models.onnx import Stop

        stop, queue = Stop(), self._cores.queue("llm")
        steps = model.generate(chat, max_tokens=max_tokens, temperature=self.temperature, stop=stop)
        chunk: str | Usage = ""
        try:
            while isinstance(chunk, str):
                await self._cores.give_way()
                chunk = await run_blocking(partial(_step, steps), limiter=queue, stop=stop.request)
                await chunks.send(chunk)
        finally:
            # If a thread is still inside the generator, `stop` ends it there.
            with suppress(ValueError):
                steps.close()

    def _load(self, folder: Path) -> "Llama":
        from ._models.llama import Llama

        model = Llama(folder, threads=self._threads)
        list(model.generate([("system", _PLAIN_INSTRUCTIONS), ("user", "Hi")], max_tokens=2))
        return model


def _step(steps: Generator[str, None, Usage]) -> str | Usage:
    try:
        return next(steps)
    except StopIteration as end:
        return end.value or Usage()


def _chat(request: LLMRequest) -> list[tuple[str, str]]:
    chat: list[tuple[str, str]] = [
        (item.role, item.text)
        for item in request.items
        if isinstance(item, ChatMessage) and item.text.strip()
    ]
    if not chat or chat[0][0] != "system":
        chat.insert(0, ("system", _PLAIN_INSTRUCTIONS))
    if request.instructions:
        # The model was only taught to answer a user.
        chat.append(("system" if chat[-1][0] == "user" else "user", request.instructions))
    return chat
