"""Gemini's streamed `generateContent`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar
from urllib.parse import quote

from ...actors.messages.chat import FunctionCall, LLMRequest, ProviderData
from ..hosted.account import Account
from ..hosted.catalog import DEFAULTS
from ..hosted.connection import Message
from ..hosted.history import UNSIGNED_CALL, HistoryEntry, history_entries, split_system
from ..hosted.llm import FinishReason, ReplyReader, StreamingLLM
from ..hosted.provider import Rule
from ._service import GENERATION_RULES, GoogleProvider, read_usage, response_of

# The first match is the least thinking that a model accepts.
_FASTEST: Sequence[tuple[re.Pattern[str], Message]] = (
    (re.compile(r"gemini-2\.5-flash"), {"thinkingBudget": 0}),
    (re.compile(r"gemini-2\.5-pro"), {"thinkingBudget": 128}),
    (re.compile(r"gemini-3(\.[0-6])?-flash"), {"thinkingLevel": "MINIMAL"}),
    (re.compile(r"gemini-[3-9]"), {"thinkingLevel": "LOW"}),
)
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_FINISH_REASONS = {
    "STOP": FinishReason.COMPLETE,
    "MAX_TOKENS": FinishReason.TOKEN_LIMIT,
    **dict.fromkeys(
        ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
        FinishReason.BLOCKED,
    ),
}


class GoogleLLM(GoogleProvider, StreamingLLM):
    """By default a model thinks as little as it can. Google caches a repeated prompt unasked."""

    default_model = DEFAULTS["google"]["llm"]
    warm_path = "v1beta/models"
    rules: ClassVar[Mapping[str, Rule]] = {
        **GENERATION_RULES,
        "stop_sequences": list,
        "seed": (-(2**31), 2**31),
    }

    def configure(self) -> None:
        self.model = self.model.removeprefix("models/")
        self._config = self._generation_config()
        if fastest := next((row for name, row in _FASTEST if name.match(self.model)), None):
            self._config.setdefault("thinkingConfig", fastest)

    def path(self) -> str:
        return f"v1beta/models/{quote(self.model, safe='')}:streamGenerateContent?alt=sse"

    def reader(self) -> ReplyReader:
        return _ContentReader(self.account, self.label)

    def payload(self, request: LLMRequest) -> Message:
        system, entries = split_system(history_entries(request))
        payload: Message = {"generationConfig": dict(self._config)}
        if system:
            payload["systemInstruction"] = {"parts": [{"text": text} for text in system]}
        if request.tools:
            declarations = [
                {
                    "name": t.name,
                    "description": t.description,
                    "parametersJsonSchema": dict(t.parameters),
                }
                for t in request.tools
            ]
            payload["tools"] = [{"functionDeclarations": declarations}]
            payload["toolConfig"] = {"functionCallingConfig": {"mode": _MODES[request.tool_choice]}}
        if request.response_schema is not None:
            payload["generationConfig"] |= {
                "responseMimeType": "application/json",
                "responseJsonSchema": dict(request.response_schema),
            }
        return self._with_extra(payload) | {"contents": _contents(entries, self.label)}

    def amend(self, payload: Message, refusal: str) -> Message | None:
        if "thinking" not in refusal.lower() or self.settings.keys() & {
            "thinking_level",
            "thinking_budget",
        }:
            return None
        # A model newer than this code refused the default, which the user did not ask for.
        self._config = self._generation_config()
        config = {k: v for k, v in payload["generationConfig"].items() if k != "thinkingConfig"}
        return payload | {"generationConfig": config}


def _contents(entries: Sequence[HistoryEntry], source: str) -> list[Message]:
    contents: list[Message] = []
    for entry in entries:
        role = "model" if entry.role == "assistant" else "user"
        # Results stand in a turn of their own.
        if not contents or contents[-1]["role"] != role or "text" not in contents[-1]["parts"][0]:
            contents.append({"role": role, "parts": []})
        contents[-1]["parts"] += _parts(entry, source)
        if results := [
            {
                "functionResponse": {
                    "id": c.wire_id(),
                    "name": c.name,
                    "response": response_of(c.result),
                }
            }
            for c in entry.calls
        ]:
            contents.append({"role": "user", "parts": results})
    return contents


def _parts(entry: HistoryEntry, source: str) -> Iterator[Message]:
    """Each signature goes back on the part that it came with."""

    def signed(part: Message, signature: str | None) -> Message:
        return part | {"thoughtSignature": signature} if signature else part

    if entry.text:
        carrier = entry.calls[0].call if entry.calls else entry
        yield signed({"text": entry.text}, carrier.provider_data.get(source, {}).get("text"))
    for position, each in enumerate(entry.calls):
        call = {"id": each.wire_id(), "name": each.name, "args": each.arguments}
        own = each.call.provider_data.get(source, {}).get("call")
        yield signed({"functionCall": call}, own or (None if position else UNSIGNED_CALL))


class _ContentReader(ReplyReader):
    def __init__(self, account: Account, source: str) -> None:
        super().__init__(account)
        self._source = source
        self._calls: list[Message] = []
        self._text_signature: str | None = None

    def read(self, event: Message) -> Iterator[str]:
        if error := event.get("error"):
            raise self.account.status_error(int(error.get("code") or 500), json.dumps(event))
        if counts := event.get("usageMetadata"):
            self.usage = read_usage(counts)
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            self.finish_reason, self.finish_detail = FinishReason.BLOCKED, blocked
        candidate = (event.get("candidates") or [{}])[0]
        for part in (candidate.get("content") or {}).get("parts") or ():
            if "functionCall" in part:
                self._calls.append(part)
            elif not part.get("thought"):
                self._text_signature = part.get("thoughtSignature") or self._text_signature
            yield "" if part.get("thought") else part.get("text") or ""
        if reason := candidate.get("finishReason"):
            self.finish_detail = reason
            self.finish_reason = _FINISH_REASONS.get(reason, FinishReason.FAILED)

    def rest(self) -> Iterator[FunctionCall | ProviderData]:
        signatures = {"text": self._text_signature} if self._text_signature else {}
        if signatures and not self._calls:
            yield ProviderData({self._source: signatures})
        for part in self._calls:
            call = part["functionCall"]
            if signature := part.get("thoughtSignature"):
                signatures["call"] = signature
            data, signatures = {self._source: signatures} if signatures else {}, {}
            arguments = json.dumps(call.get("args") or {}, ensure_ascii=False)
            yield FunctionCall(call["name"], arguments, call.get("id") or "", provider_data=data)
