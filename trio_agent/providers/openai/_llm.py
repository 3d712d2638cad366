"""Chat completions, from OpenAI or any server that speaks its protocol."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import httpx
import trio
from attrs import evolve
from trio.abc import SendChannel

from trio_agent.actors.messages.chat import ChatMessage, FunctionCall, LLMChunk, LLMRequest
from trio_agent.actors.ports import LLM

from ..hosted.provider import Rule
from ._completion import CompletionReader
from ._history import chat_messages
from ._http import HTTPProvider, ResponseBody
from ._service import answer_in, function_of
from ._thinking import ThoughtFilter

_LAST_BYTES = 0.1
"""Seconds to wait for the end of a finished stream, so that its connection can be kept."""


class OpenAILLM(HTTPProvider, LLM):
    """A streaming LLM with parallel tool calls. Its reasoning is never spoken."""

    _default_model = "gpt-4.1-mini"
    _rules: ClassVar[Mapping[str, Rule]] = {
        "temperature": (0, 2),
        "top_p": (0, 1),
        "max_tokens": (1, 1e7),
        "seed": (-(2**63), 2**63),
        "stop": list,
        "frequency_penalty": (-2, 2),
        "presence_penalty": (-2, 2),
        "reasoning_effort": str,
        "service_tier": str,
        "parallel_tool_calls": bool,
        "include_usage": bool,
        "strict_roles": bool,
        "starts_thinking": bool,
    }

    def _configure(self) -> None:
        settings, is_users_own = self._settings, self._account.is_users_own
        self._strict_roles = settings.pop("strict_roles", is_users_own)
        self._starts_thinking = settings.pop("starts_thinking", False)
        if settings.pop("include_usage", True):
            settings["stream_options"] = {"include_usage": True}
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        if "max_tokens" in settings and not is_users_own:
            settings["max_completion_tokens"] = settings.pop("max_tokens")

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        completion = CompletionReader(self._account, ThoughtFilter(thinking=self._starts_thinking))
        client = self._opened(self._client)
        async with client.post("chat/completions", json=self._payload(request)) as body:
            if body.kind.startswith("text/html"):
                raise self._account.error("a web page came back; check base_url", retryable=False)
            await _read(body, completion, chunks)
        used_ids = [item.call_id for item in request.items if isinstance(item, FunctionCall)]
        for chunk in completion.finish(used_ids):
            await chunks.send(chunk)

    def _payload(self, request: LLMRequest) -> dict[str, Any]:
        if self.language and (language := request.language or self.language) != "auto":
            rule = ChatMessage("system", answer_in(language))
            request = evolve(request, items=(rule, *request.items))
        messages = chat_messages(request, strict_roles=self._strict_roles)
        payload = {"model": self.model, **self._settings, **self._extra}
        if request.tools:
            tools = [{"type": "function", "function": function_of(t)} for t in request.tools]
            payload["tools"] = tools
        else:
            # The API refuses these without tools.
            payload.pop("parallel_tool_calls", None)
            payload.pop("tool_choice", None)
        return payload | {"messages": messages, "stream": True}


async def _read(
    body: ResponseBody, completion: CompletionReader, chunks: SendChannel[LLMChunk]
) -> None:
    if body.kind.startswith("application/json"):
        for chunk in completion.push_message(await body.read()):
            await chunks.send(chunk)
        return
    async for data in body:
        for chunk in completion.push(data):
            await chunks.send(chunk)
        if completion.closed:
            with trio.move_on_after(_LAST_BYTES), suppress(httpx.HTTPError):
                await body.read()
            return
