"""One connection to a room: who is in it, whose microphone is heard, and when it is over."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from livekit import rtc
from livekit.rtc.room import EventTypes

from ....actors.errors import TrioAgentError
from ....actors.messages.caller import HangUp
from .._messages import Caption, Participant, Report, RoomState
from . import handles
from .audio import Speaker, listen
from .data import DataChannel
from .frontend import Frontend, microphone_of

logger = logging.getLogger("trio_agent.livekit")

_CALLER_KINDS = ("standard", "sip", "connector")
_ON_PURPOSE = (
    rtc.DisconnectReason.CLIENT_INITIATED,
    rtc.DisconnectReason.PARTICIPANT_REMOVED,
    rtc.DisconnectReason.ROOM_CLOSED,
    rtc.DisconnectReason.ROOM_DELETED,
    rtc.DisconnectReason.USER_REJECTED,
)
_CHANGES: tuple[EventTypes, ...] = (
    "connection_state_changed",
    "participant_attributes_changed",
    "participant_connected",
    "participant_metadata_changed",
    "participant_name_changed",
    "room_metadata_changed",
    "track_published",
    "track_subscribed",
    "track_unpublished",
    "track_unsubscribed",
)
_SUBSCRIPTION_TIMEOUT = 5.0
_FLUSH_TIMEOUT = 1.0
_LINGER = 0.2
"""For the last words and their transcript, which leaving would cut off on their way."""

_departures: set[asyncio.Task[None]] = set()
"""The loop holds its tasks only weakly."""


class RoomClient:
    def __init__(self, report: Callable[[Report], None], caller: str | None) -> None:
        self.loop = asyncio.get_running_loop()
        self.room = room = rtc.Room()
        self.speaker, self.frontend = Speaker(), Frontend(room)
        self.data = DataChannel(room, report, lambda sender: sender == self._caller, self._start)
        self._report, self._caller = report, caller
        self._tasks: set[asyncio.Task[None]] = set()
        self._connecting: asyncio.Task[None] | None = None
        self._subscribed: rtc.RemoteTrackPublication | None = None
        self._listening: tuple[rtc.Track | None, asyncio.Task[None]] | None = None
        self._start(self.speaker.run())

    async def join(self, url: str, token: str) -> None:
        room = self.room
        for event in _CHANGES:
            room.on(event, self._refresh)
        room.on("participant_disconnected", self._on_participant_gone)
        room.on("disconnected", self._on_disconnected)
        room.on("reconnected", self._on_reconnected)
        # Decoding everybody's audio, and receiving their video, would cost more than the call.
        # A single connection is offered with spare media sections, which take hundreds of sockets.
        options = rtc.RoomOptions(auto_subscribe=False, single_peer_connection=False)
        # The SDK ends the process if nobody takes over a room that it has connected.
        self._connecting = handles.start_connecting(room.connect(url, token, options))
        try:
            await asyncio.shield(self._connecting)
        except rtc.ConnectError as error:
            cause = error.message.replace(token, "TOKEN")
            raise TrioAgentError(f"cannot join the room at {url}: {cause}") from None
        self._start(self.frontend.send_attributes())
        self._start(self.frontend.send_captions())
        self.frontend.set_attributes({"lk.agent.state": "initializing"})
        self._refresh()

    async def publish(self) -> None:
        """Publish the agent's voice, once. That also answers a phone."""
        await self._publication()

    async def wait_until_heard(self) -> None:
        publication = await self._publication()
        with suppress(TimeoutError):  # A caller who only types may never subscribe.
            await asyncio.wait_for(publication.wait_for_subscription(), _SUBSCRIPTION_TIMEOUT)

    async def leave(self) -> None:
        """It goes on to its end even if this is cancelled."""
        _departures.add(task := asyncio.create_task(self._leave()))
        task.add_done_callback(_departures.discard)
        await asyncio.shield(task)

    async def flush(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.frontend.flush(), _FLUSH_TIMEOUT)
        await asyncio.sleep(_LINGER)

    def listen_to(self, identity: str) -> None:
        self._caller = identity
        self._refresh()

    def show(self, caption: Caption) -> None:
        caller = self.room.remote_participants.get(self._caller or "")
        if speaker := self.room.local_participant if caption.by_agent else caller:
            self.frontend.show(caption, speaker)

    async def _publication(self) -> rtc.LocalTrackPublication:
        agent = self.room.local_participant
        options = rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE)
        published = next(iter(agent.track_publications.values()), None)
        return published or await agent.publish_track(self.speaker.track, options)

    async def _leave(self) -> None:
        room = self.room
        if self._connecting is not None:
            await asyncio.gather(self._connecting, return_exceptions=True)
        for event in _CHANGES:
            room.off(event, self._refresh)
        room.off("participant_disconnected", self._on_participant_gone)
        room.off("reconnected", self._on_reconnected)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await room.disconnect()
        heard = self._listening[0] if self._listening else None
        await handles.release(room, self.speaker.track, heard, self._subscribed)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("LiveKit's SDK failed", exc_info=error)
            self._report(HangUp("error"))

    def _refresh(self, *_: object) -> None:
        room = self.room
        people = {name: _describe(each) for name, each in room.remote_participants.items()}
        if self._caller is None:
            self._caller = next((name for name, each in people.items() if _can_call(each)), None)
        caller = room.remote_participants.get(self._caller or "")
        microphone = microphone_of(caller) if caller else None
        self._subscribe(microphone if isinstance(microphone, rtc.RemoteTrackPublication) else None)
        is_reconnecting = room.connection_state == rtc.ConnectionState.CONN_RECONNECTING
        self._report(RoomState(room.name, room.metadata, people, self._caller, is_reconnecting))

    def _subscribe(self, microphone: rtc.RemoteTrackPublication | None) -> None:
        if microphone is not self._subscribed:
            if self._subscribed is not None:
                self._subscribed.set_subscribed(False)
            if microphone is not None:
                microphone.set_subscribed(True)
            self._subscribed = microphone
        track = microphone.track if microphone else None
        if self._listening is None or self._listening[0] is not track:
            if self._listening is not None:
                self._listening[1].cancel()
            self._listening = track, self._start(listen(track, self._report))

    def _on_participant_gone(self, participant: rtc.RemoteParticipant) -> None:
        self._refresh()
        if participant.identity == self._caller and participant.disconnect_reason in _ON_PURPOSE:
            self._report(HangUp())

    def _on_disconnected(self, reason: rtc.DisconnectReason.ValueType) -> None:
        self._report(HangUp("hang_up" if reason in _ON_PURPOSE else "connection_lost"))

    def _on_reconnected(self) -> None:
        # After a full reconnection the server knows nothing of us.
        self.frontend.set_attributes({})
        if self._subscribed is not None:
            self._subscribed.set_subscribed(True)
        self._refresh()


def _describe(participant: rtc.RemoteParticipant) -> Participant:
    kind = rtc.ParticipantKind.Name(participant.kind).removeprefix("PARTICIPANT_KIND_").lower()
    return Participant(
        participant.identity, participant.name, kind, participant.metadata, participant.attributes
    )


def _can_call(participant: Participant) -> bool:
    is_avatar = "lk.publish_on_behalf" in participant.attributes
    return participant.kind in _CALLER_KINDS and not is_avatar
