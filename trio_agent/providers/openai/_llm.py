"""Chat completions, from OpenAI or any server that speaks its protocol."""

import logging
import re
from collections.abc import Mapping
from typing import ClassVar

from trio_agent.actors.messages.chat import LLMRequest

from ..hosted.catalog import DEFAULTS, warn_if_ending
from ..hosted.connection import Message
from ..hosted.history import PORTABLE_ID, UNSIGNED_CALL
from ..hosted.llm import ReplyReader, StreamingLLM
from ..hosted.provider import Rule
from ._completion import CompletionReader
from ._history import CallFormat, chat_messages
from ._service import OpenAIProvider, function_of
from ._thinking import ThoughtFilter

logger = logging.getLogger("trio_agent")

_NO_TOOLS_WITH_REASONING = re.compile(r"gpt-(5\.6|6-sol)")
_SIGNS_CALLS = re.compile(r"gemini-(?![12]\.)")


class OpenAILLM(OpenAIProvider, StreamingLLM):
    """A streaming LLM with parallel tool calls. Its reasoning is never spoken."""

    default_model: str | None = DEFAULTS["openai"]["llm"]
    rules: ClassVar[Mapping[str, Rule]] = {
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
    _call_ids = PORTABLE_ID

    @property
    def _model_name(self) -> str:
        """Without the vendor that a gateway puts in front."""
        return self.model.rpartition("/")[2]

    def configure(self) -> None:
        settings, name = self.settings, self._model_name
        self._strict_roles = settings.pop("strict_roles", not self.account.runs_openai)
        self._starts_thinking = settings.pop("starts_thinking", False)
        if settings.pop("include_usage", True):
            settings["stream_options"] = {"include_usage": True}
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        is_openais = self.account.runs_openai or re.match(r"gpt-[5-9]|o\d", name)
        if "max_tokens" in settings and is_openais:
            settings["max_completion_tokens"] = settings.pop("max_tokens")
        self._tools_need_no_reasoning = bool(_NO_TOOLS_WITH_REASONING.match(name))
        if (
            self._tools_need_no_reasoning
            and settings.setdefault("reasoning_effort", "none") != "none"
        ):
            logger.warning("%s takes tools only without reasoning, so it is off with them", name)
        signature = {"extra_content": {"google": {"thought_signature": UNSIGNED_CALL}}}
        is_deepseek = self.service.name == "DeepSeek" or self.account.host == "api.deepseek.com"
        self._calls = CallFormat(
            f"{self.label} at {self.account.address}",
            self._call_ids,
            {"reasoning_content": ""} if is_deepseek else {},
            signature if _SIGNS_CALLS.match(name) else {},
        )

    def _warn_of_endings(self) -> None:
        # At Azure the name is a deployment's, and the dates are Azure's own.
        if not self.account.is_azure:
            warn_if_ending("openai", self._model_name)

    def path(self) -> str:
        return "chat/completions"

    def reader(self) -> ReplyReader:
        thoughts = ThoughtFilter(thinking=self._starts_thinking)
        return CompletionReader(self.account, thoughts, self._calls.source)

    def payload(self, request: LLMRequest) -> Message:
        payload = {"model": self.model, **self.settings, **self.extra}
        if request.tools:
            payload["tools"] = [
                {"type": "function", "function": function_of(tool)} for tool in request.tools
            ]
            if request.tool_choice != "auto":
                payload["tool_choice"] = request.tool_choice
            if self._tools_need_no_reasoning:
                payload["reasoning_effort"] = "none"
        else:
            # The API refuses these without tools.
            payload.pop("parallel_tool_calls", None)
            payload.pop("tool_choice", None)
        if request.response_schema is not None:
            schema = {"name": "answer", "schema": dict(request.response_schema)}
            payload["response_format"] = {"type": "json_schema", "json_schema": schema}
        messages = chat_messages(request, strict_roles=self._strict_roles, calls=self._calls)
        return payload | {"messages": messages, "stream": True}

    def amend(self, payload: Message, refusal: str) -> Message | None:
        # A deployment's name, or a model newer than this code, does not show what it refuses.
        if "reasoning_effort" in refusal and "tools" in refusal and "tools" in payload:
            self._tools_need_no_reasoning = True
            return payload | {"reasoning_effort": "none"}
        if re.search("response_format|json_schema", refusal):
            return {key: value for key, value in payload.items() if key != "response_format"}
        return None
