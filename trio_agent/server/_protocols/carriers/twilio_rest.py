"""Changing a live call through Twilio's REST API."""

from collections.abc import Mapping
from html import escape

import httpx
import trio
from attrs import frozen

from ...._net.tls import shared_tls
from ....actors.core.runtime import Runtime
from ....actors.errors import TrioAgentError
from .accounts import TwilioAccount

_TIMEOUT = 10.0


def dial_twiml(destination: str) -> str:
    """TwiML that connects the caller to a phone number or a SIP address."""
    if not destination.strip() or not destination.isprintable():
        raise TrioAgentError(f"cannot transfer to {destination!r}: give a number or a sip: address")
    target = escape(destination.strip())
    if target.lower().startswith(("sip:", "sips:")):
        target = f"<Sip>{target}</Sip>"
    return f"<Response><Dial>{target}</Dial></Response>"


@frozen
class RemoteCall:
    account_sid: str
    call_sid: str

    async def update(
        self, account: TwilioAccount, runtime: Runtime, change: Mapping[str, str]
    ) -> None:
        if not (self.account_sid.isalnum() and self.call_sid.isalnum()):
            raise TrioAgentError("the stream's 'start' message named no valid account and call")
        path = f"/2010-04-01/Accounts/{self.account_sid}/Calls/{self.call_sid}.json"
        tls = await shared_tls(runtime)
        login = (self.account_sid, account.auth_token)
        try:
            with trio.fail_after(_TIMEOUT):
                async with httpx.AsyncClient(verify=tls, auth=login, timeout=None) as client:
                    answer = await client.post(account.api_url.rstrip("/") + path, data=change)
        except (httpx.HTTPError, trio.TooSlowError) as error:
            raise TrioAgentError(f"cannot reach Twilio's API: {type(error).__name__}") from None
        if not answer.is_success:
            said = answer.text.replace(account.auth_token, "***")[:300]
            raise TrioAgentError(f"Twilio's API answered HTTP {answer.status_code}: {said}")
