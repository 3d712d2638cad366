"""Where a service is, the key for it, and errors that never show that key."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from attrs import frozen

from ..._net.proxy import is_this_machine, proxy_for
from ...actors.errors import ConfigError, ContextOverflowError, ProviderError
from .errors import ServiceError, context_window, explanation, retry_after, says_too_long

_SECURE = {"http": False, "ws": False, "https": True, "wss": True}
_PASSING_STATUSES = (408, 409, 425, 429)
_FLAGS = {"true": True, "false": False}
_LONGEST_DETAIL = 300
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")


@frozen
class Service:
    """A vendor's address, and how it takes a key."""

    name: str
    url: str | None
    """None if there is no public host, so that the user must give one."""
    key_variable: str
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "
    domain: str | None = None
    """Every host under it is the vendor's, as a regional one is. By default, the host of `url`."""


class Account:
    """One user's way in to a service. The key is read from the environment on each use.

    The key in the vendor's usual variable leaves this machine only for the vendor's own hosts.
    """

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
        self._is_keyless = not (self._needs_key or api_key or self._trusts_host())

    def __repr__(self) -> str:
        return f"<{self.service.name} at {self._base.netloc}>"

    @property
    def address(self) -> str:
        """The host and its port."""
        return self._base.netloc

    @property
    def host(self) -> str:
        return self._base.hostname or ""

    @property
    def is_users_own(self) -> bool:
        """The host is not the vendor's."""
        domain = self.service.domain or urlsplit(self.service.url or "").hostname
        return not f".{self.host}".endswith(f".{domain}")

    def _trusts_host(self) -> bool:
        """Whether a host of the user's gets the vendor's key unasked, as a tunnel's end may."""
        return self.service.url is None or is_this_machine(self.host)

    @property
    def key(self) -> str:
        if self._is_keyless:
            return ""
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

    def check_proxy(self) -> None:
        proxy_for(self.http_url(""))

    def endpoint(self, path: str) -> str:
        """The address of an HTTP request, whose `path` may have a query."""
        path, _, query = path.partition("?")
        return self.http_url(path, dict(parse_qsl(query)))

    def http_url(self, path: str, query: Mapping[str, Any] | None = None) -> str:
        return self._url("http", path, query or {})

    def socket_url(self, path: str, query: Mapping[str, Any] | None = None) -> str:
        """In `query`, None is left out, a list repeats its name, and flags are in lower case."""
        return self._url("ws", path, query or {})

    def error(
        self, detail: str, *, retryable: bool = True, retry_after: float | None = None
    ) -> ProviderError:
        """An error that names the service. Servers quote keys, so the key is struck out."""
        detail = " ".join(self._without_secrets(detail).split())
        message = f"{self.service.name}: {detail[:_LONGEST_DETAIL]}"
        return ProviderError(message, retryable=retryable, retry_after=retry_after)

    def status_error(
        self, status: int, body: str | bytes = "", headers: Mapping[str, str] | None = None
    ) -> ProviderError:
        """The error for an HTTP status. Header names are in lower case."""
        text = body.decode(errors="replace") if isinstance(body, bytes) else body
        said, headers = explanation(text), headers or {}
        if status in (400, 413, 422, 500) and says_too_long(text):
            message = str(self.error(f"the request is too long for the model ({status}). {said}"))
            return ContextOverflowError(message, limit=context_window(text))
        what = "too many requests" if status == 429 else "the request failed"
        if status in (401, 403):
            what = "the API key was refused; check" if self.key else "an API key is needed; set"
            what += f" {self._key_source}"
        by_status = status >= 500 or status in _PASSING_STATUSES
        return ServiceError(
            str(self.error(f"{what} ({status}). {said}")),
            status,
            retryable=_FLAGS.get(headers.get("x-should-retry", ""), by_status),
            retry_after=retry_after(headers, text),
        )

    def _without_secrets(self, text: str) -> str:
        return text.replace(self.key, "***") if self.key else text

    @property
    def _key_source(self) -> str:
        if self._is_keyless:
            return "api_key_env to the name of the variable that holds it"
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
