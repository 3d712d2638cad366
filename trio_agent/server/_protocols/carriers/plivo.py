"""Plivo audio streams, for calls that come in."""

import base64
import hmac
import itertools
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from ... import _access
from ..._http import Refusal, Request
from ..._settings import Settings
from ..._worker import Worker
from ..messages import field_of
from .api import CarrierError, call_api
from .base import RATE, CarrierTransport, host_spellings, optional_object, public_place

_ENCODING = "audio/x-mulaw"
_SCHEMES = ("wss", "https", "ws", "http")
"""Plivo does not say which of these it signs for a socket."""


def authorize(request: Request, settings: Settings) -> Mapping[str, str]:
    if settings.plivo is None:
        hint = "; to take Plivo's signature instead, set PLIVO_AUTH_TOKEN"
        return _access.authorize(request, settings, hint=hint)
    _access.check_origin(request, settings)
    given = request.headers.get("x-plivo-signature-v3", "").split(",")
    nonce = request.headers.get("x-plivo-signature-v3-nonce", "")
    host, prefix = public_place(request, settings)
    query = "&".join(f"{name}={value}" for name, value in sorted(request.query.items()))
    rest = f"{prefix}{request.path}{'?' if query else ''}{query}.{nonce}"
    for scheme, name in itertools.product(_SCHEMES, host_spellings(host)):
        signed = f"{scheme}://{name}{rest}".encode()
        wanted = base64.b64encode(hmac.digest(settings.plivo.auth_token.encode(), signed, "sha256"))
        if any(_access.same_secret(each.strip(), wanted.decode()) for each in given):
            return {}
    raise Refusal(403, "signature", "Plivo's signature is missing, or is for another URL")


class PlivoTransport(CarrierTransport):
    kind = "plivo"
    call_id_name = "call_id"

    def __init__(self, worker: Worker, request: Request | None = None) -> None:
        super().__init__(worker, request)
        # Plivo's `start` has neither number, so the markup passes them in the address.
        query = request.query if request else {}
        self._params = {name: value for name, value in query.items() if name != "token"}
        self._stream_id = ""

    def _take_start(self, body: Mapping[str, Any]) -> Mapping[str, str] | None:
        start = field_of(body, "start", dict)
        given = optional_object(start, "mediaFormat")
        encoding = str(given.get("encoding", _ENCODING)).partition(";")[0]
        if (encoding, str(given.get("sampleRate", RATE))) != (_ENCODING, str(RATE)):
            self._refuse_format()
            return None
        self._stream_id = field_of(start, "streamId", str)
        return {
            "call_id": str(start.get("callId", "")),
            "account_id": str(start.get("accountId", "")),
        }

    def _send_audio(self, payload: str) -> None:
        media = {"contentType": _ENCODING, "sampleRate": RATE, "payload": payload}
        self._tell("playAudio", streamId=self._stream_id, media=media)

    def _send_mark(self, name: str) -> None:
        self._tell("checkpoint", streamId=self._stream_id, name=name)

    def _send_clear(self) -> None:
        self._tell("clearAudio", streamId=self._stream_id)

    async def _hang_up(self) -> None:
        if (account := self.settings.plivo) is None or not self._params["call_id"]:
            return
        user, call = account.auth_id or self._params["account_id"], self._params["call_id"]
        path = f"/v1/Account/{quote(user, safe='')}/Call/{quote(call, safe='')}/"
        url, token = account.api_url.rstrip("/") + path, account.auth_token
        try:
            await call_api(self._worker.runtime, "Plivo", token, "DELETE", url, auth=(user, token))
        except CarrierError as error:
            if error.status != 404:
                raise
