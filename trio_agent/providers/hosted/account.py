"""Where a service is, the key for it, and errors that never show that key."""

import json
import math
import os
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode, urlsplit, urlunsplit

from attrs import frozen

from ...actors.errors import ConfigError, ProviderError

_SECURE = {"http": False, "ws": False, "https": True, "wss": True}
_PASSING_STATUSES = (408, 409, 425, 429)
_LONGEST_DETAIL = 300
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")


@frozen
class Service:
    name: str
    url: str | None
    """None if there is no public host, so that the user must give one."""
    key_variable: str
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "


class Account:
    """One user's way in to a service. The key is read from the environment on each use."""

    def __init__(
        self,
        service: Service,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
    ) -> None:
        self.service = service
        for name, value in ("api_key", api_key), ("api_key_env", api_key_env):
            if not isinstance(value, str | None):
                raise ConfigError(f"{service.name}: {name} must be text")
        self._base = urlsplit(_check_url(service, service.url if base_url is None else base_url))
        self._api_key = api_key
        self._variable = api_key_env or service.key_variable
        self._needs_key = bool(api_key_env) or not self.is_users_own

    def __repr__(self) -> str:
        return f"<{self.service.name} at {self._base.netloc}>"

    @property
    def is_users_own(self) -> bool:
        """The host is not the vendor's."""
        return self._base.hostname != urlsplit(self.service.url or "").hostname

    @property
    def key(self) -> str:
        return (self._api_key or os.environ.get(self._variable, "")).strip()

    def check(self) -> None:
        """Call this in `prepare`."""
        if self._needs_key and not self.key:
            raise ConfigError(
                f"{self.service.name} needs an API key: set {self._shown_variable} "
                "in the environment or in a .env file"
            )
        # An HTTP library would refuse such a header, and quote it.
        if not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError(f"{self._key_source} holds a character that no API key has")

    def headers(self) -> dict[str, str]:
        self.check()
        return {self.service.key_header: self.service.key_prefix + self.key} if self.key else {}

    def http_url(self, path: str, query: Mapping[str, Any] | None = None) -> str:
        return self._url("http", path, query or {})

    def socket_url(self, path: str, query: Mapping[str, Any] | None = None) -> str:
        """In `query`, None is left out, a list repeats its name, and flags are in lower case."""
        return self._url("ws", path, query or {})

    def error(
        self, detail: str, *, retryable: bool = True, retry_after: float | None = None
    ) -> ProviderError:
        """An error that names the service. Servers quote keys, so the key is struck out."""
        detail = " ".join((detail.replace(self.key, "***") if self.key else detail).split())
        message = f"{self.service.name}: {detail[:_LONGEST_DETAIL]}"
        return ProviderError(message, retryable=retryable, retry_after=retry_after)

    def status_error(
        self, status: int, body: str | bytes = "", headers: Mapping[str, str] | None = None
    ) -> ProviderError:
        """The error for an HTTP status. Header names are in lower case."""
        said = _explanation(body)
        if status in (401, 403):
            what = "the API key was refused; check" if self.key else "an API key is needed; set"
            return self.error(f"{what} {self._key_source} ({status}). {said}", retryable=False)
        what = "too many requests" if status == 429 else "the request failed"
        return self.error(
            f"{what} ({status}). {said}",
            retryable=status >= 500 or status in _PASSING_STATUSES,
            retry_after=_retry_after((headers or {}).get("retry-after")),
        )

    @property
    def _key_source(self) -> str:
        return "api_key" if self._api_key else self._shown_variable

    @property
    def _shown_variable(self) -> str:
        # People put the key itself in api_key_env, and errors reach logs.
        if self._variable in os.environ or _VARIABLE_NAME.fullmatch(self._variable):
            return self._variable
        return "the variable that api_key_env names"

    def _url(self, scheme: str, path: str, query: Mapping[str, Any]) -> str:
        pairs = [
            (name, json.dumps(each) if isinstance(each, bool) else each)
            for name, value in query.items()
            for each in (value if isinstance(value, list | tuple) else [value])
            if each is not None
        ]
        base = self._base
        scheme += "s" * _SECURE[base.scheme]
        joined = "&".join(filter(None, [base.query, urlencode(pairs)]))
        return urlunsplit((scheme, base.netloc, _join_paths(base.path, path), joined, ""))


def _check_url(service: Service, url: object) -> str:
    if url is None:
        raise ConfigError(f"{service.name} has no public host: set base_url")
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        valid = parts.scheme in _SECURE and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # The value is not quoted, because a pasted address may hold a secret.
    if not valid or parts.username is not None or " " in str(url):
        raise ConfigError(
            f"{service.name}: base_url must be an http, https, ws or wss address with no "
            "password in it, such as http://127.0.0.1:8000"
        )
    return str(url)


def _join_paths(base: str, path: str) -> str:
    """Users give a host, a host with /v1, or the whole endpoint: all mean the same."""
    left, right = base.rstrip("/").split("/"), path.strip("/").split("/")
    shared = max(n for n in range(len(right) + 1) if n == 0 or left[-n:] == right[:n])
    return "/".join(left + right[shared:])


def _explanation(body: str | bytes) -> str:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    try:
        said = json.loads(text)
    except ValueError:
        return text
    while isinstance(said, dict):
        names = ("message", "err_msg", "error", "detail")
        said = next((said[name] for name in names if said.get(name)), text)
    return str(said)


def _retry_after(value: str | None) -> float | None:
    if value is None:
        return None
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
