"""Typed turns against a real LLM, for testing prompts."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

import trio
from attrs import frozen

from ..actors.errors import ConfigError
from ..actors.messages import events as e
from ..actors.messages.caller import CallerInput, HangUp, TypedText
from ..actors.messages.chat import AgentHandoff, ChatItem, ChatMessage, FunctionCall
from ..actors.ports import Transport
from ..agent import Agent
from ..graph import Graph
from ..session import Plan, open_planned_session
from ..session._session import Session
from ._fakes import Fakes
from ._matching import fits
from ._result import ExpectationError
from ._scenario import Scenario
from ._timeline import history_lines, timeline


@frozen(repr=False)
class Turn:
    """All that the agent did about one typed line. Its checks can be chained."""

    items: Sequence[ChatItem]
    events: Sequence[e.Event]

    @property
    def reply(self) -> str:
        """Everything that the agent said."""
        messages = [item for item in self.items if isinstance(item, ChatMessage)]
        return " ".join(each.text for each in messages if each.role == "assistant")

    @property
    def calls(self) -> list[tuple[str, Any]]:
        """Each tool's name and its arguments, which stay text if they are not valid JSON."""
        calls = [item for item in self.items if isinstance(item, FunctionCall)]
        return [(call.name, _parsed(call.arguments)) for call in calls]

    def check_call(self, name: str, /, **arguments: Any) -> Self:
        """The tool was called with at least these arguments. In text, `*` matches anything."""
        __tracebackhide__ = True
        holds = any(called == name and fits(arguments, given) for called, given in self.calls)
        return self._require(holds, f"no call of {name} with {arguments}. Calls: {self.calls}")

    def check_no_calls(self, *names: str) -> Self:
        """None of these tools was called, or with no names, no tool at all."""
        __tracebackhide__ = True
        unwanted = [call for call in self.calls if not names or call[0] in names]
        return self._require(not unwanted, f"unwanted calls: {unwanted}")

    def check_reply(self, *contains: str, lacks: Sequence[str] = ()) -> Self:
        """There was a reply, with each of these texts and none of `lacks`. Case is ignored."""
        __tracebackhide__ = True
        self._require(bool(self.reply), "there was no reply")
        for parts, wanted in (
            (contains, True),
            ([lacks] if isinstance(lacks, str) else lacks, False),
        ):
            for part in parts:
                found = fits(f"*{part.casefold()}*", self.reply.casefold())
                problem = f"the reply {'lacks' if wanted else 'has'} {part!r}: {self.reply!r}"
                self._require(found == wanted, problem)
        return self

    def check_handoff(self, name: str) -> Self:
        """The agent of this name took over."""
        __tracebackhide__ = True
        names = [item.new_agent for item in self.items if isinstance(item, AgentHandoff)]
        return self._require(name in names, f"no handoff to {name}. Handoffs: {names}")

    def _require(self, holds: bool, problem: str) -> Self:
        __tracebackhide__ = True
        if not holds:
            raise ExpectationError(f"{problem}\n\n{timeline(Scenario(), self.events)}")
        return self

    def __repr__(self) -> str:
        return f"<Turn {history_lines(self.items)}>"


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments.strip() or "{}")
    except ValueError:
        return arguments


class _Keyboard(Transport):
    def __init__(self) -> None:
        self.events: list[e.Event] = []
        self._sender, self._receiver = trio.open_memory_channel[CallerInput](0)

    async def receive(self) -> CallerInput:
        try:
            return await self._receiver.receive()
        except trio.EndOfChannel:
            return HangUp()

    def show(self, event: e.Event) -> None:
        self.events.append(event)
        if isinstance(event, e.Closed):
            self._sender.close()

    async def type_and_wait(self, text: str) -> None:
        """Nothing is read after a line with `when_idle` until the agent is idle."""
        try:
            for line in (TypedText(text), TypedText("", when_idle=True), TypedText("")):
                await self._sender.send(line)
        except trio.ClosedResourceError:
            pass


class Chat:
    """A typed conversation. Made by `open_chat`."""

    greeting: Turn
    """What the agent did before the first line."""

    def __init__(self, session: Session, keyboard: _Keyboard) -> None:
        self.session, self._keyboard = session, keyboard
        self._seen: set[str] = set()

    async def send(self, text: str) -> Turn:
        """Type a line, and wait for the replies and tools that it leads to.

        Raises `ExpectationError` if the LLM fails for good, so that no check passes by accident.
        """
        __tracebackhide__ = True
        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"send() needs some text, not {text!r}")
        if (reason := self.session.close_reason) is not None:
            raise ExpectationError(f"the call has closed ({reason}), so {text!r} cannot be sent")
        return await self._take_turn(text)

    async def _take_turn(self, text: str) -> Turn:
        __tracebackhide__ = True
        await self._keyboard.type_and_wait(text)
        events, self._keyboard.events = self._keyboard.events, []
        turn = Turn([item for item in self.session.history if item.id not in self._seen], events)
        self._seen |= {item.id for item in turn.items}
        errors = [each for each in events if isinstance(each, e.ErrorOccurred)]
        final = [f"{each.source} failed: {each.message}" for each in errors if not each.recoverable]
        return turn._require(not final, "\n".join(final))


@asynccontextmanager
async def open_chat(
    agent: Agent,
    llm: object = "local",
    *,
    fakes: Mapping[str, object] | None = None,
    userdata: Any = None,
    options: Mapping[str, Any] | None = None,
) -> AsyncIterator[Chat]:
    """Talk to an agent by text, with no audio. Run a real LLM on the real clock.

    `llm` is a stage as in `Graph`; an agent's own LLM wins. `fakes` are as in `simulate`.
    """
    graph = Graph(vad=None, stt=None, turn_model=None, overlap=None, llm=llm, tts=None)
    graph = graph.with_options({"user_away_timeout": None, **(options or {})})
    keyboard, swaps = _Keyboard(), Fakes(fakes or {}, agent, userdata)
    plan = Plan(agent, keyboard, graph, userdata, fakes=swaps)
    with swaps.checking_names():
        async with open_planned_session(plan, None) as session:
            chat = Chat(session, keyboard)
            chat.greeting = await chat._take_turn("")
            yield chat
