"""The account, the errors and the settings that all four providers share."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.chat import ToolSchema, Usage

from ..hosted.account import Account, Service
from ..hosted.provider import HostedProvider, primary

RATE = 24000
"""Of all the raw audio that OpenAI takes and gives."""

OPENAI = Service("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY")
AZURE = Service("Azure", None, "AZURE_OPENAI_API_KEY")

_AZURE_DOMAINS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_OUT_OF_CREDIT = "insufficient_quota"
_BAD_CALL = "tool_use_failed"
_STATUSES = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    _OUT_OF_CREDIT: 402,
    "rate_limit_exceeded": 429,
    "session_expired": 408,
    "conversation_already_has_active_response": 409,
    "invalid_request_error": 400,
}


class OpenAIAccount(Account):
    """For any host that speaks OpenAI's protocols."""

    @property
    def is_azure(self) -> bool:
        return self.service is AZURE or self.host.endswith(_AZURE_DOMAINS)

    @property
    def runs_openai(self) -> bool:
        """The server is OpenAI's own software, in any region or at Azure."""
        return self.is_azure or (self.service is OPENAI and not self.is_users_own)

    def _trusts_host(self) -> bool:
        # With `openai`, a local address is most often another product, such as Ollama.
        return self.service is not OPENAI and super()._trusts_host()

    def headers(self) -> dict[str, str]:
        bearer = super().headers()
        if not (bearer and self.is_azure):
            return bearer
        # An Entra token, which is a JWT, is always a bearer token. The dated API takes no other.
        if self.key.startswith("eyJ"):
            return bearer
        return {"api-key": self.key} | ({} if "api-version=" in self.http_url("") else bearer)

    def api_path(self, path: str) -> str:
        """A bare host gets the usual root of the API. Any other path is that root."""
        if urlsplit(self.http_url("")).path not in ("", "/"):
            return path
        return f"openai/v1/{path}" if self.is_azure else f"v1/{path}"

    def endpoint(self, path: str) -> str:
        return self.http_url(self.api_path(path))

    def status_error(
        self, status: int, body: str | bytes = "", headers: Mapping[str, str] | None = None
    ) -> ProviderError:
        error = super().status_error(status, body, headers)
        # An empty account also gets 429, but waiting does not mend it.
        error.retryable &= _OUT_OF_CREDIT not in str(body)
        # Groq answers 400 when its model writes a broken call, which it may not do twice.
        error.retryable |= _BAD_CALL in str(body)
        return error


def reported_error(account: Account, error: Any) -> ProviderError:
    """For an error that comes inside a stream, where there is no HTTP status."""
    said = error if isinstance(error, dict) else {"message": str(error)}
    code, kind = str(said.get("code")), str(said.get("type"))
    status = int(code) if code.isdecimal() else _STATUSES.get(code) or _STATUSES.get(kind, 500)
    return account.status_error(status, json.dumps(said))


def read_usage(usage: Mapping[str, Any]) -> Usage:
    """From chat completions or the Realtime API, which name the same counts differently."""

    def count(source: Mapping[str, Any], *names: str) -> int:
        return int(next(filter(None, map(source.get, names)), 0))

    prompt = usage.get("prompt_tokens_details") or usage.get("input_token_details") or {}
    reply = usage.get("completion_tokens_details") or usage.get("output_token_details") or {}
    read = count(usage, "prompt_tokens", "input_tokens")
    written = count(usage, "completion_tokens", "output_tokens")
    return Usage(
        read,
        # Some servers count reasoning in the total alone.
        max(written, count(usage, "total_tokens") - read),
        cached_tokens=count(prompt, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=count(prompt, "cache_write_tokens"),
        reasoning_tokens=count(reply, "reasoning_tokens"),
        audio_prompt_tokens=count(prompt, "audio_tokens"),
        audio_completion_tokens=count(reply, "audio_tokens"),
    )


def language_hint(model: str, language: str | None) -> dict[str, Any]:
    """The field that tells a transcription model its language, if one is chosen."""
    if (code := primary(language)) in (None, "auto"):
        return {}
    takes_list = model.startswith(("gpt-transcribe", "gpt-live-transcribe"))
    return {"languages": [code]} if takes_list else {"language": code}


def voice_of(name: str) -> str | dict[str, str]:
    """A custom voice is given by its id, in another form than a built-in one."""
    return {"id": name} if name.startswith("voice_") else name


def function_of(tool: ToolSchema) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


class OpenAIProvider(HostedProvider):
    service = OPENAI
    account_class = OpenAIAccount
    account: OpenAIAccount

    def _warn_of_endings(self) -> None:
        # Other servers borrow OpenAI's names for models of their own.
        if not self.account.is_users_own:
            super()._warn_of_endings()
