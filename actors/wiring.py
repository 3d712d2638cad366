"""Joins the actors with channels. This is the only module that knows them all."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

import trio
from attrs import frozen

from . import (
    hooks,
    llm,
    mic,
    overlap,
    playout,
    stt,
    supervisor,
    tools,
    tts,
    turn_detector,
    turn_model,
    vad,
)
from .core.channels import LossySender, open_lossy_channel, receive_eagerly
from .core.mailbox import Inbox, Journal, Outbox, open_mailbox
from .core.runtime import CallContext
from .errors import describe
from .messages.agents import AgentSpec
from .messages.audio import TapeEntry
from .messages.commands import Notice, SupervisorInput
from .messages.options import Options, Overrides
from .messages.speech import ReplyPart, StageFailed, StartSpeech, StartSynthesis, TrackItem, Wake
from .messages.turns import Configure
from .policy.conversation.machine import Conversation
from .policy.settings import transport_defaults
from .ports import Transport

logger = logging.getLogger("trio_agent")

# The order of one instant's messages: what has already happened comes before what is asked for.
_SPEECH, _PLAYOUT, _LISTENING, _APPLICATION, _TOOLS = range(5)
_SUPERVISOR, _VAD, _STT, _MODELS, _KEYPAD = range(5)

_VAD_FRAMES = 256
_STT_FRAMES = 2048
_SENTENCES = 1024

SpeechActor: TypeAlias = Callable[..., Awaitable[None]]
"""Takes the arguments of `_speech` that follow `produced`."""


@frozen
class Taps:
    """Optional listeners, for recordings and traces. None may wait."""

    tape: LossySender[TapeEntry] | None = None
    journal: Journal | None = None
    produced: Callable[[str, object], None] | None = None
    """Gets a speech's id with each of its sentences and track items, and with None at its end."""


@frozen
class _Watched:
    """A channel's sending end that shows what has passed through it."""

    _channel: trio.MemorySendChannel[Any]
    _show: Callable[[object], None]
    _kind: type

    async def send(self, item: object) -> None:
        await self._channel.send(item)
        if isinstance(item, self._kind):
            self._show(item)

    def send_nowait(self, item: object) -> None:
        self._channel.send_nowait(item)
        if isinstance(item, self._kind):
            self._show(item)


def start_actors(
    nursery: trio.Nursery,
    spec: AgentSpec,
    options: Overrides,
    transport: Transport,
    call: CallContext,
    mailbox: tuple[Outbox[SupervisorInput], Inbox],
    application: Outbox[Notice],
    taps: Taps,
    speech: SpeechActor | None = None,
) -> None:
    """Start one call's actors. They run until the nursery is cancelled.

    A replay gives `speech`, which stands in for each speech's LLM and TTS.
    """
    speech = speech or partial(_speech, taps.produced)
    to_supervisor, supervisor_inbox = mailbox
    to_turns, turns_inbox = open_mailbox()
    to_playout, playout_inbox = open_mailbox()
    to_mic, followers = _start_listening(
        nursery, spec, transport, call, to_supervisor, (to_turns, turns_inbox), taps
    )
    workers = supervisor.Workers(
        speech=partial(speech, to_supervisor.ranked(_SPEECH), to_playout, transport.sample_rate),
        tool=partial(tools.tool, to_supervisor.ranked(_TOOLS)),
        job=partial(hooks.hook, to_supervisor.ranked(_APPLICATION)),
    )
    outputs = supervisor.Outputs(
        application, to_turns.ranked(_SUPERVISOR), to_playout, to_mic, followers
    )
    conversation = Conversation(spec, options, transport_defaults(transport))
    nursery.start_soon(
        supervisor.supervisor, supervisor_inbox, outputs, workers, conversation, call, taps.journal
    )
    reports = to_supervisor.ranked(_PLAYOUT)
    nursery.start_soon(
        playout.playout, playout_inbox, to_playout, transport, reports, taps.tape, call
    )


def open_supervisor_mailbox() -> tuple[Outbox[SupervisorInput], Inbox]:
    outbox, inbox = open_mailbox()
    return outbox.ranked(_APPLICATION), inbox


def _start_listening(
    nursery: trio.Nursery,
    spec: AgentSpec,
    transport: Transport,
    call: CallContext,
    to_supervisor: Outbox[SupervisorInput],
    turns: tuple[Outbox[Any], Inbox],
    taps: Taps,
) -> tuple[Outbox[Any], list[Outbox[Any]]]:
    to_turns, turns_inbox = turns
    mailboxes = [open_mailbox() for _ in range(5)]
    to_mic, _, _, to_turn_model, to_overlap = (outbox for outbox, _ in mailboxes)
    for_mic, for_vad, for_stt, for_turn_model, for_overlap = (inbox for _, inbox in mailboxes)
    vad_feed, vad_audio = open_lossy_channel(_VAD_FRAMES)
    stt_feed, stt_audio = open_lossy_channel(_STT_FRAMES)
    turn_feed, turn_audio = open_lossy_channel(
        round(turn_model.WINDOW_SECONDS / mic.WINDOW_CHUNK) + 1
    )
    overlap_feed, overlap_audio = open_lossy_channel(
        round(overlap.WINDOW_SECONDS / mic.WINDOW_CHUNK) + 1
    )
    reports, answers = to_supervisor.ranked(_SPEECH), to_turns.ranked(_MODELS)

    from_mic = mic.Outputs(
        vad_feed,
        stt_feed,
        turn_feed,
        overlap_feed,
        taps.tape,
        to_turns.ranked(_KEYPAD),
        to_supervisor,
    )
    nursery.start_soon(mic.mic, for_mic, transport, from_mic, spec.stages, call)
    nursery.start_soon(vad.vad, for_vad, vad_audio, to_turns.ranked(_VAD), stt_feed, reports, call)
    nursery.start_soon(stt.stt, for_stt, stt_audio, to_turns.ranked(_STT), reports)
    nursery.start_soon(turn_model.turn_model, for_turn_model, turn_audio, answers)
    nursery.start_soon(overlap.overlap, for_overlap, overlap_audio, answers, call)
    from_turns = turn_detector.Outputs(
        to_supervisor.ranked(_LISTENING), to_turn_model, to_overlap, vad_feed, stt_feed
    )
    config, id_prefix = Configure(Options(), spec.stages), f"item_{secrets.token_hex(4)}"
    nursery.start_soon(
        turn_detector.turn_detector, turns_inbox, from_turns, config, id_prefix, call, taps.journal
    )
    return to_mic, [outbox for outbox, _ in mailboxes]


async def _speech(
    produced: Callable[[str, object], None] | None,
    reports: Outbox[SupervisorInput],
    to_playout: Outbox[Wake],
    rate: int,
    job: StartSpeech,
    go: trio.MemoryReceiveChannel[StartSynthesis],
    items: trio.MemorySendChannel[TrackItem],
) -> None:
    """One speech's LLM and TTS, on fresh channels."""

    def watched(channel: trio.MemorySendChannel[Any], kind: type = object) -> Any:
        return _Watched(channel, partial(produced, job.speech_id), kind) if produced else channel

    track = tts.Track(watched(items), to_playout, rate)
    sentences, to_speak = trio.open_memory_channel[ReplyPart](_SENTENCES)

    async def guarded(stage: str, actor: Any, *args: object) -> None:
        try:
            await actor(job, *args, reports)
        except Exception as error:
            await trio.lowlevel.checkpoint_if_cancelled()
            logger.error("the %s stage failed", stage, exc_info=error)
            reports.post(StageFailed(stage, describe(error), True, None, job.speech_id))

    async def write() -> None:
        with sentences:
            await guarded("llm", llm.llm, watched(sentences, str))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        await receive_eagerly(go)
        await guarded("tts", tts.tts, to_speak, track)
        items.close()
        if produced:
            produced(job.speech_id, None)
        track.ring()
        nursery.cancel_scope.cancel()
