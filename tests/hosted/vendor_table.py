"""Each hosted provider beside its stand-in, and ways to use one without a session."""

from contextlib import asynccontextmanager
from functools import partial

import numpy as np
import pytest
import trio
import vendor_gateway as gateway
import vendor_listeners as listeners
import vendor_speakers as speakers
from attrs import frozen
from vendor_overlap import SECRET, HTTPJudge, Judge
from vendor_servers import KEY, RATE, serving, silence, speech, spoken

from trio_agent.actors.core.channels import drain, open_service_nursery
from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.transcripts import OverlapQuestion
from trio_agent.actors.text.words import bare
from trio_agent.providers.assemblyai import AssemblyAISTT
from trio_agent.providers.cartesia import CartesiaSTT, CartesiaTTS
from trio_agent.providers.deepgram import DeepgramFluxSTT, DeepgramSTT, DeepgramTTS
from trio_agent.providers.elevenlabs import ElevenLabsSTT, ElevenLabsTTS
from trio_agent.providers.livekit import LiveKitSTT, LiveKitTTS
from trio_agent.providers.remote_overlap import RemoteOverlapDetector


@frozen
class Vendor:
    stage: str
    provider: object
    serve: object

    def make(self, server, **settings):
        return self.provider(**{"base_url": server.url, "api_key": KEY} | settings)

    @asynccontextmanager
    async def opened(self, server, **settings):
        provider = self.make(server, **settings)
        async with open_runtime() as runtime:
            await provider.prepare(runtime)
            async with provider.open(CallContext(runtime, "call", [trio.current_time()])) as mine:
                yield mine


_remote = partial(RemoteOverlapDetector, api_secret=SECRET)
_whisper = partial(CartesiaSTT, model="ink-whisper")
VENDORS = {
    "nova": Vendor("stt", DeepgramSTT, partial(serving, listeners.Nova)),
    "flux": Vendor("stt", DeepgramFluxSTT, partial(serving, listeners.Flux)),
    "assemblyai": Vendor("stt", AssemblyAISTT, partial(serving, listeners.Assembly)),
    "ink-2": Vendor("stt", CartesiaSTT, partial(serving, listeners.Ink2)),
    "ink-whisper": Vendor("stt", _whisper, partial(serving, listeners.InkWhisper)),
    "scribe": Vendor("stt", ElevenLabsSTT, partial(serving, listeners.Scribe)),
    "livekit-stt": Vendor(
        "stt", partial(LiveKitSTT, api_secret=SECRET), partial(serving, gateway.GatewaySTT)
    ),
    "livekit-tts": Vendor(
        "tts", partial(LiveKitTTS, api_secret=SECRET), partial(serving, gateway.GatewayTTS)
    ),
    "aura": Vendor("tts", DeepgramTTS, partial(serving, speakers.Aura)),
    "sonic": Vendor("tts", CartesiaTTS, partial(serving, speakers.Sonic)),
    "elevenlabs": Vendor("tts", ElevenLabsTTS, partial(serving, speakers.Eleven)),
    "overlap-ws": Vendor("overlap", _remote, partial(serving, Judge)),
    "overlap-http": Vendor("overlap", _remote, partial(serving, None, HTTPJudge, "http")),
}


def each_vendor(*wanted):
    """By name or by stage, or all of them."""
    names = [n for n, v in VENDORS.items() if not wanted or {n, v.stage} & set(wanted)]
    return pytest.mark.parametrize("vendor", [VENDORS[name] for name in names], ids=names)


def frames(*parts, start=0.0, size=0.02):
    """Text is spoken, and a number is that much silence."""
    samples = np.concatenate([spoken(p) if isinstance(p, str) else silence(p) for p in parts])
    step = round(size * RATE)
    return [
        AudioFrame(samples[at : at + step], RATE, start + at / RATE)
        for at in range(0, len(samples), step)
    ]


async def stream(method, items, language=None):
    """Run `transcribe` or `synthesize`. A number among the items is a wait, a function a cue."""
    sender, inbox = trio.open_memory_channel(10_000)
    outbox, output = trio.open_memory_channel(10_000)

    async def feed():
        with sender:
            for item in items:
                if isinstance(item, int | float):
                    await trio.sleep(item)
                elif callable(item):
                    item(output)
                else:
                    sender.send_nowait(item)

    async with open_service_nursery() as nursery:
        nursery.start_soon(feed)
        await method(inbox, outbox, language)
    return drain(output)


def question(text, start=1.0, **settings):
    return OverlapQuestion(speech(text), start, start + 0.3, False, **settings)


async def use(vendor, opened):
    """One ordinary use, whose result must be right."""
    if vendor.stage == "stt":
        heard = await stream(opened.transcribe, frames("hello", 1.5))
        assert [bare(each.text) for each in heard if each.is_final and each.text] == ["hello"]
    elif vendor.stage == "tts":
        chunks = await stream(opened.synthesize, ["Good day."])
        assert np.array_equal(audio_of(chunks), speakers.voiced("Good day.", 24000))
    else:
        assert (await opened.judge(question("wait"))).is_interruption


def audio_of(chunks):
    return np.concatenate([chunk.samples for chunk in chunks if isinstance(chunk, AudioFrame)])
