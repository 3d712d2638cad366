"""Side requests to an LLM, which are neither spoken nor stored."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import trio
from attrs import asdict, evolve, frozen

from ..actors.core.attempts import Watchdog, run_with_retries
from ..actors.core.channels import CallbackChannel, drain
from ..actors.core.mailbox import open_mailbox
from ..actors.errors import ConfigError, ProviderError, describe
from ..actors.messages.chat import ChatItem, ChatMessage, LLMChunk, LLMRequest, Usage
from ..actors.messages.metrics import LLMMetrics
from ..actors.messages.options import Timeouts
from ..actors.ports import LLM
from ..tools.json_schema import simplify

MAX_ANSWER = 100_000
_AS_JSON = "{}\n\nAnswer only with JSON that fits this schema: {}"


@frozen
class _Shape:
    """The JSON that is asked for, and how to read it."""

    schema: Mapping[str, Any]
    validate: Callable[[Any], Any]
    is_wrapped: bool = False
    """Vendors take only an object's schema, so any other value goes under `answer`."""

    def read(self, text: str) -> Any:
        # Models put JSON in a code fence, or after a remark.
        start = next((n for n, letter in enumerate(text) if letter in "{["), None)
        value, _ = json.JSONDecoder().raw_decode(text[start:].strip())
        if self.is_wrapped and isinstance(value, dict) and value.keys() == {"answer"}:
            value = value["answer"]
        return self.validate(value)


def _shape_of(wanted: Any) -> _Shape:
    if isinstance(wanted, Mapping):
        shape = _Shape(wanted, partial(_with_required, wanted.get("required", ())))
    else:
        import pydantic

        try:
            adapter = pydantic.TypeAdapter[Any](wanted)
            shape = _Shape(simplify(adapter.json_schema()), adapter.validate_python)
        except (TypeError, RuntimeError) as error:
            raise ConfigError(f"ask(): {wanted!r} gives no schema: {describe(error)}") from None
    if shape.schema.get("type") == "object":
        return shape
    wrapper = {"type": "object", "properties": {"answer": shape.schema}, "required": ["answer"]}
    return evolve(shape, schema=wrapper, is_wrapped=True)


def _with_required(names: Sequence[str], value: Any) -> Any:
    if missing := [name for name in names if not isinstance(value, dict) or name not in value]:
        raise ValueError(f"{missing[0]} is missing")
    return value


@frozen
class SideRequest:
    _chain: Sequence[LLM]
    _timeouts: Timeouts
    _measured: Callable[[LLMMetrics], None]

    async def ask(self, context: Sequence[ChatItem], prompt: str, schema: object) -> Any:
        if schema is None:
            return await self._text(LLMRequest((*context, ChatMessage("user", prompt))))
        shape = _shape_of(schema)
        question = ChatMessage("user", _AS_JSON.format(prompt, json.dumps(shape.schema)))
        request = LLMRequest((*context, question), response_schema=shape.schema)
        try:
            return shape.read(text := await self._text(request))
        except ValueError as error:
            again = ChatMessage("user", f"That does not fit: {error}\n\n{question.text}")
            request = evolve(request, items=(*request.items, ChatMessage("assistant", text), again))
        try:
            return shape.read(await self._text(request))
        except ValueError as error:
            message = f"the answer to ask() did not fit its schema, twice: {error}"
            raise ProviderError(message, retryable=False) from None

    async def _text(self, request: LLMRequest) -> str:
        # Its faults go to the code that asked, and leave the call's count of them alone.
        faults, inbox = open_mailbox()
        parts: list[str] = []
        attempt = partial(self._attempt, request, parts)
        if (
            await run_with_retries("llm", self._chain, attempt, lambda: False, faults, "ask")
            is None
        ):
            raise ProviderError(drain(inbox)[-1][1].message, retryable=False)
        return "".join(parts).strip()

    async def _attempt(self, request: LLMRequest, parts: list[str], llm: LLM) -> None:
        watchdog = Watchdog(self._timeouts.llm_first_token, self._timeouts.stream_idle)
        began, first_at, usage, length = trio.current_time(), None, Usage(), 0
        parts.clear()

        async def take(chunk: LLMChunk) -> None:
            nonlocal first_at, usage, length
            if isinstance(chunk, Usage):
                usage = chunk
            elif isinstance(chunk, str):
                parts.append(chunk)
                if (length := length + len(chunk)) > MAX_ANSWER:
                    raise ProviderError(
                        f"its answer is over {MAX_ANSWER} characters", retryable=False
                    )
                if chunk.strip() and first_at is None:
                    first_at = trio.current_time()
                if not chunk.isspace():
                    watchdog.restart(produced=first_at is not None)

        await watchdog.run(partial(llm.generate, request, CallbackChannel(take)))
        now = trio.current_time()
        times = ((first_at or now) - began, now - began)
        self._measured(LLMMetrics("ask", llm.label, *times, cancelled=False, **asdict(usage)))
        if first_at is None:
            raise ProviderError("it gave no text", retryable=False)
