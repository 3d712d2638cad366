"""An overlap detector on a server of your own, over HTTP or a WebSocket."""

import copy
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import httpx
import trio

from .._net.http import new_http_client
from ..actors.core.runtime import CallContext, Runtime
from ..actors.errors import ConfigError, ProviderError, TrioAgentError
from ..actors.messages.audio import LISTENING_RATE
from ..actors.messages.transcripts import OverlapAnswer, OverlapQuestion
from ..actors.ports import OverlapDetector
from .hosted.account import Account, Service
from .hosted.audio import to_pcm
from .hosted.connection import LIVENESS, Connection, Fault, Message, SocketProtocol, reading
from .hosted.provider import check_settings
from .hosted.signed import SignedAccount
from .hosted.warm import WarmConnection, keep_warm

__all__ = ["RemoteOverlapDetector"]

_SERVICE = Service("The overlap server", None, "OVERLAP_API_KEY")
_SECRET_VARIABLE = "OVERLAP_API_SECRET"
_FRAMES_PER_SECOND = 40
_REMEMBERED = 10
_VERDICT_GRACE = 0.1
"""A server may send its scores first, and its verdict on them just after."""


class RemoteOverlapDetector(OverlapDetector):
    """The scheme of `base_url` chooses between HTTP and a WebSocket.

    With a key and a secret, requests carry a signed token. A key alone is sent as it is.
    """

    def __init__(
        self,
        *,
        base_url: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        api_secret: str | None = None,
        deadline: float = 0.7,
        liveness: float = LIVENESS,
    ) -> None:
        if model is not None:
            raise ConfigError("the overlap server chooses its own model: leave model out")
        seconds = {"deadline": deadline, "liveness": liveness}
        check_settings(_SERVICE.name, seconds, dict.fromkeys(seconds, (0.01, 600)))
        self.deadline = deadline
        self._account = _OverlapAccount(
            _SERVICE, base_url=base_url, api_key=api_key, api_key_env=api_key_env
        )
        self._account.use_secret(api_secret, _SECRET_VARIABLE)
        self._over_http = str(base_url).lower().startswith("http")
        self._liveness = liveness
        self._client: _HTTPOverlapClient | _SocketOverlapClient | None = None

    @property
    def label(self) -> str:
        return "remote"

    async def prepare(self, runtime: Runtime) -> None:
        self._account.check()

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        mine, account = copy.copy(self), self._account
        if self._over_http:
            url = account.http_url("")
            async with await new_http_client(call.runtime, url, timeout=self._liveness) as client:
                mine._client = _HTTPOverlapClient(account, client)
                yield mine
        else:
            url = account.socket_url("/bargein")
            async with keep_warm(
                account, url, SocketProtocol(fault=_fault), self._liveness
            ) as warm:
                mine._client = _SocketOverlapClient(account, warm)
                yield mine

    async def judge(self, question: OverlapQuestion) -> OverlapAnswer:
        if self._client is None:
            raise TrioAgentError("use the detector that RemoteOverlapDetector.open() yields")
        async with self._client.lock:
            # A verdict cannot wait out a Retry-After, so meanwhile there is none.
            if trio.current_time() < self._client.retry_at:
                return OverlapAnswer(None)
            try:
                return await self._client.ask(question)
            except ProviderError as error:
                self._client.retry_at = trio.current_time() + (error.retry_after or 0.0)
                raise


class _OverlapAccount(SignedAccount):
    def check(self) -> None:
        super().check()
        if self.secret and not self.key:
            raise ConfigError(f"the overlap server's secret needs a key: set {self._key_source}")


class _OverlapClient:
    def __init__(self, account: Account) -> None:
        self.lock = trio.Lock()
        self.retry_at = -math.inf
        self._account = account
        self._stamp = 0

    def _new_stamp(self) -> int:
        """Milliseconds, and never the same twice, because it also names the request."""
        self._stamp = max(self._stamp + 1, time.time_ns() // 1_000_000)
        return self._stamp


class _HTTPOverlapClient(_OverlapClient):
    def __init__(self, account: Account, client: httpx.AsyncClient) -> None:
        super().__init__(account)
        self._client = client

    async def ask(self, question: OverlapQuestion) -> OverlapAnswer:
        account = self._account
        url = account.http_url("/bargein", _settings(question) | {"created_at": self._new_stamp()})
        headers = account.headers() | {"Content-Type": "application/octet-stream"}
        try:
            reply = await self._client.post(url, content=to_pcm(question.audio), headers=headers)
        except httpx.HTTPError as error:
            raise account.error(f"the request failed ({error!r})") from None
        if not reply.is_success:
            raise account.status_error(reply.status_code, reply.content, reply.headers)
        with reading(account):
            message = reply.json()
            return _answer(question, message, bool(message["is_bargein"]))


class _SocketOverlapClient(_OverlapClient):
    def __init__(self, account: Account, warm: WarmConnection) -> None:
        super().__init__(account)
        self._warm = warm
        self._session: tuple[Connection, Message] | None = None
        self._created = False
        self._asked: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED)
        """Each request's stamp, and the start of the overlap that it was about."""

    async def ask(self, question: OverlapQuestion) -> OverlapAnswer:
        connection, stamp = await self._connect(_settings(question)), self._new_stamp()
        self._asked.append((stamp, question.start))
        connection.send(stamp.to_bytes(8, "little") + to_pcm(question.audio))
        answer = OverlapAnswer(None)
        with trio.CancelScope() as grace:
            while True:
                message = await connection.receive()
                kind, about = message.get("type"), message.get("created_at")
                with reading(self._account):
                    if kind == "bargein_detected" and (about, question.start) in self._asked:
                        return _answer(question, message, True)
                    if kind == "inference_done" and about == stamp:
                        answer = _answer(question, message, False)
                        if answer.probability < question.threshold:
                            break
                        grace.relative_deadline = _VERDICT_GRACE
        return answer

    async def _connect(self, settings: Message) -> Connection:
        if self._session is not None and self._session[1] != settings:
            self._session[0].retire()
        connection = await self._warm.get()
        if self._session is None or self._session[0] is not connection:
            self._session, self._created = (connection, settings), False
            audio = {"sample_rate": LISTENING_RATE, "num_channels": 1, "encoding": "s16le"}
            connection.send({"type": "session.create", "settings": audio | settings})
        while not self._created:
            self._created = (await connection.receive()).get("type") == "session.created"
        return connection


def _fault(message: Message) -> Fault | None:
    if message.get("type") == "session.closed":
        return 503, "it closed the session"
    if message.get("type") != "error":
        return None
    code = message.get("code", 500)
    return code if code in range(400, 600) else 500, str(message.get("message"))


def _settings(question: OverlapQuestion) -> Message:
    frames = math.ceil(round(question.min_duration * _FRAMES_PER_SECOND, 6))
    return {"threshold": question.threshold, "min_frames": max(1, frames)}


def _answer(question: OverlapQuestion, message: Message, verdict: bool) -> OverlapAnswer:
    scores = tuple(map(float, message.get("probabilities") or ()))
    needed = _settings(question)["min_frames"]
    probability = sorted(scores)[-needed] if len(scores) >= needed else 0.0
    return OverlapAnswer(verdict, probability, scores, message.get("prediction_duration"))
