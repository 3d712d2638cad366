"""Twilio's signature."""

import base64
import hmac
import itertools
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl

from ... import _access
from ..._http import Refusal, Request
from ..._settings import Settings
from .accounts import TwilioAccount
from .base import host_spellings, public_place
from .relay import RELAYED_FOR

_HASHES = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}


def authorize(request: Request, settings: Settings) -> Mapping[str, str]:
    if settings.twilio is None:
        hint = "; to take Twilio's signature instead, set TWILIO_AUTH_TOKEN"
        return _access.authorize(request, settings, hint=hint)
    return require_signature(request, settings)


def require_signature(request: Request, settings: Settings) -> Mapping[str, str]:
    _access.check_origin(request, settings)
    signed_base(request, settings)
    return {}


def signed_base(request: Request, settings: Settings) -> str:
    """The `http` or `https` address of our routes that Twilio signed, or raise `Refusal`."""
    host, prefix = public_place(request, settings)
    if not settings.public_url and RELAYED_FOR in request.headers:
        host, slash, rest = request.headers[RELAYED_FOR].partition("/")
        prefix = slash + rest
    fields = sorted(set(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True)))
    form = "".join(name + value for name, value in fields)
    scheme = "http" if request.method == "POST" else "ws"
    for secure, name, end in itertools.product(("s", ""), host_spellings(host), ("", "/")):
        text = f"{scheme}{secure}://{name}{prefix}{request.path}{end}{form}"
        if settings.twilio is not None and _is_signed(text, request.headers, settings.twilio):
            return f"http{secure}://{host}{prefix}"
    raise Refusal(403, "signature", "Twilio's signature is missing, or is for another URL")


def _is_signed(text: str, headers: Mapping[str, str], account: TwilioAccount) -> bool:
    how = headers.get("x-twilio-webhooks-signature-settings", "")
    named = re.search(r"algorithm\s*=\s*(\w+)", how)
    if (algorithm := _HASHES.get(named[1].upper() if named else "HMAC_SHA1")) is None:
        return False
    secret = account.signing_key if how and account.signing_key else account.auth_token
    wanted = base64.b64encode(hmac.digest(secret.encode(), text.encode(), algorithm)).decode()
    return _access.same_secret(headers.get("x-twilio-signature", ""), wanted)
