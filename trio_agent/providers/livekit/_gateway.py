"""The gateway's address and token, and what its two sockets share."""

import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from ...actors.errors import ConfigError
from ..hosted.account import Service
from ..hosted.connection import Fault, Message
from ..hosted.provider import HostedProvider, Rule, check_settings
from ..hosted.signed import SignedAccount
from ..openai._service import OpenAIAccount

_URL = "https://agent-gateway.livekit.cloud/v1"
_STAGING_URL = "https://agent-gateway.staging.livekit.cloud/v1"


class GatewayAccount(SignedAccount, OpenAIAccount):
    routing: Mapping[str, str] = MappingProxyType({})
    """Headers that choose an LLM's host and priority."""

    def headers(self) -> dict[str, str]:
        return super().headers() | dict(self.routing)

    def check(self) -> None:
        super().check()
        if self.key and not self.secret:
            raise ConfigError(
                f"LiveKit needs its API secret too: set {self._secret_variable} in the "
                "environment or in a .env file"
            )


class GatewayProvider(HostedProvider):
    account_class = GatewayAccount
    account: GatewayAccount

    def __init__(self, *, api_secret: str | None = None, **settings: Any) -> None:
        staging = ".staging.livekit.cloud" in os.environ.get("LIVEKIT_URL", "")
        url = os.environ.get("LIVEKIT_INFERENCE_URL", "").strip()
        key, secret = (_variable(name) for name in ("API_KEY", "API_SECRET"))
        self.service = Service("LiveKit", url or (_STAGING_URL if staging else _URL), key)
        super().__init__(**settings)
        self.account.use_secret(api_secret, secret)

    def _socket_url(self, stage: str) -> str:
        return self.account.socket_url(self.account.api_path(stage), {"model": self.model})


def _variable(name: str) -> str:
    own = f"LIVEKIT_INFERENCE_{name}"
    return own if os.environ.get(own) else f"LIVEKIT_{name}"


def split_model(model: str) -> tuple[str, str | None]:
    """After the last colon stands an STT's language or a TTS's voice."""
    name, colon, suffix = model.rpartition(":")
    return (name, suffix or None) if colon else (model, None)


def read_fallback(given: object, rules: Mapping[str, Rule]) -> list[Message]:
    """A model's name, a table with `model`, or a list of those. It may begin with "livekit/"."""
    models = []
    for each in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        entry: Message = dict(each) if isinstance(each, Mapping) else {"model": each}
        check_settings("LiveKit's fallback", entry, {"model": str, "extra": dict, **rules})
        if not entry.get("model"):
            raise ConfigError("LiveKit: each fallback needs a model, such as deepgram/nova-3")
        models.append(entry | {"model": entry["model"].removeprefix("livekit/")})
    return models


def session_options(fallback: Sequence[Message]) -> Message:
    options: Message = {"connection": {"timeout": 10.0, "retries": 3}}
    return options | {"fallback": {"models": list(fallback)}} if fallback else options


def fault(message: Message) -> Fault | None:
    if message.get("type") != "error":
        return None
    code = message.get("code", 500)
    return code if code in range(400, 600) else 500, str(message.get("message") or message)
