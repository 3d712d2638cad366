"""The stand-in servers send what the vendors' own SDKs describe, and are sent what they accept."""

import importlib

import pytest
from pydantic import TypeAdapter
from vendor_table import VENDORS, frames, stream

from trio_agent.actors.messages.audio import Flush, InputEnabled

NOVA, FLUX = "deepgram.listen.v1.types:ListenV1", "deepgram.listen.v2.types:ListenV2"
ASSEMBLY, INK = "assemblyai.streaming.v3.models:", "cartesia.types.stt:STT"
TYPES = {
    "nova": (NOVA, "Results UtteranceEnd Metadata", "KeepAlive Finalize CloseStream"),
    "flux": (FLUX, "Connected TurnInfo", "ForceEndTurn CloseStream"),
    "assemblyai": (
        ASSEMBLY,
        "BeginEvent TurnEvent TerminationEvent",
        "ForceEndpoint TerminateSession",
    ),
    "ink-2": (INK, "AutoFinalizeWebsocketResponse", "AutoFinalizeWebsocketRequest"),
    "ink-whisper": (INK, "ManualFinalizeWebsocketResponse", "ManualFinalizeWebsocketRequest"),
    "scribe": (
        "elevenlabs.types:",
        "PartialTranscriptPayload CommittedTranscriptPayload "
        "CommittedTranscriptWithTimestampsPayload",
        "InputAudioChunkPayload",
    ),
    "aura": ("deepgram.speak.v1.types:SpeakV1", "Flushed", "Text Flush"),
    "sonic": ("cartesia.types:", "WebsocketResponse", "GenerationRequest"),
    "elevenlabs": (
        "elevenlabs.types:",
        "AudioOutputMulti FinalOutputMulti",
        "WebsocketTtsClientMessageMulti",
    ),
}


def load(prefix, names):
    module, _, stem = prefix.partition(":")
    pytest.importorskip(module.partition(".")[0], reason="the vendor's SDK is in the dev extra")
    return {name: getattr(importlib.import_module(module), stem + name) for name in names.split()}


def fits(message, kind):
    try:
        parsed = TypeAdapter(kind).validate_python(message)
    except ValueError:
        return False
    # The SDKs keep fields that they do not know, which would hide a misspelt one.
    unknown = {
        name for name, value in (getattr(parsed, "model_extra", None) or {}).items() if value
    }
    # Deepgram documents this field, and its SDK leaves it out.
    return unknown <= {"sha256"}


@pytest.mark.parametrize("name", TYPES)
async def test_every_message_fits_a_published_type(clock, name):
    vendor, (prefix, *names) = VENDORS[name], TYPES[name]
    async with vendor.serve() as server:
        if vendor.stage == "stt":
            items = [*frames("book a table", 0.3, "for two", 3, "hello"), Flush()]
            settings = {"detect_turns": True} if name == "nova" else {}
            async with vendor.opened(server, **settings) as opened:
                await stream(opened.transcribe, [*items, InputEnabled(False), 5])
        else:
            async with vendor.opened(server, speed=1.1, language="fr") as opened:
                await stream(opened.synthesize, ["Hello there.", "Goodbye."])
    for messages, kinds in zip((server.sent, server.received), names, strict=True):
        kinds = load(prefix, kinds)
        assert [m for m in messages if not any(fits(m, kind) for kind in kinds.values())] == []
        assert [n for n, kind in kinds.items() if not any(fits(m, kind) for m in messages)] == []
        assert not any(fits({"type": "Novelty", "txet": "a"}, kind) for kind in kinds.values())
