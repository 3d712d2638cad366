"""An account whose requests carry a short-lived token, as LiveKit's inference services want."""

import os
import re
import time

import jwt

from ...actors.errors import ConfigError
from .account import Account

_TOKEN_LIFE = 600
_TOKEN = re.compile(r"eyJ[\w.-]+")


class SignedAccount(Account):
    """With a key and a secret it signs a new token for each use. A key alone is sent as it is."""

    _given_secret: str | None = None
    _secret_variable = ""

    def use_secret(self, given: object, variable: str) -> None:
        if not isinstance(given, str | None):
            raise ConfigError(f"{self.service.name}: api_secret must be text")
        self._given_secret, self._secret_variable = given, variable

    @property
    def secret(self) -> str:
        return (self._given_secret or os.environ.get(self._secret_variable, "")).strip()

    def headers(self) -> dict[str, str]:
        plain = super().headers()
        if not (self.secret and self.key):
            return plain
        now = int(time.time())
        claims = {"iss": self.key, "sub": "agent", "nbf": now, "exp": now + _TOKEN_LIFE}
        token = jwt.encode(claims | {"inference": {"perform": True}}, self.secret, "HS256")
        return {"Authorization": f"Bearer {token}"}

    def _without_secrets(self, text: str) -> str:
        text = _TOKEN.sub("***", text.replace(self.secret, "***") if self.secret else text)
        return super()._without_secrets(text)
