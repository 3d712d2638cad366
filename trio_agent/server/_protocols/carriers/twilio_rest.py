"""Twilio's REST API for calls, and the TwiML that we give it."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from attrs import frozen

from ....actors.core.runtime import Runtime
from ....actors.errors import TrioAgentError
from .accounts import TwilioAccount
from .api import CarrierError, call_api

ENDED = ("completed", "busy", "no-answer", "failed", "canceled")


def dial_twiml(destination: str) -> str:
    """TwiML that connects the caller to a phone number or a SIP address."""
    if not destination.strip() or not destination.isprintable():
        raise TrioAgentError(f"cannot transfer to {destination!r}: give a number or a sip: address")
    target = escape(destination.strip())
    if target.lower().startswith(("sip:", "sips:")):
        target = f"<Sip>{target}</Sip>"
    return f"<Response><Dial>{target}</Dial></Response>"


def stream_twiml(url: str, keys: str = "") -> str:
    """TwiML that presses any keys, and then streams the call to `url`."""
    play = f'<Play digits="{escape(keys)}" />' if keys else ""
    return f'<Response>{play}<Connect><Stream url="{escape(url)}" /></Connect></Response>'


def conference_twiml(room: str) -> str:
    """TwiML for each of two parties. When either leaves, the other's call ends too."""
    settings = 'beep="false" endConferenceOnExit="true" startConferenceOnEnter="true"'
    return f"<Response><Dial><Conference {settings}>{escape(room)}</Conference></Dial></Response>"


@frozen
class TwilioAPI:
    account: TwilioAccount
    account_sid: str
    runtime: Runtime

    async def create(self, fields: Mapping[str, str | Sequence[str]]) -> str:
        """Start a call, and return its id if the answer had one."""
        return str((await self._send("POST", None, data=fields)).get("sid") or "")

    async def update(self, call_sid: str, **change: str) -> None:
        await self._send("POST", call_sid, data=change)

    async def has_ended(self, call_sid: str) -> bool:
        """False too if Twilio does not say."""
        try:
            return (await self._send("GET", call_sid)).get("status") in ENDED
        except CarrierError:
            return False

    async def _send(self, method: str, call_sid: str | None, **request: Any) -> dict[str, Any]:
        if not (self.account_sid.isalnum() and (call_sid is None or call_sid.isalnum())):
            message = "the stream's 'start' message named no valid account and call"
            raise CarrierError(message, may_have_acted=False)
        calls = "Calls" if call_sid is None else f"Calls/{call_sid}"
        base, token = self.account.api_url.rstrip("/"), self.account.auth_token
        url = f"{base}/2010-04-01/Accounts/{self.account_sid}/{calls}.json"
        login = (self.account_sid, token)
        return await call_api(self.runtime, "Twilio", token, method, url, auth=login, **request)
