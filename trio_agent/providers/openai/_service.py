"""The account, the errors and the settings that all four providers share."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from trio_agent.actors.errors import ProviderError, TrioAgentError
from trio_agent.actors.messages.chat import ToolSchema

from ..hosted.account import Account, Service
from ..hosted.provider import HostedProvider, primary

T = TypeVar("T")

RATE = 24000
"""Of all the raw audio that OpenAI takes and gives."""

_OUT_OF_CREDIT = "insufficient_quota"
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
    """Many hosts speak this protocol, and OpenAI's key goes to none of them unasked."""

    @property
    def _is_keyless(self) -> bool:
        return not (self._needs_key or self._api_key)

    @property
    def key(self) -> str:
        return "" if self._is_keyless else super().key

    @property
    def _key_source(self) -> str:
        if self._is_keyless:
            return "api_key_env to the name of the variable that holds it"
        return super()._key_source

    def status_error(
        self, status: int, body: str | bytes = "", headers: Mapping[str, str] | None = None
    ) -> ProviderError:
        error = super().status_error(status, body, headers)
        # An empty account also gets 429, but waiting does not mend it.
        error.retryable &= _OUT_OF_CREDIT not in str(body)
        return error


def endpoint(account: Account, path: str) -> str:
    """A bare host gets the usual /v1. Any other path is the root of the API."""
    return f"v1/{path}" if urlsplit(account.http_url("")).path in ("", "/") else path


def reported_error(account: Account, error: Any) -> ProviderError:
    """For an error that comes inside a stream, where there is no HTTP status."""
    said = error if isinstance(error, dict) else {"message": str(error)}
    code, kind = str(said.get("code")), str(said.get("type"))
    status = int(code) if code.isdecimal() else _STATUSES.get(code) or _STATUSES.get(kind, 500)
    return account.status_error(status, json.dumps(said))


def language_hint(model: str, language: str | None) -> dict[str, Any]:
    """The field that tells a transcription model its language, if one is chosen."""
    if (code := primary(language)) in (None, "auto"):
        return {}
    takes_list = model.startswith(("gpt-transcribe", "gpt-live-transcribe"))
    return {"languages": [code]} if takes_list else {"language": code}


def answer_in(language: str) -> str:
    return f"Answer in the language whose tag is {language}."


def voice_of(name: str) -> str | dict[str, str]:
    """A custom voice is given by its id, in another form than a built-in one."""
    return {"id": name} if name.startswith("voice_") else name


def function_of(tool: ToolSchema) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


class OpenAIProvider(HostedProvider):
    _service = Service("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY")
    _account_class = OpenAIAccount

    def _opened(self, part: T | None) -> T:
        if part is None:
            raise TrioAgentError(f"use the provider that {type(self).__name__}.open() yields")
        return part
