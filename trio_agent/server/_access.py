"""Who may open a call: tokens and origins."""

import base64
import hmac
import ipaddress
import json
import math
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

import jwt

from ..actors.errors import ConfigError
from ._http import Refusal, Request
from ._settings import Settings

_NOT_PASSED_ON = ("exp", "nbf", "iat", "aud", "claims")
"""A JWT gives these a meaning, so an application's claims of the same names go under `claims`."""


def sign_token(secret: str, *, ttl: float = 300.0, claims: Mapping[str, str] | None = None) -> str:
    """Make a JWT that opens calls for `ttl` seconds, and is safe to give to a browser.

    `claims` reach the handler as `call.claims`. The holder can read them but not change them.
    """
    if not (secret and secret.strip()):
        raise ConfigError("a token needs a secret to sign it with: set TRIO_AGENT_TOKEN")
    if not 0 < ttl < math.inf:
        raise ConfigError(f"a token's lifetime must be a number of seconds above 0, not {ttl!r}")
    payload: dict[str, object] = dict(claims or {})
    if clashing := {name: payload.pop(name) for name in _NOT_PASSED_ON if name in payload}:
        payload["claims"] = clashing
    try:
        return jwt.encode(payload | {"exp": math.ceil(time.time() + ttl)}, secret.strip(), "HS256")
    except (jwt.PyJWTError, TypeError) as error:
        raise ConfigError(f"cannot sign a token: {error}") from None


def check_address(host: str, settings: Settings) -> None:
    if not (is_loopback(host) or settings.token or settings.allow_anonymous):
        raise ConfigError(
            f"refusing to serve on {host!r} without a token, since anyone who can reach it could "
            "open calls. Set TRIO_AGENT_TOKEN, or pass --allow-anonymous "
            "(in Python, Settings(allow_anonymous=True))."
        )


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def authorize(request: Request, settings: Settings, *, hint: str = "") -> Mapping[str, str]:
    """Return the claims of the caller's token, or raise `Refusal`."""
    check_origin(request, settings)
    if settings.token:
        return _check_token(request, settings.token, hint)
    if not settings.allow_anonymous:
        _check_local(request)
    return {}


def check_origin(request: Request, settings: Settings) -> None:
    origin = request.headers.get("origin")
    if origin is None or origin.lower() in settings.origins:
        return
    own = {request.headers.get("host", "").lower(), urlsplit(settings.public_url or "").netloc}
    if origin.lower().partition("://")[2] not in own - {""}:
        raise Refusal(403, "origin", "a page from another origin cannot open a call")


def _check_local(request: Request) -> None:
    # The name matters too: any site can point its own name at 127.0.0.1, and so pass as the origin.
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name) or not is_loopback(request.peer or "localhost"):
        raise Refusal(403, "not_local", "this server has no token, so it takes only local calls")


def _check_token(request: Request, secret: str, hint: str) -> dict[str, str]:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    if same_secret(bearer, secret):
        return {}
    # The secret itself is not taken from a URL, because proxies log those.
    token = request.query.get("token") or bearer
    try:
        return (_read_first_form if token[:1].isdigit() else _read_jwt)(token, secret)
    except jwt.ExpiredSignatureError:
        why = "the token has expired"
    except jwt.DecodeError:
        why = f"this call needs a bearer token or a signed token{hint}"
    except (jwt.PyJWTError, ValueError, TypeError) as error:
        why = f"the token is not valid: {error}"
    raise Refusal(401, "token", why)


def _read_jwt(token: str, secret: str) -> dict[str, str]:
    # `iat` is not checked, as a backend whose clock is a little ahead would be refused.
    payload = jwt.decode(
        token,
        secret,
        ["HS256"],
        {"require": ["exp"], "verify_iat": False, "verify_sub": False, "verify_jti": False},
    )
    own = {name: value for name, value in payload.items() if name not in _NOT_PASSED_ON}
    return own | dict(payload.get("claims", {}))


def _read_first_form(token: str, secret: str) -> dict[str, str]:
    """Version 0.1 signed `EXPIRY.CLAIMS.SIGNATURE`. No JWT starts with a digit."""
    body, _, signature = token.rpartition(".")
    digest = base64.urlsafe_b64encode(hmac.digest(secret.encode(), body.encode(), "sha256"))
    if not same_secret(signature, digest.decode().rstrip("=")):
        raise jwt.InvalidSignatureError
    expiry, _, claims = body.partition(".")
    if int(expiry) < time.time():
        raise jwt.ExpiredSignatureError
    return dict(json.loads(base64.urlsafe_b64decode(claims + "==")))


def same_secret(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())
