"""The gateway's LLMs, which speak OpenAI's chat protocol."""

import re
from collections.abc import Mapping
from typing import ClassVar

from ...actors.errors import ConfigError
from ..hosted.catalog import DEFAULTS
from ..hosted.provider import Rule
from ..openai import OpenAILLM
from ._gateway import GatewayAccount, GatewayProvider

_FIXED_SAMPLING = re.compile(r"o[134]|gpt-5")
_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


class LiveKitLLM(GatewayProvider, OpenAILLM):
    account: GatewayAccount
    default_model = DEFAULTS["livekit"]["llm"]
    rules: ClassVar[Mapping[str, Rule]] = {
        **OpenAILLM.rules,
        "provider": str,
        "priority": frozenset({"priority", "standard", "low"}),
        "fallback": object,
    }

    def configure(self) -> None:
        settings = self.settings
        if "fallback" in settings:
            raise ConfigError(
                "LiveKit's gateway has no fallback for an LLM. "
                'List them, as in llm = ["livekit/A", "livekit/B"]'
            )
        self.account.routing = {
            f"X-LiveKit-Inference-{name.title()}": settings.pop(name)
            for name in ("provider", "priority")
            if name in settings
        }
        for name in _SAMPLING if _FIXED_SAMPLING.match(self._model_name) else ():
            settings.pop(name, None)
        settings.setdefault("strict_roles", not self.model.startswith("openai/"))
        super().configure()
