"""One connection to a Realtime server, and what that server knows."""

import logging
import math
from collections.abc import Callable, Iterable

import trio

from trio_agent.actors.errors import ProviderError

from ..hosted.account import Account
from ..hosted.connection import Connection, Message, reading
from ._realtime_conversation import Conversation
from ._realtime_input import Input
from ._realtime_response import Response
from ._realtime_turns import Turns
from ._service import reported_error

_log = logging.getLogger(__name__)

_WAIT_FOR_CANCEL = 3.0
_ENDS_THE_SESSION = ("invalid_api_key", "insufficient_quota", "session_expired")


class Link:
    """Its own task handles the server's events, so that no slow or cancelled user holds it up."""

    def __init__(
        self, connection: Connection, account: Account, session: Message, turns: Turns
    ) -> None:
        self.connection = connection
        self.conversation = Conversation()
        self.input = Input(connection, self.conversation, turns, session)
        self.failure: ProviderError | None = None
        self.unconfirmed_updates = 0
        self._account = account
        self._session: Message = {}
        self._responses: list[Response] = []
        self._changed = trio.Event()
        self.update({"output_modalities": ["audio"], **session})

    async def run(self) -> None:
        try:
            while True:
                event = await self.connection.receive()
                with reading(self._account):
                    self._handle(event)
                self.notify()
        except ProviderError as error:
            self.failure = error
            self.connection.fail(error)
            self.notify()

    def notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for a state, which then holds until the next checkpoint. Raises `ProviderError`."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while not holds():
            if self.failure is not None:
                raise self.failure
            await self._changed.wait()

    def send_all(self, events: Iterable[Message]) -> None:
        for event in events:
            self.connection.send(event)

    def update(self, session: Message, *, always: bool = False) -> None:
        changes = {key: value for key, value in session.items() if self._session.get(key) != value}
        if changes or always:
            self._session |= changes
            self.unconfirmed_updates += 1
            body = {"type": "realtime", **changes}
            self.connection.send({"type": "session.update", "event_id": "update:", "session": body})

    async def wait_for_the_floor(self) -> None:
        """The conversation takes one response at a time, and a cancelled one ends a little late."""
        while active := [each for each in self._responses if each.conversation is not None]:
            await self._wait_out(active[0])

    async def _wait_out(self, response: Response) -> None:
        await self.until(lambda: response.done or response.cancelled)
        with trio.move_on_at(response.cancelled_at + _WAIT_FOR_CANCEL):
            await self.until(lambda: response.done)
            return
        error = self._account.error("a cancelled response never ended")
        self.connection.fail(error)
        raise error

    def respond(self, settings: Message) -> Response:
        in_band = settings.get("conversation") != "none"
        response = Response(self._account, self.conversation if in_band else None)
        self._responses.append(response)
        body = settings | {"metadata": {"tag": response.tag}}
        self.connection.send(
            {"type": "response.create", "event_id": f"respond:{response.tag}", "response": body}
        )
        return response

    def cancel(self, response: Response) -> None:
        if not (response.done or response.cancelled):
            response.cancelled_at = trio.current_time()
            self._send_cancel(response)
            self.notify()

    def truncate(self, reply_id: str, heard: float) -> None:
        for response in self._responses:
            if response.reply_id == reply_id:
                self.cancel(response)
        self.send_all(self.conversation.truncate(reply_id, heard if math.isfinite(heard) else 1e6))

    def _send_cancel(self, response: Response) -> None:
        # Without its id, the wrong response might be cancelled. Then this is done once it is known.
        if response.id is not None:
            cancel = {"type": "response.cancel", "event_id": "cancel:", "response_id": response.id}
            self.connection.send(cancel)

    def _handle(self, event: Message) -> None:
        kind = str(event.get("type"))
        if kind == "error":
            self._handle_error(event["error"])
        elif kind == "session.updated":
            self.unconfirmed_updates -= 1
        elif kind == "response.created":
            self._created(event["response"])
        elif kind.startswith("response."):
            response_id = event["response"]["id"] if kind == "response.done" else None
            for response in self._responses:
                if response.id and response.id == (response_id or event.get("response_id")):
                    response.handle(event)
        else:
            self.input.handle(event)
        self._responses = [response for response in self._responses if not response.done]

    def _created(self, created: Message) -> None:
        tag = (created.get("metadata") or {}).get("tag")
        for response in self._responses:
            if response.id is None and tag in (response.tag, None):
                response.id = created["id"]
                if response.cancelled:
                    self._send_cancel(response)
                return

    def _handle_error(self, said: Message) -> None:
        action, _, about = str(said.get("event_id") or "").partition(":")
        error, code = reported_error(self._account, said), said.get("code")
        if action == "update" or code in _ENDS_THE_SESSION:
            raise error
        self.conversation.refused(action, about)
        if action in ("cancel", "delete", "truncate") or code == "response_cancel_not_active":
            _log.debug("%s", error)
            return
        if not self._responses:
            _log.warning("%s", error)
        for response in self._responses:
            if action != "respond" or response.tag == about:
                response.failure = error
                response.done = action == "respond" or (response.id is None and not action)
