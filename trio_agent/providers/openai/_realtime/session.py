"""One connection to a Realtime server, and what that server knows."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

import trio
from trio.abc import SendChannel

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.chat import LLMChunk
from trio_agent.actors.messages.transcripts import Word

from ...hosted.account import Account
from ...hosted.catalog import DEFAULTS
from ...hosted.connection import Connection, Message, SocketProtocol
from ...hosted.realtime.session import READ_ALOUD, ServerSession, ServerSessions, open_sessions
from ...hosted.realtime.turns import ServerTurns
from .._service import RATE, OpenAIAccount, read_usage, reported_error, voice_of
from .history import ServerHistory
from .response import RealtimeResponse
from .user_audio import UserAudio

_log = logging.getLogger(__name__)

_WAIT_FOR_CANCEL = 3.0
_ENDS_THE_SESSION = ("invalid_api_key", "insufficient_quota", "session_expired")
_VOICES = "alloy, ash, ballad, cedar, coral, echo, marin, sage, shimmer, verse"


def check_voice(model: str, settings: Mapping[str, Any]) -> None:
    if (voice := settings.get("voice")) in ("fable", "nova", "onyx"):
        raise ConfigError(f"{model} has no voice {voice!r}. Choose from: {_VOICES}.")


def pcm_format() -> Message:
    return {"type": "audio/pcm", "rate": RATE}


def output_audio(settings: Mapping[str, Any]) -> Message:
    output = {
        "format": pcm_format(),
        "voice": voice_of(settings.get("voice", DEFAULTS["openai"]["voice"])),
    }
    return output | ({"speed": settings["speed"]} if "speed" in settings else {})


class OpenAISession(ServerSession):
    def __init__(
        self, account: Account, settings: Message, connection: Connection, turns: ServerTurns
    ) -> None:
        super().__init__(connection, account, turns)
        self.history = ServerHistory()
        self.input = UserAudio(connection, self.history, turns, settings)
        self._unconfirmed_updates = 0
        self._session: Message = {}
        self._responses: list[RealtimeResponse] = []
        self.update({"output_modalities": ["audio"], **settings})

    def send_audio(self, frame: AudioFrame) -> None:
        self.input.send(frame)

    def end_turn(self) -> None:
        self.input.pad()

    async def catch_up(self) -> None:
        """The answer to an empty update shows that the server has heard all that came before."""
        self.update({}, always=True)
        await self.until(lambda: self._unconfirmed_updates <= 0 or self.failure)

    def send_all(self, events: Iterable[Message]) -> None:
        for event in events:
            self.connection.send(event)

    def update(self, session: Message, *, always: bool = False) -> None:
        changes = {key: value for key, value in session.items() if self._session.get(key) != value}
        if changes or always:
            self._session |= changes
            self._unconfirmed_updates += 1
            body = {"type": "realtime", **changes}
            self.connection.send({"type": "session.update", "event_id": "update:", "session": body})

    async def wait_until_idle(self) -> None:
        """The conversation takes one response at a time, and a cancelled one ends a little late."""
        while active := [each for each in self._responses if each.history is not None]:
            await self._wait_for_end(active[0])

    async def _wait_for_end(self, response: RealtimeResponse) -> None:
        await self.until(lambda: response.done or response.cancelled)
        with trio.move_on_at(response.cancelled_at + _WAIT_FOR_CANCEL):
            await self.until(lambda: response.done)
            return
        error = self.account.error("a cancelled response never ended")
        self.connection.fail(error)
        raise error

    async def respond(
        self, settings: Message, forward: Callable[[LLMChunk], Awaitable[None]]
    ) -> None:
        """Create a response at once. Leaving early cancels it, and drops whatever still comes."""
        in_band = settings.get("conversation") != "none"
        response = RealtimeResponse(self.account, self.history if in_band else None)
        self._responses.append(response)
        body = settings | {"metadata": {"tag": response.tag}}
        self.connection.send(
            {"type": "response.create", "event_id": f"respond:{response.tag}", "response": body}
        )
        try:
            await self.relay(response, forward)
        finally:
            self._cancel(response)

    async def read_aloud(
        self, text: str, manner: str, chunks: SendChannel[AudioFrame | Word]
    ) -> None:
        async def forward(chunk: LLMChunk) -> None:
            if isinstance(chunk, AudioFrame):
                await chunks.send(chunk)

        content = [{"type": "input_text", "text": text}]
        settings = {
            "conversation": "none",
            "instructions": f"{READ_ALOUD} {manner}".strip(),
            "input": [{"type": "message", "role": "user", "content": content}],
            "tools": [],
            "tool_choice": "none",
        }
        await self.respond(settings, forward)

    def _cancel(self, response: RealtimeResponse) -> None:
        if not (response.done or response.cancelled):
            response.cancelled_at = trio.current_time()
            self._send_cancel(response)
            self.notify()

    def truncate(self, reply_id: str, heard: float) -> None:
        for response in self._responses:
            if response.reply_id == reply_id:
                self._cancel(response)
        self.send_all(self.history.truncate(reply_id, heard if math.isfinite(heard) else 1e6))

    def _send_cancel(self, response: RealtimeResponse) -> None:
        # Without its id, the wrong response might be cancelled. Then this is done once it is known.
        if response.id is not None:
            cancel = {"type": "response.cancel", "event_id": "cancel:", "response_id": response.id}
            self.connection.send(cancel)

    def handle(self, event: Message) -> None:
        kind = str(event.get("type"))
        if kind == "error":
            self._handle_error(event["error"])
        elif kind == "session.updated":
            self._unconfirmed_updates -= 1
        elif kind == "response.created":
            self._created(event["response"])
        elif kind.startswith("response."):
            if kind == "response.done" and (usage := event["response"].get("usage")):
                self.usage += read_usage(usage)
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
        error, code = reported_error(self.account, said), said.get("code")
        if action == "update" or code in _ENDS_THE_SESSION:
            raise error
        self.history.refused(action, about)
        if action in ("cancel", "delete", "truncate") or code == "response_cancel_not_active":
            _log.debug("%s", error)
            return
        if not self._responses:
            _log.warning("%s", error)
        for response in self._responses:
            if action != "respond" or response.tag == about:
                response.failure = error
                response.done = action == "respond" or (response.id is None and not action)


def open_realtime(
    account: OpenAIAccount, model: str, settings: Message, liveness: float
) -> AbstractAsyncContextManager[ServerSessions[OpenAISession]]:
    """Every connection is set up with the same `settings`."""
    url = account.socket_url(account.api_path("realtime"), {"model": model})
    start = partial(OpenAISession, account, settings)
    return open_sessions(account, url, SocketProtocol(), liveness, start)
