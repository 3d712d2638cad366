"""What asks an LLM beside the conversation: `session.ask`, summaries and prefills."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import trio

from ..actors.errors import ConfigError, describe
from ..actors.messages import events as e
from ..actors.messages.agents import AgentSpec
from ..actors.messages.chat import ChatItem, ChatMessage, LLMRequest
from ..actors.messages.metrics import LLMMetrics
from ..actors.messages.options import Options
from ..actors.policy.conversation.requests import for_model, is_system, recent_start
from ..actors.policy.tokens import count_request, fit
from ..actors.policy.usage import add_usage
from ..actors.ports import LLM, RealtimeModel
from ..providers.registry import build_stage
from ._ask import SideRequest
from ._resources import Need, open_provider
from ._runner import AgentRunner
from ._summaries import SUMMARY_ID, items_to_fold, summary_prompt, with_summary

if TYPE_CHECKING:
    from ._agents import CallAgents

logger = logging.getLogger("trio_agent")


async def prefill(spec: AgentSpec, options: Options) -> None:
    items = for_model(spec.instructions, spec.context, options.max_history_items)
    request = LLMRequest(items, tuple(tool.schema for tool in spec.tools))
    for llm in spec.stages.llm[:1]:
        try:
            with trio.move_on_after(options.timeouts.llm_first_token):
                await llm.prefill(fit(request, options.context.max_tokens))
        except Exception as error:
            logger.warning("%s could not prefill: %s", llm.label, describe(error))


class SideRequests:
    def __init__(self, agents: "CallAgents") -> None:
        self._agents, self._session = agents, agents.session
        self._summarizing = False
        self._no_early_reply = trio.Event()
        self._no_early_reply.set()

    def _recent(self, runner: AgentRunner) -> list[ChatItem]:
        history = self._session._state.items
        start = recent_start(len(history), self._session.options.max_history_items)
        return runner.model_context().with_history(history[start:])

    async def ask(
        self, prompt: str, llm: object, schema: object, context: Iterable[ChatItem] | None
    ) -> Any:
        agents, options, runner = self._agents, self._session.options, self._agents.current
        if llm is not None:
            chain = build_stage("llm", llm)
        else:
            own = runner.resources.chain("llm", agents.graph)
            chain = own or runner.root.resources.chain("llm", agents.graph)
        if not chain or any(isinstance(each, RealtimeModel) for each in chain):
            raise ConfigError("a side request needs a text LLM, and this call has none. Give llm=.")
        known = self._recent(runner) if context is None else list(context)
        async with AsyncExitStack() as stack:
            llms = [agents.limits.bounded(await self._open(stack, each)) for each in chain]
            request = SideRequest(llms, options.timeouts, self._measured)
            return await request.ask(
                for_model("", known, options.max_history_items), prompt, schema
            )

    async def _open(self, stack: AsyncExitStack, provider: Any) -> LLM:
        """One that the call does not have open, also after its end, is opened for this request."""
        resources, needs = self._agents.parts.resources, [Need(provider)]
        if resources.are_open(needs) and self._session.close_reason is None:
            await stack.enter_async_context(resources.opened(needs))
            llm: LLM = resources[provider]
        else:
            llm = await stack.enter_async_context(open_provider(provider, resources.call))
        return llm

    def _measured(self, metrics: LLMMetrics) -> None:
        state = self._session._state
        if self._session.close_reason is None:
            self._agents.parts.supervisor.post(e.MetricsCollected(metrics))
        else:
            state.usage = add_usage(state.usage, metrics)

    def see(self, event: e.Event) -> None:
        match event:
            case e.LLMRequested(preemptive=True) if self._no_early_reply.is_set():
                self._no_early_reply = trio.Event()
            case e.ConversationItemAdded(ChatMessage(role)):
                self._no_early_reply.set()
                # After a reply, when the LLM is free.
                if role == "assistant" and self._session.options.context.summarize:
                    self._consider_summary()

    def _consider_summary(self) -> None:
        if self._summarizing:
            return
        runner = self._agents.current
        while runner.parent is not None and runner.own_context is None:
            runner = runner.parent
        items, tokens = self._recent(runner), self._agents.limits.lowest
        if tokens is not None:
            fixed = [item for item in items if is_system(item) and item.id != SUMMARY_ID]
            tools = tuple(tool.schema for tool in runner.spec.tools)
            request = LLMRequest(tuple(fixed), tools, runner.spec.instructions)
            tokens = max(1, tokens - count_request(request))
        if old := items_to_fold(items, tokens, self._session.options.max_history_items):
            self._summarizing = True
            history, basis = self._session.history, self._basis(runner)
            self._session.start_soon(self._summarize, runner, items, old, tokens, history, basis)

    def _basis(self, runner: AgentRunner) -> tuple[object, ...]:
        return self._agents.context, runner.own_context, runner.earlier

    async def _summarize(
        self,
        runner: AgentRunner,
        items: Sequence[ChatItem],
        old: Sequence[ChatItem],
        tokens: int | None,
        history: Sequence[ChatItem],
        basis: tuple[object, ...],
    ) -> None:
        try:
            text = await self.ask(summary_prompt(old, tokens), None, None, ())
            # A change of context would discard the early reply, and so delay the real one.
            await self._no_early_reply.wait()
            if runner in self._agents.live and self._basis(runner) == basis:
                runner.replace_context(with_summary(items, old, text, tokens), history)
        except Exception as error:
            self._session._report("summary", describe(error))
        finally:
            self._summarizing = False
