"""Asks a provider that hung for something small, in the background."""

import logging

import trio

from ..errors import describe
from ..messages.audio import AudioFrame
from ..messages.chat import ChatMessage, LLMRequest
from ..messages.speech import Probe, ProbeFailed, StageWorked
from ..ports import LLM
from .channels import CallbackChannel
from .mailbox import Outbox

_TEXT = "Say OK."
logger = logging.getLogger("trio_agent")


async def probe(reports: Outbox[StageWorked | ProbeFailed], job: Probe) -> None:
    """The first word or sound within the stage's usual deadline is proof enough."""
    provider, answered, scope = job.provider, False, trio.CancelScope()

    async def take(chunk: object) -> None:
        nonlocal answered
        if isinstance(chunk, AudioFrame) or (isinstance(chunk, str) and chunk.strip()):
            answered = True
            scope.cancel()

    try:
        with scope:
            if isinstance(provider, LLM):
                scope.relative_deadline = job.timeouts.llm_first_token
                request = LLMRequest((ChatMessage("user", _TEXT),), language=job.language)
                await provider.generate(request, CallbackChannel(take))
            else:
                scope.relative_deadline = job.timeouts.tts_first_audio
                sender, text = trio.open_memory_channel[str](1)
                with sender:
                    sender.send_nowait(_TEXT)
                await provider.synthesize(text, CallbackChannel(take), job.language)
    except Exception as error:
        await trio.lowlevel.checkpoint_if_cancelled()
        logger.info("%s still fails: %s", provider.label, describe(error))
    reports.post(StageWorked(job.stage, provider) if answered else ProbeFailed(provider))
