"""Shows frontends the agent's state and both sides' words, as LiveKit's own agents do."""

import asyncio
import logging
from contextlib import suppress

from livekit import rtc

from .._messages import Caption

logger = logging.getLogger("trio_agent.livekit")

_TOPIC = "lk.transcription"
_FINAL = "lk.transcription_final"
_READS_STREAMS = 3
"""Clients before this protocol get their `TranscriptionReceived` event from an older packet."""


def microphone_of(participant: rtc.Participant) -> rtc.TrackPublication | None:
    """The newest, since a republished track may come before the old one goes."""
    sources = (rtc.TrackSource.SOURCE_UNKNOWN, rtc.TrackSource.SOURCE_MICROPHONE)
    tracks = [
        each
        for each in participant.track_publications.values()
        if each.kind == rtc.TrackKind.KIND_AUDIO and each.source in sources
    ]
    return max(reversed(tracks), key=lambda each: sources.index(each.source), default=None)


class Frontend:
    def __init__(self, room: rtc.Room) -> None:
        self._room = room
        self._attributes: dict[str, str] = {}
        self._attributes_changed = asyncio.Event()
        self._captions = asyncio.Queue[tuple[Caption, rtc.Participant]](1024)
        self._stream: tuple[str, rtc.TextStreamWriter] | None = None
        self._written = 0

    def set_attributes(self, attributes: dict[str, str]) -> None:
        self._attributes |= attributes
        self._attributes_changed.set()

    def show(self, caption: Caption, speaker: rtc.Participant) -> None:
        with suppress(asyncio.QueueFull):
            self._captions.put_nowait((caption, speaker))

    async def flush(self) -> None:
        await self._captions.join()

    async def send_attributes(self) -> None:
        """Each change waits for the server, so one that is out of date by then is skipped."""
        while await self._attributes_changed.wait():
            self._attributes_changed.clear()
            await self._room.local_participant.set_attributes(self._attributes)

    async def send_captions(self) -> None:
        while True:
            caption, speaker = await self._captions.get()
            try:
                await self._send(caption, speaker)
            except Exception as error:
                # The connection is down. The next revision opens a new stream, with all the text.
                logger.debug("a transcript was not sent: %s", error)
                self._stream = None
            self._captions.task_done()

    async def _send(self, caption: Caption, speaker: rtc.Participant) -> None:
        track_id = microphone.sid if (microphone := microphone_of(speaker)) else ""
        if not caption.by_agent:
            writer = await self._open(caption, speaker, track_id, final=caption.final)
            await writer.write(caption.text)
            await writer.aclose()
        else:
            if self._stream is None or self._stream[0] != caption.segment_id:
                writer = await self._open(caption, speaker, track_id, final=False)
                self._stream, self._written = (caption.segment_id, writer), 0
            if news := caption.text[self._written :]:
                await self._stream[1].write(news)
                self._written = len(caption.text)
            if caption.final:
                await self._stream[1].aclose(attributes={_FINAL: "true"})
                self._stream = None
        if track_id and any(map(_needs_packets, self._room.remote_participants.values())):
            segment = rtc.TranscriptionSegment(
                caption.segment_id, caption.text, 0, 0, "", caption.final
            )
            packet = rtc.Transcription(speaker.identity, track_id, [segment])
            await self._room.local_participant.publish_transcription(packet)

    async def _open(
        self, caption: Caption, speaker: rtc.Participant, track_id: str, *, final: bool
    ) -> rtc.TextStreamWriter:
        attributes = {"lk.segment_id": caption.segment_id, _FINAL: str(final).lower()}
        if track_id:
            attributes["lk.transcribed_track_id"] = track_id
        return await self._room.local_participant.stream_text(
            topic=_TOPIC, attributes=attributes, sender_identity=speaker.identity
        )


def _needs_packets(participant: rtc.RemoteParticipant) -> bool:
    is_person = participant.kind == rtc.ParticipantKind.PARTICIPANT_KIND_STANDARD
    # The SDK has no public name for it.
    return is_person and participant._info.client_protocol < _READS_STREAMS
