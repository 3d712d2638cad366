"""The stand-in itself: its numbers, its REST API and its callbacks."""

import base64
import itertools
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeAlias
from urllib.parse import parse_qs, urlencode
from xml.etree.ElementTree import Element, SubElement, fromstring

import h11
import httpx
import trio

from ...actors.core.channels import open_service_nursery
from ...actors.errors import ConfigError, suggest
from ...server import Limits, PlivoAccount, Settings, TelnyxAccount, TwilioAccount
from ._phone import Phone
from ._streams import ACCOUNT, SECRET, sign
from ._twiml import Leg

Script: TypeAlias = Callable[[Phone], Awaitable[object]]
_Form: TypeAlias = Mapping[str, list[str]]
_Answer: TypeAlias = tuple[int, Mapping[str, Any]]

_OUR_NUMBER = "+15555550199"
_KINDS = ("twilio", "telnyx", "plivo")
_TWILIO = re.compile(rf"/2010-04-01/Accounts/{ACCOUNT}/Calls(?:/(\w+))?\.json")
_HANG_UP = re.compile(rf"/v2/calls/(\w+)/actions/hangup|/v1/Account/{ACCOUNT}/Call/(\w+)/")
_LOGINS = (f"Bearer {SECRET}", f"Basic {base64.b64encode(f'{ACCOUNT}:{SECRET}'.encode()).decode()}")


class Carrier:
    """Make one with `open_carrier`."""

    def __init__(self, nursery: trio.Nursery, url: str) -> None:
        self.url = url
        self.numbers: dict[str, Script | Literal["busy", "no_answer"]] = {}
        """What happens when each number is dialled. A call to any other fails."""
        self.phones: list[Phone] = []
        """Every call so far, in either direction."""
        self.ring_time = 0.2
        self.loses_answers = False
        """The API acts on each request, and then drops the connection."""
        self.callbacks: Literal["in_order", "reversed_twice", "lost"] = "in_order"
        """With `reversed_twice`, all of a call's callbacks are held until it has ended."""
        self._nursery = nursery
        self._legs: dict[str, Leg] = {}
        self._rooms: dict[str, list[Leg]] = {}

    @property
    def live(self) -> list[Phone]:
        """The calls that are ringing or connected."""
        return [phone for phone in self.phones if not phone._ended.is_set()]

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point another process at this stand-in."""
        secrets = ("TWILIO_AUTH_TOKEN", "TELNYX_API_KEY", "TELNYX_STREAM_TOKEN", "PLIVO_AUTH_TOKEN")
        urls = {f"{kind.upper()}_API_URL": self.url for kind in _KINDS}
        account = {"TWILIO_ACCOUNT_SID": ACCOUNT, "TWILIO_FROM_NUMBER": _OUR_NUMBER}
        return dict.fromkeys(secrets, SECRET) | urls | account

    def settings(self, **more: Any) -> Settings:
        """Settings that point a server at this stand-in, and shed no load on a busy machine."""
        twilio = TwilioAccount(
            auth_token=SECRET, api_url=self.url, account_sid=ACCOUNT, from_number=_OUR_NUMBER
        )
        ours: dict[str, Any] = {
            "twilio": twilio,
            "telnyx": TelnyxAccount(api_key=SECRET, stream_token=SECRET, api_url=self.url),
            "plivo": PlivoAccount(auth_token=SECRET, api_url=self.url),
            "limits": Limits(max_load=None),
        }
        return Settings(**ours | more)

    def call(self, url: str, *, kind: str = "twilio", number: str = "+15555550100") -> Phone:
        """Ring the server at `url` from `number`, through Twilio, Telnyx or Plivo."""
        if kind not in _KINDS:
            raise ConfigError(f"the stand-in knows no carrier {kind!r}. {suggest(kind, _KINDS)}")
        params, connect = {"from": number, "to": _OUR_NUMBER}, Element("Connect")
        query = f"?{urlencode(params)}" if kind == "plivo" else ""
        address = f"{url.replace('http', 'ws', 1).rstrip('/')}/{kind}{query}"
        stream = SubElement(connect, "Stream", url=address)
        for name, value in params.items():
            SubElement(stream, "Parameter", name=name, value=value)
        leg = self._add(Leg(kind, Phone(number, _OUR_NUMBER, "in-progress"), [connect]))
        self._nursery.start_soon(leg.run, self._rooms)
        return leg.phone

    def _add(self, leg: Leg) -> Leg:
        self.phones.append(leg.phone)
        self._legs[leg.phone.sid] = leg
        return leg

    async def _serve(self, stream: trio.SocketStream) -> None:
        parser, body, head = h11.Connection(h11.SERVER), b"", None
        with suppress(h11.RemoteProtocolError, trio.BrokenResourceError):
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.ConnectionClosed):
                    return
                if event is h11.NEED_DATA:
                    parser.receive_data(await stream.receive_some())
                head = event if isinstance(event, h11.Request) else head
                body += event.data if isinstance(event, h11.Data) else b""
            assert head is not None
            status, answer = self._respond(head, parse_qs(body.decode()))
            if not self.loses_answers:
                data = json.dumps(answer).encode() if answer else b""
                length = [("content-length", str(len(data))), ("connection", "close")]
                await stream.send_all(
                    parser.send(h11.Response(status_code=status, headers=length)) + data
                )

    def _respond(self, head: h11.Request, form: _Form) -> _Answer:
        path = head.target.decode()
        if dict(head.headers).get(b"authorization", b"").decode() not in _LOGINS:
            return 401, {"code": 20003, "message": "Authenticate"}
        found = _TWILIO.fullmatch(path) or _HANG_UP.fullmatch(path)
        if found is not None and found.lastindex is None:
            return self._create(form)
        if found is None or (leg := self._legs.get(found[found.lastindex or 0])) is None:
            return 404, {"code": 20404, "message": "not found"}
        if found.re is _TWILIO:
            return self._update(leg, form)
        was_live, is_plivo = leg.phone in self.live, head.method == b"DELETE"
        leg.phone.hang_up()
        if is_plivo:
            return (204 if was_live else 404), {}
        return (200, {"data": {}}) if was_live else (422, {"errors": [{"code": "90018"}]})

    def _update(self, leg: Leg, form: _Form) -> _Answer:
        phone, [status] = leg.phone, form.get("Status", [""])
        if "Twiml" in form:
            if phone.status != "in-progress":
                return 400, {"code": 21220, "message": "Call is not in-progress. Cannot redirect."}
            leg.redirect(fromstring(form["Twiml"][0]))
        elif status == "completed" or (status == "canceled" and phone.status == "ringing"):
            phone._end("canceled" if phone.status == "ringing" else "completed")
        return 200, {"sid": phone.sid, "status": phone.status}

    def _create(self, form: _Form) -> _Answer:
        if missing := {"To", "From", "Twiml"} - set(form):
            return 400, {"code": 21201, "message": f"{min(missing)} is required"}
        phone = Phone(form["To"][0], form["From"][0], "ringing")
        leg = self._add(Leg("twilio", phone, fromstring(form["Twiml"][0])))
        self._nursery.start_soon(self._ring, leg, form)
        return 201, {"sid": phone.sid, "status": "queued"}

    async def _ring(self, leg: Leg, form: _Form) -> None:
        phone, script = leg.phone, self.numbers.get(leg.phone.number, "failed")
        sender, statuses = trio.open_memory_channel[tuple[str, str]](4)
        self._nursery.start_soon(self._call_back, phone, form, statuses)
        with sender:
            sender.send_nowait(("initiated", "initiated"))
            sender.send_nowait(("ringing", "ringing"))
            timeout = float(form.get("Timeout", ["60"])[0])
            with trio.move_on_after(timeout if script == "no_answer" else self.ring_time):
                await phone.wait_ended()
            if isinstance(script, str):
                phone._end(script.replace("_", "-"))
            elif phone.status == "ringing":
                phone.status = "in-progress"
                sender.send_nowait(("answered", phone.status))
                self._nursery.start_soon(script, phone)
                await leg.run(self._rooms)
            sender.send_nowait(("completed", phone.status))

    async def _call_back(
        self, phone: Phone, form: _Form, statuses: trio.MemoryReceiveChannel[tuple[str, str]]
    ) -> None:
        wanted, numbers = form.get("StatusCallbackEvent", ["completed"]), itertools.count()
        held = []
        async for event, status in statuses:
            fields = {"CallSid": phone.sid, "AccountSid": ACCOUNT, "CallStatus": status}
            fields |= {"To": phone.number, "From": phone.our_number, "Direction": "outbound-api"}
            fields["SequenceNumber"] = str(next(numbers))
            if "StatusCallback" not in form or event not in wanted or self.callbacks == "lost":
                continue
            if self.callbacks == "in_order":
                await _post(form["StatusCallback"][0], fields)
            else:
                held.append(fields)
        for fields in reversed(held * 2):
            await _post(form["StatusCallback"][0], fields)


async def _post(url: str, fields: Mapping[str, str]) -> None:
    signature = sign(url + "".join(name + fields[name] for name in sorted(fields)))
    with suppress(httpx.HTTPError):
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            await client.post(url, data=fields, headers={"X-Twilio-Signature": signature})


@asynccontextmanager
async def open_carrier() -> AsyncIterator[Carrier]:
    """Run the stand-in on a free loopback port, in real time, for as long as the block lasts.

    An exception in a phone's script comes out of the block.
    """
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener, open_service_nursery() as nursery:
        carrier = Carrier(nursery, f"http://127.0.0.1:{listener.socket.getsockname()[1]}")
        await nursery.start(trio.serve_listeners, carrier._serve, [listener])
        yield carrier
