"""Twilio Media Streams. A call outlives its socket, since new TwiML closes the stream."""

import math
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import trio

from ....actors.errors import ConfigError, TrioAgentError
from ....actors.ports import Transport
from ....phones import DialRequest, NotAnswered, TransferFailed
from ..._http import Request
from ..._settings import Settings
from ..._worker import Worker
from ..messages import field_of
from . import api
from .accounts import TWILIO_API
from .base import RATE, CarrierTransport, optional_object
from .relay import worker_name
from .twilio_access import signed_base
from .twilio_rest import ENDED, TwilioAPI, conference_twiml, dial_twiml, stream_twiml

STREAM_TIMEOUT = 10.0
"""How long a stream may take to open, once Twilio has nothing else to do first."""
_FORMAT = {"encoding": "audio/x-mulaw", "sampleRate": RATE, "channels": 1}
_SECONDS_PER_KEY = 1.0
_SETTLE = 1.5
"""After this long both parties are in their conference, which ends when either hangs up."""
_CALLBACK_GRACE = 10.0
_NO_PUBLIC_URL = (
    "dialling out needs the https address at which Twilio reaches this server: "
    "pass --public-url (in Python, Settings(public_url=...))"
)


async def live_calls(worker: Worker) -> dict[str, "TwilioTransport"]:
    """The calls for which Twilio has been given an address, by the secret in that address."""

    async def make() -> dict[str, TwilioTransport]:
        return {}

    return await worker.runtime.shared(live_calls, make)


class TwilioTransport(CarrierTransport):
    kind = "twilio"
    call_id_name = "call_sid"

    def __init__(self, worker: Worker, request: Request | None = None) -> None:
        super().__init__(worker, request)
        settings = worker.settings
        signed = signed_base(request, settings) if request and settings.twilio else ""
        self._base = signed
        """Where Twilio finds our routes."""
        self._key = secrets.token_hex(12)
        self._stream_sid: str | None = None
        self._stopped: trio.Event | None = None
        """Stands while we have given Twilio other TwiML, and is set when the stream then stops."""
        self._changing = trio.StrictFIFOLock()
        self._is_over = False
        """Twilio has said that the call has ended, or has been told to end it."""

    @property
    def expects_socket(self) -> bool:
        return not self._started.is_set() and self.life.ending is None

    def take_status(self, call_sid: str, status: str) -> None:
        """Callbacks come late, twice and out of order, so none undoes what another has said."""
        if status in ENDED and call_sid == self._params.get("call_sid"):
            self._is_over = True
            if self._stopped is not None and self.life.hang_up_reason != "transferred":
                self.life.end("hang_up")

    def _take_start(self, body: Mapping[str, Any]) -> Mapping[str, str] | None:
        start = field_of(body, "start", dict)
        given = optional_object(start, "mediaFormat")
        if any(given.get(name, wanted) != wanted for name, wanted in _FORMAT.items()):
            self._refuse_format()
            return None
        custom = optional_object(start, "customParameters")
        self._stream_sid, self._stopped = field_of({**body, **start}, "streamSid", str), None
        self._cleared = self._playback.sent
        return {name: str(value) for name, value in custom.items()} | {
            "account_sid": str(start.get("accountSid", "")),
            "call_sid": str(start.get("callSid", "")),
        }

    def _lose_socket(self) -> None:
        if self._stopped is None or self._is_over:
            return super()._lose_socket()
        self._stream_sid = None
        self._stopped.set()

    def _send_audio(self, payload: str) -> None:
        self._tell("media", media={"payload": payload})

    def _send_mark(self, name: str) -> None:
        self._tell("mark", mark={"name": name})

    def _send_clear(self) -> None:
        self._tell("clear")

    def _tell(self, event: str, **fields: object) -> None:
        if self._stream_sid is not None:
            super()._tell(event, streamSid=self._stream_sid, **fields)

    def _api(self, action: str = "this") -> TwilioAPI:
        if (account := self.settings.twilio) is None:
            raise TrioAgentError(f"{action} needs Twilio's auth token: set TWILIO_AUTH_TOKEN")
        sid = self._params.get("account_sid") or account.account_sid
        return TwilioAPI(account, sid, self._worker.runtime)

    async def _hang_up(self) -> None:
        if self.settings.twilio is not None and not self._is_over:
            self._is_over = True
            await self._api().update(self._params["call_sid"], Status="completed")

    async def _finish(self) -> None:
        (await live_calls(self._worker)).pop(self._key, None)
        await super()._finish()

    async def _address(self, route: str) -> str:
        calls = await live_calls(self._worker)
        if self.life.ending is None:
            calls[self._key] = self
        base = self._base.replace("http", "ws", 1) if route == "stream" else self._base
        return f"{base}/twilio/{route}/{worker_name(self._worker)}/{self._key}"

    async def _redirect(self, twiml: str) -> None:
        """Give the call other TwiML. If this raises, the call is as it was, or has ended."""
        if self.life.ending is not None:
            raise TrioAgentError("the call has ended")
        # Twilio can stop the stream before it answers the request.
        self._stopped = stopped = trio.Event()
        try:
            await self._api().update(self._params["call_sid"], Twiml=twiml)
        except api.CarrierError as error:
            if error.may_have_acted and await self._wait_for(stopped, _SETTLE):
                return
            self._stopped = None
            if self._stream_sid is None:
                self.life.end("hang_up")
            raise

    async def _stream_again(self, keys: str = "") -> None:
        url = await self._address("stream")
        earlier, self._started = self._started, trio.Event()
        try:
            await self._redirect(stream_twiml(url, keys))
        except TrioAgentError:
            self._started = earlier
            raise
        if not await self._wait_for(self._started, len(keys) * _SECONDS_PER_KEY + STREAM_TIMEOUT):
            # Most likely they hung up meanwhile. If not, they must not be left in silence.
            await self._try_to_hang_up()
            self.life.end("hang_up")

    async def send_dtmf(self, keys: str) -> None:
        self._api("sending keys")
        async with self._changing:
            with trio.CancelScope(shield=True):
                await self._stream_again(keys)

    async def transfer(self, destination: str) -> None:
        twiml, rest = dial_twiml(destination), self._api("a transfer")
        async with self._changing:
            self.life.hang_up_reason = "transferred"
            try:
                await rest.update(self._params["call_sid"], Twiml=twiml)
            except TrioAgentError:
                self.life.hang_up_reason = "hang_up"
                raise
            self.life.end("transferred")

    @asynccontextmanager
    async def open_leg(self, to: str, *, ring_timeout: float) -> AsyncIterator[Transport]:
        rest = self._api("a transfer")
        ours = self._params.get("from" if self.outbound else "to")
        request = DialRequest(to, rest.account.from_number or ours, ring_timeout)
        leg = DialledTransport(self._worker, request, self._base, rest.account_sid)
        finished = trio.Event()

        async def carry() -> None:
            try:
                await leg.run()
            finally:
                finished.set()

        # Not in this task, so that hanging up needs no shelter from its cancellation.
        self._worker.nursery.start_soon(carry)
        try:
            if await leg.parameters() is None:
                raise leg.not_answered or TransferFailed("colleague_left")
            yield leg
        finally:
            leg.life.end("hang_up")
            with trio.move_on_after(3 * api.TIMEOUT, shield=True):
                await finished.wait()

    async def join(self, leg: Transport) -> None:
        if not isinstance(leg, DialledTransport):
            raise TrioAgentError("only a leg from open_leg can be joined")
        twiml, rest = conference_twiml(f"{self.id}_{leg.id}"), self._api()
        async with self._changing:
            with trio.CancelScope(shield=True):
                # The colleague goes first: if that fails, the caller has not been touched.
                await leg._redirect(twiml)
                await self._redirect(twiml)
                # One who hung up on the way would leave the other waiting there for ever.
                await leg._wait_for(leg.life.ended, _SETTLE)
                if self.life.ending or await rest.has_ended(self._params["call_sid"]):
                    self.life.end("hang_up")
                    raise TransferFailed("caller_left")
                if leg.life.ending or await rest.has_ended(leg._params["call_sid"]):
                    leg.life.end("hang_up")
                    await self._stream_again()
                    raise TransferFailed("colleague_left")
                self.life.hang_up_reason = leg.life.hang_up_reason = "transferred"


class DialledTransport(TwilioTransport):
    """A call that we place. `parameters` rings, and returns once the stream has started."""

    outbound = True

    def __init__(
        self, worker: Worker, request: DialRequest, base: str = "", account_sid: str = ""
    ) -> None:
        super().__init__(worker)
        account_sid, ours = check_twilio(worker.settings, request, account_sid)
        self._base = base or public_base(worker.settings) or worker.url or ""
        if not self._base:
            raise ConfigError(_NO_PUBLIC_URL)
        own = {"to": request.to, "from": ours, "account_sid": account_sid}
        self._params = {**request.params, **own, "call_sid": ""}
        self._ring_timeout = request.ring_timeout
        self._placed = trio.Event()
        """Set once the call's id is known, or once it is certain that there is no call."""
        self._picked_up = trio.Event()
        self._may_exist = False
        self.not_answered: NotAnswered | None = None

    def take_status(self, call_sid: str, status: str) -> None:
        self._learn_sid(call_sid)
        super().take_status(call_sid, status)
        if call_sid != self._params["call_sid"] or self._picked_up.is_set():
            if status == "completed" and self._stream_sid is None:
                self.life.end(self.life.hang_up_reason)
        elif status == "in-progress":
            self._picked_up.set()
        elif status == "completed":
            self.life.end("hang_up")
        elif status == "failed":
            self._give_up(NotAnswered("failed", "Twilio could not put the call through"))
        elif status in ENDED:
            self._give_up(NotAnswered("busy" if status == "busy" else "no_answer"))

    def _take_start(self, body: Mapping[str, Any]) -> Mapping[str, str] | None:
        if (params := super()._take_start(body)) is not None:
            self._learn_sid(params["call_sid"])
            self._picked_up.set()
        return params

    def _learn_sid(self, call_sid: str) -> None:
        if call_sid and not self._params["call_sid"]:
            self._params["call_sid"] = call_sid
            self._placed.set()

    def _give_up(self, why: NotAnswered) -> None:
        if self.life.ending is None:
            self.not_answered = why
            self.life.end(why.status)

    async def parameters(self) -> Mapping[str, str] | None:
        fields = {
            "To": self._params["to"],
            "From": self._params["from"],
            "Twiml": stream_twiml(await self._address("stream")),
            "Timeout": str(math.ceil(self._ring_timeout)),
            "StatusCallback": await self._address("status"),
            "StatusCallbackEvent": ["initiated", "ringing", "answered", "completed"],
        }
        if self.life.ending is None:
            # In the worker's task: a request that is given up could still ring someone.
            self._may_exist = True
            self._worker.nursery.start_soon(self._place, fields)
        if not await self._wait_for(self._picked_up, self._ring_timeout + _CALLBACK_GRACE):
            unheard = NotAnswered("failed", "no word came from Twilio", may_have_rung=True)
            self._give_up(NotAnswered("no_answer") if self._params["call_sid"] else unheard)
        elif not await self._wait_for(self._started, STREAM_TIMEOUT):
            detail = f"the call was answered, but Twilio opened no stream to {self._base}"
            self._give_up(NotAnswered("failed", detail, may_have_rung=True))
        return dict(self._params) if self._started.is_set() else None

    async def _place(self, fields: Mapping[str, Any]) -> None:
        try:
            self._learn_sid(await self._api().create(fields))
        except api.CarrierError as error:
            # If only the answer was lost, a callback or the stream will name the call.
            if not error.may_have_acted:
                self._placed.set()
                self._give_up(NotAnswered("failed", str(error)))

    async def _finish(self) -> None:
        # There is no markup of the user's to fall back on, so every ending hangs up.
        if self._may_exist and self.life.hang_up_reason != "transferred":
            with trio.move_on_after(api.TIMEOUT):
                await self._placed.wait()
            if self._params["call_sid"]:
                await self._try_to_hang_up()
        await super()._finish()

    async def _hang_up(self) -> None:
        if not (self._picked_up.is_set() or self._is_over):
            try:
                await self._api().update(self._params["call_sid"], Status="canceled")
            except api.CarrierError:
                pass  # They have just picked up.
            else:
                self._is_over = not self._picked_up.is_set()
        await super()._hang_up()


def check_twilio(
    settings: Settings, request: DialRequest, account_sid: str = ""
) -> tuple[str, str]:
    """Return the account's id and the number to call from, or raise `ConfigError`."""
    if (account := settings.twilio) is None:
        raise ConfigError("dialling out needs TWILIO_AUTH_TOKEN and TWILIO_ACCOUNT_SID")
    if not (account_sid := account_sid or account.account_sid).isalnum():
        raise ConfigError("dialling out needs the account's id: set TWILIO_ACCOUNT_SID")
    if not (ours := request.from_number or account.from_number):
        raise ConfigError("dialling out needs a number to call from: set TWILIO_FROM_NUMBER")
    return account_sid, DialRequest(ours).to


def public_base(settings: Settings) -> str:
    """Empty if there is none and the API is not Twilio's own, which may then reach us directly."""
    url = (settings.public_url or "").rstrip("/")
    url = f"http{url[2:]}" if url.startswith("ws") else url
    is_real = settings.twilio is not None and settings.twilio.api_url.rstrip("/") == TWILIO_API
    if is_real and not url.startswith("https:"):
        raise ConfigError(_NO_PUBLIC_URL)
    return url
