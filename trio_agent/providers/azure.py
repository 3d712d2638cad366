"""OpenAI's models at Azure. A model's name is that of its deployment."""

import os
from typing import Any
from urllib.parse import quote, urlencode, urlsplit, urlunsplit

from ..actors.errors import ConfigError
from .hosted.account import Account
from .hosted.provider import check_settings
from .openai import OpenAILLM, OpenAIRealtime, OpenAISTT, OpenAITTS
from .openai._service import AZURE, OpenAIProvider

__all__ = ["AzureOpenAILLM", "AzureOpenAIRealtime", "AzureOpenAISTT", "AzureOpenAITTS"]

_ENDPOINT = "AZURE_OPENAI_ENDPOINT"


class _AzureProvider(OpenAIProvider):
    """Uses the current API, or with `api_version` the dated one."""

    service = AZURE
    default_model: str | None = None

    def __init__(
        self, *, base_url: str | None = None, api_version: str | None = None, **settings: Any
    ) -> None:
        check_settings(AZURE.name, {"api_version": api_version}, {"api_version": str})
        if not (base_url := base_url or os.environ.get(_ENDPOINT, "").strip()):
            raise ConfigError(
                f"Azure needs your resource's address, such as https://NAME.openai.azure.com: "
                f"set {_ENDPOINT} or base_url"
            )
        parts = urlsplit(Account(AZURE, base_url=base_url).http_url(""))
        root, _, rest = parts.path.rstrip("/").partition("/openai")
        if api_version is not None:
            deployment = quote(str(settings.get("model")), safe="")
            path, query = f"{root}/openai/deployments/{deployment}", {"api-version": api_version}
            base_url = urlunsplit(parts._replace(path=path, query=urlencode(query)))
        elif not rest and not root.endswith("/v1"):
            base_url = urlunsplit(parts._replace(path=f"{root}/openai/v1"))
        super().__init__(base_url=base_url, **settings)


class AzureOpenAILLM(_AzureProvider, OpenAILLM):
    pass


class AzureOpenAISTT(_AzureProvider, OpenAISTT):
    pass


class AzureOpenAITTS(_AzureProvider, OpenAITTS):
    pass


class AzureOpenAIRealtime(_AzureProvider, OpenAIRealtime):
    def configure(self) -> None:
        super().configure()
        if "api-version=" in self.account.http_url(""):
            raise ConfigError("Azure's dated Realtime API is not supported: leave api_version out")
