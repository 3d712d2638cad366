"""One call, as the application sees it."""

import inspect
import itertools
import json
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, Protocol, TypeVar, overload

from ..actors.errors import ConfigError, QueueFullError, describe
from ..actors.messages import commands as c
from ..actors.messages.audio import Flush, InputEnabled
from ..actors.messages.caller import CommitTurn, TypedText
from ..actors.messages.chat import ChatItem
from ..actors.messages.events import AgentState, Custom, ErrorOccurred, Event, EventsLost, UserState
from ..actors.messages.metrics import UsageTotals
from ..actors.messages.options import Options
from ..actors.messages.turns import ClearTurn
from ..actors.ports import Provider, Transport
from ..agent._agent import Agent
from ..agent._recordings import SayAudio, as_recording
from ..chat_context import ChatContext
from ..handles import SpeechHandle, Update
from ._event_hub import EventReader, event_class
from ._parts import CallParts
from ._state import SessionState

Handler = TypeVar("Handler", bound=Callable[[Any], object])

MAX_QUEUED_SPEECHES = 64
_MAX_BACKLOG = 1024
logger = logging.getLogger("trio_agent")


class Agents(Protocol):
    """What a session needs of `CallAgents`. Agents and tools import `Session`, so it imports
    nothing that runs them."""

    @property
    def current_agent(self) -> Agent: ...
    def handoff_to(self, agent: Agent) -> c.HandOff: ...
    def provider(self, stage: str) -> Provider | None: ...
    def update_options(self, values: Mapping[str, Any]) -> Update: ...
    def update_providers(self, stages: Mapping[str, object]) -> Update: ...
    async def ask(
        self, prompt: str, llm: object, schema: object, context: Iterable[ChatItem] | None
    ) -> Any: ...
    def check_tool_choice(self, choice: object) -> None: ...
    def speech_defaults(self) -> dict[str, Any]: ...
    def clear_origin(self) -> None: ...


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


class Session:
    """Made by `open_session`. Its plain methods return at once, so hooks and tools can call them.

    From another thread, call them through `trio.from_thread.run_sync`.
    """

    def __init__(self, parts: CallParts, agents: Agents, userdata: Any) -> None:
        self.userdata = userdata
        self.answered_by: str | None = None
        """Who picked up an outgoing call, once that is known."""
        self._parts = parts
        self._state: SessionState = parts.state
        self._agents = agents
        self._numbers = itertools.count(1)

    @property
    def id(self) -> str:
        return self._parts.call.call_id

    @property
    def transport(self) -> Transport:
        return self._state.transport

    @property
    def history(self) -> tuple[ChatItem, ...]:
        """What was said and done so far, in the order it began."""
        return tuple(self._state.items)

    @property
    def current_agent(self) -> Agent:
        return self._agents.current_agent

    @property
    def options(self) -> Options:
        """The options in force."""
        return self._state.options

    @property
    def agent_state(self) -> AgentState:
        return self._state.agent_state

    @property
    def user_state(self) -> UserState:
        return self._state.user_state

    @property
    def usage(self) -> UsageTotals:
        """What the call has used so far."""
        return self._state.usage

    @property
    def vad(self) -> Provider | None:
        """Like `stt`, `llm` and `tts`: the current agent's provider, or the first of its chain."""
        return self._agents.provider("vad")

    @property
    def stt(self) -> Provider | None:
        return self._agents.provider("stt")

    @property
    def llm(self) -> Provider | None:
        return self._agents.provider("llm")

    @property
    def tts(self) -> Provider | None:
        return self._agents.provider("tts")

    @property
    def close_reason(self) -> str | None:
        """None until the call has closed."""
        return self._state.hub.closed.reason if self._state.hub.closed else None

    def say(
        self,
        text: str | AsyncIterable[str | Flush],
        *,
        audio: SayAudio | None = None,
        allow_interruptions: bool = True,
        add_to_chat_ctx: bool = True,
        private: bool | None = None,
    ) -> SpeechHandle:
        """Queue this text. Raises `QueueFullError` if too many speeches are waiting.

        `audio` is played in place of the TTS's.
        A private task's words are kept out of history and events, unless `private` is False.
        """
        if not isinstance(text, str | AsyncIterable):
            raise ConfigError(f"say() takes text or an async iterable, not {type(text).__name__}")
        fields = self._agents.speech_defaults()
        if private and not fields["private"]:
            raise ConfigError("say(private=True) works only inside a private task")
        fields["recording"] = None if audio is None else as_recording(audio)
        fields |= {"allow_interruptions": allow_interruptions, "add_to_history": add_to_chat_ctx}
        return self._speak(
            fields | {"script": text, "private": fields["private"] and private is not False}
        )

    def generate_reply(
        self,
        user_input: str | None = None,
        instructions: str | None = None,
        *,
        allow_interruptions: bool = True,
        tool_choice: str = "auto",
    ) -> SpeechHandle:
        """Queue a reply from the LLM. `instructions` and `tool_choice` hold for this reply alone.

        `tool_choice` is `auto`, `none`, `required`, or the name of the tool that it must call.
        """
        self._agents.check_tool_choice(tool_choice)
        fields = {
            "user_input": user_input,
            "instructions": instructions,
            "allow_interruptions": allow_interruptions,
            "tool_choice": None if tool_choice == "auto" else tool_choice,
            "private": False,
        }
        return self._speak(self._agents.speech_defaults() | fields)

    def _speak(self, fields: Mapping[str, Any]) -> SpeechHandle:
        handles = self._state.handles
        if len(handles) >= MAX_QUEUED_SPEECHES:
            raise QueueFullError(f"{MAX_QUEUED_SPEECHES} speeches are waiting already")
        speech_id = f"speech_{next(self._numbers)}"
        handle = SpeechHandle(speech_id, lambda force: self._post(c.Interrupt(force, speech_id)))
        if self.close_reason is not None:
            handle._end("dropped", "closed")
            return handle
        self._post(c.Speak(handle.id, **fields))
        handles[handle.id] = handle
        return handle

    def interrupt(self, *, force: bool = False) -> None:
        """Cut the current speech and the queued ones, up to the first protected one."""
        self._post(c.Interrupt(force))

    def send_text(self, text: str) -> None:
        """A typed user turn. It interrupts as a spoken one does."""
        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"send_text() needs some text, not {text!r}")
        self._post(TypedText(text))

    def emit(self, name: str, data: Any = None) -> None:
        """Publish a `custom` event. `data` is copied, and must be something that JSON can hold."""
        if not isinstance(name, str) or not name:
            raise ConfigError(f"emit() needs a name, not {name!r}")
        try:
            copied = json.loads(json.dumps(data, allow_nan=False, default=_from_numpy))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"emit({name!r}): the data is not JSON: {error}") from None
        self._post(Custom(name, copied))

    def commit_user_turn(self, timeout: float = 2.0) -> None:
        """End the user's turn, waiting up to `timeout` for a transcript that is on its way."""
        self._post(CommitTurn(timeout))

    def clear_user_turn(self) -> None:
        """Discard what the user has said since their last turn."""
        self._post(ClearTurn())

    def set_input_enabled(self, enabled: bool) -> None:
        """While input is off, no audio reaches the VAD, the STT or the recording."""
        self._post(InputEnabled(enabled))

    def update_agent(self, agent: Agent) -> None:
        """Hand the call to another agent. In a tool, that waits for the step's other calls."""
        self._post(self._agents.handoff_to(agent))

    def update_options(self, options: Mapping[str, Any] | None = None, /, **more: Any) -> Update:
        """Change the session's options. Keys may be nested or dotted."""
        return self._agents.update_options({**(options or {}), **more})

    def update_providers(self, **stages: object) -> Update:
        """Replace or remove stages, named as in `Graph`. An agent's own providers still win."""
        return self._agents.update_providers(stages)

    async def ask(
        self,
        prompt: str,
        llm: object = None,
        schema: Any = None,
        *,
        chat_ctx: Iterable[ChatItem | Mapping[str, Any]] | None = None,
    ) -> Any:
        """Ask an LLM about the conversation, or about `chat_ctx`. Nothing is spoken or stored.

        Returns text, or with `schema`, a value of that type. Raises `ProviderError` if it fails.
        """
        if not isinstance(prompt, str) or not prompt.strip():
            raise ConfigError(f"ask() needs a prompt, not {prompt!r}")
        context = None if chat_ctx is None else ChatContext(chat_ctx)
        return await self._agents.ask(prompt, llm, schema, context)

    async def send_dtmf(self, keys: str) -> None:
        """Once what is queued has been said, press keys: 0-9, *, #, A-D, and w or W to pause."""
        await import_module("trio_agent.phones._keys").send_dtmf(self, keys)

    async def transfer(
        self,
        destination: str | None = None,
        *,
        to: str | None = None,
        briefing: str | None = None,
        **warm: Any,
    ) -> None:
        """Once what is queued has been said, hand the caller on and close as `transferred`.

        With a `briefing`, the person at that number is told it first, while the caller holds.
        """
        if (destination is None) == (to is None):
            raise ConfigError("transfer() needs one number to transfer to")
        if warm and briefing is None:
            raise ConfigError(f"transfer() takes {next(iter(warm))}= only with a briefing")
        number = destination or to or ""
        if (await self.say("")).reason == "closed":
            return
        if briefing is not None:
            transfers = import_module("trio_agent.phones._transfer")
            await transfers.transfer_warmly(self, number, briefing, **warm)
            return
        await self.transport.transfer(number)
        self.close(reason="transferred", drain=False)

    def close(self, *, reason: str = "closed", drain: bool = True) -> None:
        """End the call: after queued speech if `drain`, otherwise at once."""
        if self.close_reason is None:
            self._parts.supervisor.post(c.Close(reason, drain))

    async def wait_closed(self) -> None:
        await self._state.closed.wait()

    def events(self) -> AsyncIterator[Event]:
        """A new reader, which ends with `close`. The first one starts from the call's beginning."""
        return self._state.hub.reader()

    @overload
    def on(self, kind: str | type[Event], handler: Handler) -> Handler: ...
    @overload
    def on(self, kind: str | type[Event]) -> Callable[[Handler], Handler]: ...
    def on(self, kind: str | type[Event], handler: Any = None) -> Any:
        """Call a plain or async function for each such event, in order. Also a decorator."""
        if handler is None:
            return lambda function: self.on(kind, function)
        reader = self._state.hub.subscribe(event_class(kind))
        self._parts.start_listener(self._call_handler, reader, handler)
        return handler

    async def _call_handler(self, reader: EventReader, handler: Callable[[Any], object]) -> None:
        self._agents.clear_origin()
        async for event in reader:
            try:
                if isinstance(event, EventsLost):
                    self._report("event_handler", f"a slow handler missed {event.count} events")
                elif inspect.isawaitable(result := handler(event)):
                    await result
            except Exception as error:
                logger.exception("an event handler failed")
                # Reporting a failure on a report would never end.
                if not isinstance(event, ErrorOccurred):
                    self._report("event_handler", describe(error))

    def start_soon(self, task: Callable[..., Awaitable[object]], *args: object) -> None:
        """Run a task until it ends or the call does. Its exception becomes an `error` event."""

        async def run() -> None:
            self._agents.clear_origin()
            try:
                await task(*args)
            except Exception as error:
                logger.exception("a session's task failed")
                self._report("task", describe(error))

        self._parts.start_task(run)

    def _post(self, request: c.Request | Event) -> None:
        if self.close_reason is None:
            self._check_backlog()
            self._parts.supervisor.post(request)
        elif isinstance(request, c.BeginTask):
            self._state.release_waiters()

    def _check_backlog(self) -> None:
        if self._parts.supervisor.backlog > _MAX_BACKLOG:
            raise QueueFullError("too many requests at once: let the session run in between")

    def _report(self, source: str, message: str) -> None:
        if self.close_reason is None:
            self._parts.supervisor.post(ErrorOccurred(source, message, recoverable=True))
        else:
            self._state.log.error(source, message, recoverable=True)
