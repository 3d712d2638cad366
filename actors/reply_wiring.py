"""Joins one speech's LLM, TTS and users' actors, on channels that last as long as the speech."""

import logging
from functools import partial
from typing import Any

import trio
from attrs import define, evolve, frozen

from . import llm, tts
from .audio.resample import Resampler
from .core.channels import open_service_nursery, receive_eagerly
from .core.edges import CallChannels, open_speech_channel
from .core.in_line import Forward, run_in_line
from .core.mailbox import Outbox
from .core.watchers import Watcher
from .errors import describe
from .messages.audio import AudioFrame
from .messages.chat import LLMRequest
from .messages.commands import SupervisorInput
from .messages.speech import (
    CutSpeech,
    SegmentEnd,
    SetGate,
    StageFailed,
    StageWorked,
    StartSpeech,
    StartSynthesis,
    TrackItem,
    Wake,
)
from .topology import SPEECH_PARTS

logger = logging.getLogger("trio_agent")


@frozen
class _ShowingSender:
    """A channel's sending end that shows what has passed through it."""

    _channel: trio.MemorySendChannel[Any]
    _show: Watcher

    async def send(self, item: object) -> None:
        await self._channel.send(item)
        self._show(item)

    def send_nowait(self, item: object) -> None:
        self._channel.send_nowait(item)
        self._show(item)


class ReplyWatchers:
    """Shows replies to their watchers. A preemptive one is held back until it gets the floor.

    Otherwise a guardrail would act on a reply that is never spoken, and miss one that is.
    """

    def __init__(self, channels: CallChannels) -> None:
        watchers = channels.watchers
        self._trace = watchers.of(SPEECH_PARTS)
        self._users = {"reply_text": watchers.of("reply_text")}
        self._users["reply_audio"] = watchers.of("reply_audio")
        self._held: dict[str, list[tuple[Watcher, object]]] = {}
        self._on_floor = ""
        if any(self._users.values()):
            watchers.add("playback", self._follow_playback)

    def _follow_playback(self, command: object) -> None:
        if isinstance(command, SetGate):
            self._on_floor = command.speech_id
            for watcher, part in self._held.pop(command.speech_id, ()):
                watcher(part)
        elif isinstance(command, CutSpeech):
            self._held.pop(command.speech_id, None)

    def showing(self, edge: str, job: StartSpeech, channel: trio.MemorySendChannel[Any]) -> Any:
        kind, user = str if edge == "reply_text" else AudioFrame, self._users[edge]

        def show(part: object) -> None:
            if self._trace and (kind is AudioFrame or isinstance(part, str)):
                self._trace((job.speech_id, part))
            if user and isinstance(part, kind):
                if job.preemptive and job.speech_id != self._on_floor:
                    self._held.setdefault(job.speech_id, []).append((user, part))
                else:
                    user(part)

        return _ShowingSender(channel, show) if user or self._trace else channel

    def end(self, speech_id: str) -> None:
        if self._trace:
            self._trace((speech_id, None))


async def speak(
    channels: CallChannels,
    watchers: ReplyWatchers,
    reports: Outbox[SupervisorInput],
    to_playout: Outbox[Wake],
    rate: int,
    job: StartSpeech,
    go: trio.MemoryReceiveChannel[StartSynthesis],
    items: trio.MemorySendChannel[TrackItem],
) -> None:
    speech = _Speech(channels, job, reports)
    track = tts.Track(watchers.showing("reply_audio", job, items), to_playout, rate)
    sentences, to_speak = open_speech_channel("reply_text")

    async def write() -> None:
        with sentences:
            await speech.write(watchers.showing("reply_text", job, sentences))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        await receive_eagerly(go)
        await speech.synthesize(to_speak, track)
        speech.report_actors()
        items.close()
        watchers.end(job.speech_id)
        track.wake_playout()
        nursery.cancel_scope.cancel()


@define
class _Speech:
    _channels: CallChannels
    _job: StartSpeech
    _reports: Outbox[SupervisorInput]
    _has_failed: bool = False

    def report_actors(self) -> None:
        """Only faults in a row close the call. An apology that gets through proves nothing."""
        in_line = self._channels.in_line
        has_actors = in_line.get("reply_text") or in_line.get("reply_audio")
        if has_actors and isinstance(self._job.source, LLMRequest) and not self._has_failed:
            self._reports.post(StageWorked("actor", None))

    async def write(self, out: Any) -> None:
        if not self._channels.in_line.get("reply_text"):
            return await self._stage("llm", llm.llm, out)
        await self._through("reply_text", str, partial(self._stage, "llm", llm.llm), out.send)

    async def synthesize(self, text: trio.MemoryReceiveChannel[Any], track: tts.Track) -> None:
        if not self._channels.in_line.get("reply_audio"):
            return await self._stage("tts", tts.tts, text, track)
        resampler = Resampler(track.rate)

        async def produce(out: Any) -> None:
            await self._stage("tts", tts.tts, text, evolve(track, items=out))

        async def forward(item: TrackItem) -> None:
            nonlocal resampler
            if isinstance(item, AudioFrame):
                return await track.send_audio(resampler.push(item))
            if isinstance(item, SegmentEnd):
                await track.send_audio(resampler.flush())
                resampler = Resampler(track.rate)
            await track.send(item)

        await self._through("reply_audio", AudioFrame, produce, forward)

    async def _through(self, edge: str, kind: type, produce: Forward, forward: Forward) -> None:
        """The actors stand outside the stage, so they start once however often it is retried."""
        sender, source = open_speech_channel(edge)

        async def run_stage() -> None:
            with sender:
                await produce(sender)

        async with open_service_nursery() as nursery:
            nursery.start_soon(run_stage)
            actors, idle = self._channels.in_line[edge], self._job.timeouts.stream_idle
            if failure := await run_in_line(actors, edge, kind, source, forward, idle):
                self._fail("actor", failure)

    async def _stage(self, stage: str, actor: Any, *args: object) -> None:
        try:
            await actor(self._job, *args, self._reports)
        except Exception as error:
            await trio.lowlevel.checkpoint_if_cancelled()
            logger.error("the %s stage failed", stage, exc_info=error)
            self._fail(stage, error)

    def _fail(self, stage: str, error: Exception) -> None:
        self._has_failed = True
        self._reports.post(StageFailed(stage, describe(error), True, None, self._job.speech_id))
