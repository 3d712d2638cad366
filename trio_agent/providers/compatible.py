"""Vendors that serve LLMs over OpenAI's chat protocol, as the rows of a table."""

import re
from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from ..actors.errors import ConfigError, suggest
from .hosted.account import Service
from .hosted.history import PORTABLE_ID
from .openai import OpenAILLM

__all__ = ["CompatibleLLM"]


@frozen
class _Vendor:
    name: str
    url: str
    settings: Mapping[str, Any] = field(factory=dict)
    call_ids: re.Pattern[str] = PORTABLE_ID


VENDORS = {
    vendor.name.lower(): vendor
    for vendor in (
        _Vendor("Cerebras", "https://api.cerebras.ai/v1"),
        _Vendor("DeepSeek", "https://api.deepseek.com/v1"),
        _Vendor("Groq", "https://api.groq.com/openai/v1"),
        # Mistral refuses `stream_options`, and reports usage without it.
        _Vendor(
            "Mistral",
            "https://api.mistral.ai/v1",
            {"include_usage": False},
            call_ids=re.compile("[A-Za-z0-9]{9}"),
        ),
        _Vendor("OpenRouter", "https://openrouter.ai/api/v1"),
        _Vendor("Together", "https://api.together.xyz/v1"),
        _Vendor("xAI", "https://api.x.ai/v1"),
    )
}


class CompatibleLLM(OpenAILLM):
    """`CompatibleLLM("groq", model=...)` reads GROQ_API_KEY, and so on for each vendor."""

    default_model = None

    def __init__(self, vendor: str, /, **settings: Any) -> None:
        if vendor not in VENDORS:
            raise ConfigError(f"unknown vendor {vendor!r}. {suggest(vendor, VENDORS)}")
        row = VENDORS[vendor]
        self.service = Service(row.name, row.url, f"{vendor.upper()}_API_KEY")
        self._call_ids = row.call_ids
        super().__init__(**{**row.settings, **settings})
