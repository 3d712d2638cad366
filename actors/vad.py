"""The VAD actor: tells the turn detector and the STT when there is speech."""

import trio

from .core.channels import CallbackChannel, LossySender
from .core.mailbox import Inbox, Outbox
from .core.runtime import CallContext
from .core.streams import Stream, follow_stages
from .messages.agents import Stages
from .messages.audio import SpeechEnded, SpeechPaused, SpeechStarted, VADEvent
from .messages.commands import SupervisorInput
from .ports import VAD, STTInput, VADInput

_REST_AFTER_FINAL_FAULT = 2.0


async def vad(
    inbox: Inbox,
    audio: trio.MemoryReceiveChannel[VADInput],
    turn_detector: Outbox[VADEvent],
    stt: LossySender[STTInput],
    reports: Outbox[SupervisorInput],
    call: CallContext,
) -> None:
    start: float | None = None
    paused_at: float | None = None

    def announce(event: VADEvent) -> None:
        nonlocal start, paused_at
        paused_at = event.end if isinstance(event, SpeechPaused) else None
        if isinstance(event, SpeechStarted | SpeechEnded):
            start = event.start if isinstance(event, SpeechStarted) else None
        turn_detector.post(event)
        stt.put(event)

    async def run(stages: Stages) -> None:
        stream = Stream("vad", stages.vad, reports)

        async def forward(event: VADEvent) -> None:
            stream.produced()
            announce(event)

        async def detect(provider: VAD) -> None:
            try:
                await provider.detect(audio, CallbackChannel(forward))
            finally:
                # Its successor knows nothing of an open sound, and would never end it.
                if start is not None:
                    announce(SpeechEnded(start, paused_at or call.now()))

        while stages.vad:
            await stream.keep_up(detect)
            await trio.sleep(_REST_AFTER_FINAL_FAULT)

    await follow_stages(inbox, lambda stages: stages.vad, run)
