"""A call's media socket, in each carrier's dialect."""

import base64
import hmac
import itertools
import json
import secrets
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import trio

from ..._net import websocket
from ...actors.messages.audio import Samples
from ...server._protocols.carriers import mulaw
from ._phone import FRAME, Phone
from ._tones import RATE

ACCOUNT = "AC" + "0" * 32
SECRET = "the-stand-in-has-one-secret"


def sign(text: str, algorithm: str = "sha1") -> str:
    return base64.b64encode(hmac.digest(SECRET.encode(), text.encode(), algorithm)).decode()


def _headers(kind: str, url: str) -> dict[str, str]:
    if kind == "twilio":
        return {"X-Twilio-Signature": sign(url)}
    if kind == "telnyx":
        return {"x-telnyx-streaming-auth-token": SECRET}
    nonce, (address, mark, query) = secrets.token_hex(8), url.partition("?")
    query = "&".join(map("=".join, sorted(parse_qsl(query, keep_blank_values=True))))
    signature = sign(f"{address}{mark}{query}.{nonce}", "sha256")
    return {"X-Plivo-Signature-V3": signature, "X-Plivo-Signature-V3-Nonce": nonce}


def _start(kind: str, phone: Phone, stream: str, params: Mapping[str, str]) -> dict[str, Any]:
    if kind == "telnyx":
        form = {"encoding": "PCMU", "sample_rate": RATE, "channels": 1}
        start = {"call_control_id": phone.sid, "from": phone.number, "to": phone.our_number}
        return {**start, "custom_parameters": dict(params), "media_format": form}
    form = {"encoding": "audio/x-mulaw", "sampleRate": RATE}
    if kind == "plivo":
        return {"streamId": stream, "callId": phone.sid, "accountId": ACCOUNT, "mediaFormat": form}
    start = {"streamSid": stream, "callSid": phone.sid, "accountSid": ACCOUNT}
    return {**start, "customParameters": dict(params), "mediaFormat": form | {"channels": 1}}


class Line:
    """A phone's audio, 20 ms at a time, to and from whichever socket carries it just now."""

    def __init__(self, kind: str, phone: Phone) -> None:
        self._kind, self._phone = kind, phone
        self._socket: websocket.WebSocket | None = None
        self._chunks = itertools.count(1)
        self._queued: Samples = np.zeros(0, np.int16)
        self._played = 0
        self._marks = deque[tuple[int, str]]()

    async def run(self) -> None:
        start, phone = trio.current_time(), self._phone
        for tick in itertools.count(1):
            await trio.sleep_until(start + tick * FRAME / RATE)
            heard, self._queued = self._queued[:FRAME], self._queued[FRAME:]
            self._played += len(heard)
            payload = base64.b64encode(mulaw.encode(phone._exchange(heard))).decode()
            chunk = str(next(self._chunks))
            self._send("media", media={"track": "inbound", "chunk": chunk, "payload": payload})
            while phone._pressed and self._socket is not None:
                self._send("dtmf", dtmf={"digit": phone._pressed.popleft()})
            self._return_marks(self._played)

    async def stream(self, url: str, params: Mapping[str, str]) -> None:
        """Returns when the server closes the socket, and raises `SocketError` if it refuses."""
        async with websocket.connect(url, _headers(self._kind, url)) as socket:
            self._socket, self._chunks = socket, itertools.count(1)
            try:
                if self._kind != "plivo":
                    self._send("connected", version="1.0.0")
                stream = f"MZ{secrets.token_hex(16)}"
                self._send("start", start=_start(self._kind, self._phone, stream, params))
                async for message in socket:
                    self._take(json.loads(message))
            finally:
                if self._kind != "plivo":
                    self._send("stop")
                self._socket, self._queued = None, self._queued[:0]
                self._marks.clear()
                with trio.CancelScope(shield=True):
                    await socket.aclose()

    def _take(self, message: Mapping[str, Any]) -> None:
        match (self._kind == "plivo", message["event"]):
            case (False, "media") | (True, "playAudio"):
                samples = mulaw.decode(base64.b64decode(message["media"]["payload"]))
                self._queued = np.concatenate([self._queued, samples])
            case (False, "mark") | (True, "checkpoint"):
                name = message.get("mark", message)["name"]
                self._marks.append((self._played + len(self._queued), name))
            case (False, "clear"):
                self._return_marks(self._played + len(self._queued))
                self._queued = self._queued[:0]
            case (True, "clearAudio"):
                self._queued = self._queued[:0]
                self._marks.clear()
                self._send("clearedAudio")
            case _:
                raise AssertionError(f"{self._kind} takes no {message['event']!r} message")

    def _return_marks(self, position: int) -> None:
        while self._marks and self._marks[0][0] <= position:
            name = self._marks.popleft()[1]
            if self._kind == "plivo":
                self._send("playedStream", name=name)
            else:
                self._send("mark", mark={"name": name})

    def _send(self, event: str, **fields: object) -> None:
        if self._socket is not None:
            with suppress(websocket.SocketClosed):
                self._socket.send(json.dumps({"event": event, **fields}))
