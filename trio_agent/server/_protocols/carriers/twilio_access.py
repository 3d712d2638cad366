"""Twilio's signature."""

import base64
import hmac
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from ... import _access
from ..._http import Refusal, Request
from ..._settings import Settings


def authorize(request: Request, settings: Settings) -> Mapping[str, str]:
    if settings.twilio is None:
        hint = "; to take Twilio's signature instead, set TWILIO_AUTH_TOKEN"
        return _access.authorize(request, settings, hint=hint)
    _access.check_origin(request, settings)
    check_signature(request, settings.twilio.auth_token, settings.public_url)
    return {}


def check_signature(request: Request, auth_token: str, public_url: str | None) -> None:
    given = request.headers.get("x-twilio-signature", "")
    for url in _twilio_urls(request, public_url):
        digest = hmac.digest(auth_token.encode(), url.encode(), "sha1")
        if _access.same_secret(given, base64.b64encode(digest).decode()):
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
