"""Joins the actors with the channels of `topology`. Only the wiring knows them all."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

import trio

from . import (
    hooks,
    mic,
    overlap,
    playout,
    stt,
    supervisor,
    tools,
    turn_detector,
    turn_model,
    vad,
)
from .core.channels import CallbackChannel
from .core.edges import CallChannels
from .core.runtime import CallContext
from .messages.agents import AgentSpec
from .messages.options import Options, Overrides
from .messages.transcripts import Transcript
from .messages.turns import Configure
from .policy.conversation.machine import Conversation
from .policy.settings import transport_defaults
from .ports import Transport
from .reply_wiring import ReplyWatchers, speak
from .topology import DECISIONS, EDGES

SpeechActor: TypeAlias = Callable[..., Awaitable[None]]
"""Takes the arguments of `speak` from `reports` on."""

_WAITING_TRANSCRIPTS = 256


def start_actors(
    nursery: trio.Nursery,
    spec: AgentSpec,
    options: Overrides,
    transport: Transport,
    call: CallContext,
    channels: CallChannels,
    speech: SpeechActor | None = None,
) -> None:
    """Start one call's actors. They run until the nursery is cancelled.

    A replay gives `speech`, which stands in for each speech's LLM and TTS.
    """
    speech = speech or partial(speak, channels, ReplyWatchers(channels))
    outbox, inbox = channels.outbox, channels.inbox
    _start_listening(nursery, spec, transport, call, channels)
    workers = supervisor.Workers(
        speech=partial(speech, outbox("progress"), outbox("playback"), transport.sample_rate),
        tool=partial(tools.tool, outbox("results")),
        job=partial(hooks.hook, outbox("requests")),
    )
    outputs = supervisor.Outputs(
        outbox("notices"),
        outbox("floor"),
        outbox("playback"),
        outbox("providers", "mic"),
        [outbox("providers", actor) for actor in EDGES["providers"].consumers],
    )
    conversation = Conversation(spec, options, transport_defaults(transport))
    journal = channels.watchers.of(DECISIONS)
    nursery.start_soon(
        supervisor.supervisor, inbox("supervisor"), outputs, workers, conversation, call, journal
    )
    nursery.start_soon(
        playout.playout,
        inbox("playout"),
        outbox("playback"),
        transport,
        outbox("positions"),
        channels.watchers,
        call,
    )


def _start_listening(
    nursery: trio.Nursery,
    spec: AgentSpec,
    transport: Transport,
    call: CallContext,
    channels: CallChannels,
) -> None:
    start, outbox, inbox = nursery.start_soon, channels.outbox, channels.inbox
    vad_feed, vad_audio = channels.lossy("user_audio", "vad")
    stt_feed, stt_audio = channels.lossy("user_audio", "stt")
    turn_feed, turn_audio = channels.lossy("user_audio", "turn_model")
    overlap_feed, overlap_audio = channels.lossy("user_audio", "overlap")
    reports = outbox("progress")

    from_mic = mic.Outputs(
        vad_feed, stt_feed, turn_feed, overlap_feed, outbox("keys"), outbox("caller")
    )
    start(mic.mic, inbox("mic"), transport, from_mic, spec.stages, call, channels)
    start(vad.vad, inbox("vad"), vad_audio, outbox("voice"), stt_feed, reports, call)
    start(stt.stt, inbox("stt"), stt_audio, _transcripts(nursery, channels), reports)
    start(turn_model.turn_model, inbox("turn_model"), turn_audio, outbox("turn_answers"))
    start(overlap.overlap, inbox("overlap"), overlap_audio, outbox("overlap_answers"), call)
    from_turns = turn_detector.Outputs(
        outbox("turns"), outbox("turn_questions"), outbox("overlap_questions"), vad_feed, stt_feed
    )
    config, id_prefix = Configure(Options(), spec.stages), f"item_{secrets.token_hex(4)}"
    journal = channels.watchers.of(DECISIONS)
    start(
        turn_detector.turn_detector,
        inbox("turn_detector"),
        from_turns,
        config,
        id_prefix,
        call,
        journal,
    )


def _transcripts(nursery: trio.Nursery, channels: CallChannels) -> trio.abc.SendChannel[Any]:
    to_turns = channels.outbox("transcripts")

    async def forward(transcript: Transcript) -> None:
        await to_turns.send(stt.with_matching_words(transcript))

    if not channels.in_line.get("transcripts"):
        return CallbackChannel(forward)
    sender, source = trio.open_memory_channel[Transcript](_WAITING_TRANSCRIPTS)
    nursery.start_soon(channels.run_call_actors, "transcripts", Transcript, source, forward)
    return sender
