"""The requests that phone calls need of LiveKit's server. None is ever sent twice."""

import logging
from collections.abc import Mapping
from typing import Any

import trio

from ...actors.core.runtime import Runtime
from ...actors.errors import ConfigError, TrioAgentError, describe
from ...phones import DialRequest, NotAnswered
from ._account import LiveKitAccount, sign

logger = logging.getLogger("trio_agent.livekit")

_TIMEOUT, _HANG_UP_TIMEOUT, _TRANSFER_TIMEOUT = 10.0, 5.0, 60.0
_BUSY, _NO_ANSWER = ("486", "600", "603"), ("408", "480", "487")
"""SIP statuses. A phone that declines a call is as good as busy."""
_WATCH_EVERY, _WATCH_FOR = 2.0, 12 * 3600.0


class RequestFailed(TrioAgentError):
    def __init__(self, message: str, code: str, sip_status: str = "") -> None:
        super().__init__(message)
        self.code = code
        """Twirp's, or "unsent" if the server was not reached, or "lost" if its answer was."""
        self.sip_status = sip_status


def check_trunk(account: LiveKitAccount) -> None:
    if not account.sip_trunk_id:
        raise ConfigError("to dial through LiveKit, set LIVEKIT_SIP_TRUNK_ID to an outbound trunk")


class ServerAPI:
    def __init__(self, account: LiveKitAccount, runtime: Runtime) -> None:
        self.account, self.runtime = account, runtime

    async def dial(self, room: str, identity: str, request: DialRequest) -> None:
        """Return once they have answered, or raise `NotAnswered`."""
        body = {
            "sip_trunk_id": self.account.sip_trunk_id,
            "sip_call_to": request.to,
            "sip_number": request.from_number or "",
            "room_name": room,
            "participant_identity": identity,
            "ringing_timeout": f"{request.ring_timeout:.3f}s",
            "wait_until_answered": True,
        }
        try:
            await self._post(
                "SIP/CreateSIPParticipant", room, body, request.ring_timeout + _TIMEOUT
            )
        except RequestFailed as error:
            if error.sip_status in _BUSY:
                raise NotAnswered("busy") from None
            timed_out = not error.sip_status and error.code in ("deadline_exceeded", "canceled")
            if error.sip_status in _NO_ANSWER or timed_out:
                raise NotAnswered("no_answer") from None
            unsure = not error.sip_status and error.code in ("lost", "internal", "unavailable")
            raise NotAnswered("failed", str(error), may_have_rung=unsure) from None

    async def transfer(self, room: str, identity: str, destination: str) -> None:
        is_uri = destination.startswith(("sip:", "sips:", "tel:"))
        body = {
            "room_name": room,
            "participant_identity": identity,
            "transfer_to": destination if is_uri else f"tel:{destination}",
            "play_dialtone": True,
        }
        await self._post("SIP/TransferSIPParticipant", room, body, _TRANSFER_TIMEOUT)

    async def move(self, room: str, identity: str, destination: str) -> None:
        body = {"room": room, "identity": identity, "destination_room": destination}
        # Cancelled half way, nobody would know which room to hang up on.
        with trio.CancelScope(shield=True):
            await self._post("RoomService/MoveParticipant", room, body, destinationRoom=destination)

    async def hang_up(self, room: str, identity: str | None = None) -> None:
        """Remove one participant, or close the whole room. It works while cancelled."""
        method = "RemoveParticipant" if identity else "DeleteRoom"
        body = {"room": room} | ({"identity": identity} if identity else {})
        try:
            with trio.CancelScope(shield=True):
                await self._post(f"RoomService/{method}", room, body, _HANG_UP_TIMEOUT)
        except RequestFailed as error:
            if error.code != "not_found":
                logger.error("a phone call may still be up: %s", error)

    async def hang_up_together(self, room: str, identities: set[str]) -> None:
        """Once one of these has left, remove the others: LiveKit would leave them in silence."""
        with trio.move_on_after(_WATCH_FOR):
            while True:
                await trio.sleep(_WATCH_EVERY)
                try:
                    answer = await self._post("RoomService/ListParticipants", room, {"room": room})
                except RequestFailed as error:
                    if error.code == "not_found":
                        return
                    continue
                present = identities & {p.get("identity") for p in answer.get("participants", ())}
                if present != identities:
                    for identity in present:
                        await self.hang_up(room, identity)
                    return

    async def _post(
        self,
        method: str,
        room: str,
        body: Mapping[str, Any],
        timeout: float = _TIMEOUT,
        **grants: str,
    ) -> dict[str, Any]:
        import httpx

        from ..._net.http import new_http_client

        video = {"room": room, "roomAdmin": True, "roomCreate": True, **grants}
        token = sign(self.account, video=video, sip={"call": True})
        url = f"http{self.account.url.removeprefix('ws')}/twirp/livekit.{method}"
        failed = f"LiveKit's {method.partition('/')[2]} failed"
        try:
            with trio.fail_after(timeout):
                async with await new_http_client(self.runtime, url, timeout=None) as client:
                    headers = {"authorization": f"Bearer {token}"}
                    response = await client.post(url, json=body, headers=headers)
        except (httpx.HTTPError, trio.TooSlowError) as error:
            code = "unsent" if isinstance(error, httpx.ConnectError) else "lost"
            raise RequestFailed(f"{failed}: {describe(error)}", code) from None
        try:
            answer = dict(response.json())
        except (ValueError, TypeError):
            code = "lost" if response.status_code >= 500 else "unsent"
            raise RequestFailed(f"{failed}: HTTP {response.status_code}", code) from None
        if not response.is_success:
            sip_status = (answer.get("meta") or {}).get("sip_status_code", "")
            raise RequestFailed(
                f"{failed}: {answer.get('msg')}", answer.get("code", ""), sip_status
            )
        return answer
