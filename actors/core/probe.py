"""Asks a provider that hung for something small, in the background."""

import logging

import trio

from ..errors import describe
from ..messages.audio import AudioFrame
from ..messages.chat import ChatMessage, LLMRequest, estimate_usage
from ..messages.events import MetricsCollected
from ..messages.metrics import LLMMetrics, TTSMetrics
from ..messages.speech import Probe, ProbeFailed, StageWorked
from ..ports import LLM
from .channels import CallbackChannel
from .mailbox import Outbox

_TEXT = "Say OK."
logger = logging.getLogger("trio_agent")


async def probe(reports: Outbox[StageWorked | ProbeFailed | MetricsCollected], job: Probe) -> None:
    """The first word or sound within the stage's usual deadline is proof enough."""
    # An agent's node is for the caller's conversation, so the probe goes round it.
    provider = getattr(job.provider, "behind_node", None) or job.provider
    answered, scope, began = False, trio.CancelScope(), trio.current_time()
    request = LLMRequest((ChatMessage("user", _TEXT),), language=job.language)

    async def take(chunk: object) -> None:
        nonlocal answered
        if isinstance(chunk, AudioFrame) or (isinstance(chunk, str) and chunk.strip()):
            answered = True
            scope.cancel()

    try:
        with scope:
            if isinstance(provider, LLM):
                scope.relative_deadline = job.timeouts.llm_first_token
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
    waited = trio.current_time() - began
    metrics: LLMMetrics | TTSMetrics
    if isinstance(provider, LLM):
        tokens = estimate_usage(request, "").prompt_tokens
        metrics = LLMMetrics(
            "probe", provider.label, waited, waited, 0, 0, True, estimated_prompt_tokens=tokens
        )
    else:
        metrics = TTSMetrics("probe", provider.label, waited, 0.0, len(_TEXT), True)
    reports.post(MetricsCollected(metrics))
    reports.post(StageWorked(job.stage, job.provider) if answered else ProbeFailed(job.provider))
