"""Who may open a call: tokens, origins and Twilio's signature."""

import base64
import hmac
import ipaddress
import json
import math
import time
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from ..actors.errors import ConfigError
from ._settings import Settings
from ._wire import Refusal, Request


def sign_token(secret: str, *, ttl: float = 300.0, claims: Mapping[str, str] | None = None) -> str:
    """Make a token that opens calls for `ttl` seconds, and is safe to give to a browser.

    `claims` reach the handler as `call.claims`. The holder can read them but not change them.
    """
    if not (secret and secret.strip()):
        raise ConfigError("a token needs a secret to sign it with: set TRIO_AGENT_TOKEN")
    if not 0 < ttl < math.inf:
        raise ConfigError(f"a token's lifetime must be a number of seconds above 0, not {ttl!r}")
    body = f"{math.ceil(time.time() + ttl)}.{_base64(json.dumps(dict(claims or {})).encode())}"
    return f"{body}.{_signature(secret.strip(), body)}"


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


def authorize(request: Request, settings: Settings) -> dict[str, str]:
    """Return the claims of the caller's token, or raise `Refusal`."""
    _check_origin(request, settings)
    if request.path == "/twilio" and settings.twilio:
        _check_twilio(request, settings.twilio.auth_token, settings.public_url)
    elif settings.token:
        return _check_token(request, settings.token)
    elif not settings.allow_anonymous:
        _check_local(request)
    return {}


def _check_origin(request: Request, settings: Settings) -> None:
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


def _check_token(request: Request, secret: str) -> dict[str, str]:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    if _same(bearer, secret):
        return {}
    # The secret itself is not taken from a URL, because proxies log those.
    body, _, signature = (request.query.get("token") or bearer).rpartition(".")
    if not _same(signature, _signature(secret, body)):
        needs = "a bearer token or a signed token"
        if request.path == "/twilio":
            needs += "; to take Twilio's signature instead, set TWILIO_AUTH_TOKEN"
        raise Refusal(401, "token", f"this call needs {needs}")
    expiry, _, claims = body.partition(".")
    try:
        if int(expiry) < time.time():
            raise Refusal(401, "token", "the token has expired")
        return dict(json.loads(base64.urlsafe_b64decode(claims + "==")))
    except (ValueError, TypeError):
        raise Refusal(401, "token", "the token is malformed") from None


def _check_twilio(request: Request, auth_token: str, public_url: str | None) -> None:
    given = request.headers.get("x-twilio-signature", "")
    for url in _twilio_urls(request, public_url):
        digest = hmac.digest(auth_token.encode(), url.encode(), "sha1")
        if _same(given, base64.b64encode(digest).decode()):
            return
    raise Refusal(403, "signature", "Twilio's signature is missing, or is for another URL")


def _twilio_urls(request: Request, public_url: str | None) -> Iterator[str]:
    """The spellings of the TwiML's URL that Twilio may have signed."""
    if public_url:
        host, prefix = urlsplit(public_url)[1:3]
    else:
        host, prefix = request.headers.get("host", ""), request.prefix
    bare = host.removesuffix(":443")
    for start in (f"wss://{bare}", f"wss://{bare}:443", f"ws://{host}"):
        for end in ("", "/"):
            yield f"{start}{prefix.rstrip('/')}{request.path}{end}"


def _signature(secret: str, body: str) -> str:
    return _base64(hmac.digest(secret.encode(), body.encode(), "sha256"))


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())
