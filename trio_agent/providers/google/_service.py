"""The account, and the token counts, that both providers share."""

from collections.abc import Mapping

from ...actors.errors import ConfigError, ProviderError
from ...actors.messages.chat import FunctionCallOutput, Usage
from ..hosted.account import Account, Service
from ..hosted.connection import Message
from ..hosted.provider import HostedProvider, Rule

GENERATION_RULES: Mapping[str, Rule] = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "max_tokens": (1, 1e6),
    "thinking_level": frozenset({"minimal", "low", "medium", "high"}),
    "thinking_budget": (-1, 1e6),
}
_CONFIG_NAMES = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_tokens": "maxOutputTokens",
    "stop_sequences": "stopSequences",
    "seed": "seed",
}


class _GoogleAccount(Account):
    def status_error(
        self, status: int, body: str | bytes = "", headers: Mapping[str, str] | None = None
    ) -> ProviderError:
        # A bad key gets a 400.
        is_bad_key = any(sign in str(body) for sign in ("API_KEY_INVALID", "API key not valid"))
        return super().status_error(401 if is_bad_key else status, body, headers)


class GoogleProvider(HostedProvider):
    service = Service(
        "Google",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_API_KEY",
        "x-goog-api-key",
        "",
    )
    account_class = _GoogleAccount

    def _generation_config(self) -> Message:
        settings = self.settings
        if settings.keys() >= {"thinking_level", "thinking_budget"}:
            raise ConfigError("Google: set thinking_level or thinking_budget, not both")
        config = {new: settings[old] for old, new in _CONFIG_NAMES.items() if old in settings}
        if "thinking_level" in settings:
            config["thinkingConfig"] = {"thinkingLevel": settings["thinking_level"].upper()}
        elif "thinking_budget" in settings:
            config["thinkingConfig"] = {"thinkingBudget": int(settings["thinking_budget"])}
        return config

    def _with_extra(self, body: Message) -> Message:
        """`extra` adds to the generation settings, and replaces anything else."""
        config = body["generationConfig"] | self.extra.get("generationConfig", {})
        return body | self.extra | {"generationConfig": config}


def text_content(role: str, text: str) -> Message:
    return {"role": role, "parts": [{"text": text}]}


def response_of(result: FunctionCallOutput) -> Message:
    return {"error" if result.is_error else "output": result.output}


def read_usage(counts: Message) -> Usage:
    def audio(details: str) -> int:
        parts = counts.get(details) or ()
        return sum(each.get("tokenCount", 0) for each in parts if each.get("modality") == "AUDIO")

    thoughts = counts.get("thoughtsTokenCount") or 0
    return Usage(
        counts.get("promptTokenCount") or 0,
        (counts.get("candidatesTokenCount") or counts.get("responseTokenCount") or 0) + thoughts,
        cached_tokens=counts.get("cachedContentTokenCount") or 0,
        reasoning_tokens=thoughts,
        audio_prompt_tokens=audio("promptTokensDetails"),
        audio_completion_tokens=audio("responseTokensDetails"),
    )
