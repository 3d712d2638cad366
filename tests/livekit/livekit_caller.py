"""A caller on LiveKit's Python SDK. It runs on asyncio, and keeps all that it is sent."""

import asyncio
import contextlib
import time

import numpy as np
from livekit import rtc

RATE = 16000
_LOUD = 500
_FIRST_ROOM = []
"""The SDK goes deaf if its last room is freed while another is connecting."""


def tone(seconds):
    return (8000 * np.sin(np.arange(round(seconds * RATE)) * 2 * np.pi * 220 / RATE)).astype("<i2")


class Caller:
    def __init__(self):
        self.states, self.captions, self.packets, self.data, self.keys = [], [], [], [], []
        self.sounds = []
        """When each loud 20 ms of the agent's audio came."""
        self.left = None
        self._tasks = set()

    async def join(self, url, token, *, listens=True):
        self.room = room = rtc.Room()
        room.on("track_subscribed", lambda track: self._start(self._listen(track)))
        room.on("participant_attributes_changed", self._on_attributes)
        room.on("transcription_received", lambda segments: self.packets.extend(segments))
        room.on("data_received", lambda packet: self.data.append((packet.topic, packet.data)))
        room.on("sip_dtmf_received", lambda key: self.keys.append((key.code, key.digit)))
        room.on("disconnected", self._on_left)
        for topic in ("lk.transcription", "notes"):
            room.register_text_stream_handler(topic, lambda *a: self._start(self._read(*a)))
        options = rtc.RoomOptions(auto_subscribe=listens, single_peer_connection=False)
        await room.connect(url, token, options)
        _FIRST_ROOM[:] = _FIRST_ROOM or [room._ffi_handle]
        self.me = room.local_participant
        await self.publish()

    async def publish(self):
        self._source = rtc.AudioSource(RATE, 1, queue_size_ms=30_000)
        self.track = rtc.LocalAudioTrack.create_audio_track("microphone", self._source)
        options = rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE)
        self.publication = await self.me.publish_track(self.track, options)

    async def unpublish(self):
        await self.me.unpublish_track(self.publication.sid)

    async def say(self, samples):
        """Returns at once, with the time at which the sound begins."""
        began = time.monotonic()
        await self._source.capture_frame(rtc.AudioFrame(samples.tobytes(), RATE, 1, len(samples)))
        return began

    async def type(self, text):
        await self.me.send_text(text, topic="lk.chat")

    async def leave(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.left is None:
            await self.room.disconnect()

    @property
    def agent(self):
        people = list(self.room.remote_participants.values())
        return next(
            (p for p in people if p.kind == rtc.ParticipantKind.PARTICIPANT_KIND_AGENT), None
        )

    @property
    def state(self):
        return self.agent and self.agent.attributes.get("lk.agent.state")

    def said(self):
        """The finished utterances, as a frontend shows them."""
        return [
            ("user" if each["sender"] == self.me.identity else "assistant", each["text"])
            for each in self.captions
            if each.get("lk.transcription_final") == "true"
        ]

    def _start(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _on_left(self, reason):
        self.left = rtc.DisconnectReason.Name(reason)

    def _on_attributes(self, changed):
        if "lk.agent.state" in changed:
            self.states.append(changed["lk.agent.state"])

    async def _listen(self, track):
        stream = rtc.AudioStream(track, sample_rate=RATE, frame_size_ms=20)
        try:
            async for event in stream:
                if np.frombuffer(event.frame.data, np.int16).max() > _LOUD:
                    self.sounds.append(time.monotonic())
        finally:
            await stream.aclose()

    async def _read(self, reader, sender):
        caption = {"sender": sender, "topic": reader.info.topic, "text": "", "pieces": 0}
        self.captions.append(caption)
        with contextlib.suppress(ConnectionError):
            async for piece in reader:
                caption["text"] += piece
                caption["pieces"] += 1
            caption |= reader.info.attributes
