"""Telnyx media streaming, for calls that come in."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
from attrs import evolve

from ....actors.messages.audio import AudioFrame
from ... import _access
from ..._http import Refusal, Request
from ..._settings import Settings
from ..._worker import Worker
from ..messages import field_of
from . import alaw, mulaw
from .api import CarrierError, call_api
from .base import RATE, CarrierTransport, optional_object

_CODECS = {"PCMU": mulaw, "PCMA": alaw}
_SHORTEST_MESSAGE = RATE // 50
_REORDER_DEPTH = 5
"""How many later chunks may come before a missing one is given up."""
_ALREADY_ENDED = "90018"


def authorize(request: Request, settings: Settings) -> Mapping[str, str]:
    given = request.headers.get("x-telnyx-streaming-auth-token", "")
    if settings.telnyx is None or not settings.telnyx.stream_token:
        headers = {**request.headers, "authorization": f"Bearer {given}"}
        hint = "; give it to Telnyx as stream_auth_token"
        request = evolve(request, headers=headers) if given else request
        return _access.authorize(request, settings, hint=hint)
    _access.check_origin(request, settings)
    if not _access.same_secret(given, settings.telnyx.stream_token):
        raise Refusal(403, "token", "Telnyx's stream token is missing or wrong")
    return {}


class TelnyxTransport(CarrierTransport):
    kind = "telnyx"
    call_id_name = "call_control_id"

    def __init__(self, worker: Worker, request: Request | None = None) -> None:
        super().__init__(worker, request)
        self._early: dict[int, bytes] = {}
        self._next_chunk = 1

    def _take_start(self, body: Mapping[str, Any]) -> Mapping[str, str] | None:
        start = field_of(body, "start", dict)
        given = optional_object(start, "media_format")
        codec = _CODECS.get(str(given.get("encoding", "PCMU")).upper())
        if codec is None or (given.get("sample_rate", RATE), given.get("channels", 1)) != (RATE, 1):
            self._refuse_format("PCMU or PCMA")
            return None
        self._codec = codec
        custom = start.get("custom_parameters")
        if isinstance(custom, list):  # The API takes them in this form.
            custom = {each.get("name"): each.get("value") for each in custom if type(each) is dict}
        names = ("from", "to", "call_control_id", "call_session_id", "client_state")
        own = {name: start[name] for name in names if start.get(name) is not None}
        params = (custom if isinstance(custom, dict) else {}) | own
        return {str(name): str(value) for name, value in params.items()}

    def _take_audio(self, data: bytes, media: Mapping[str, Any]) -> None:
        number = str(media.get("chunk", ""))
        chunk = int(number) if number.isdecimal() and len(number) < 12 else self._next_chunk
        if chunk >= self._next_chunk:
            self._early[chunk] = data
        if len(self._early) > _REORDER_DEPTH:
            self._next_chunk = min(self._early)
        while self._next_chunk in self._early:
            super()._take_audio(self._early.pop(self._next_chunk), media)
            self._next_chunk += 1

    def play(self, frame: AudioFrame) -> None:
        missing = _SHORTEST_MESSAGE - len(frame.samples)
        super().play(
            evolve(frame, samples=np.pad(frame.samples, (0, missing))) if missing > 0 else frame
        )

    def _send_audio(self, payload: str) -> None:
        self._tell("media", media={"payload": payload})

    def _send_mark(self, name: str) -> None:
        self._tell("mark", mark={"name": name})

    def _send_clear(self) -> None:
        self._tell("clear")

    async def _hang_up(self) -> None:
        account, call = self.settings.telnyx, self._params.get("call_control_id")
        if account is None or not account.api_key or not call:
            return
        url = f"{account.api_url.rstrip('/')}/v2/calls/{quote(call, safe=':')}/actions/hangup"
        key, runtime = account.api_key, self._worker.runtime
        try:
            login = {"authorization": f"Bearer {key}"}
            await call_api(runtime, "Telnyx", key, "POST", url, headers=login, json={})
        except CarrierError as error:
            if error.status != 422 or _ALREADY_ENDED not in str(error):
                raise
