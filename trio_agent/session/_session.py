"""One call, as the application sees it."""

import inspect
import itertools
import json
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar, overload

from ..actors.errors import ConfigError, QueueFullError, describe
from ..actors.messages import commands as c
from ..actors.messages.audio import Flush, InputEnabled
from ..actors.messages.caller import CommitTurn, TypedText
from ..actors.messages.chat import ChatItem
from ..actors.messages.events import AgentState, Custom, ErrorOccurred, Event, EventsLost, UserState
from ..actors.messages.options import Options, check_options
from ..actors.messages.turns import ClearTurn
from ..actors.ports import Transport, TurnModel
from ..agent._agent import Agent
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
    def check_options(self, options: Mapping[str, Any]) -> None: ...
    def update_providers(self, stages: Mapping[str, object]) -> Update: ...
    def speech_origin(self) -> str | None: ...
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
        return self._state.history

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
    def close_reason(self) -> str | None:
        """None until the call has closed."""
        return self._state.hub.closed.reason if self._state.hub.closed else None

    def say(
        self,
        text: str | AsyncIterable[str | Flush],
        *,
        allow_interruptions: bool = True,
        add_to_chat_ctx: bool = True,
    ) -> SpeechHandle:
        """Queue this text. Raises `QueueFullError` if too many speeches are waiting."""
        if not isinstance(text, str | AsyncIterable):
            raise ConfigError(f"say() takes text or an async iterable, not {type(text).__name__}")
        return self._speak(
            script=text, allow_interruptions=allow_interruptions, add_to_history=add_to_chat_ctx
        )

    def generate_reply(
        self,
        user_input: str | None = None,
        instructions: str | None = None,
        *,
        allow_interruptions: bool = True,
    ) -> SpeechHandle:
        """Queue a reply from the LLM. `instructions` hold for this reply alone."""
        return self._speak(
            user_input=user_input,
            instructions=instructions,
            allow_interruptions=allow_interruptions,
        )

    def _speak(self, **fields: Any) -> SpeechHandle:
        handles = self._state.handles
        if len(handles) >= MAX_QUEUED_SPEECHES:
            raise QueueFullError(f"{MAX_QUEUED_SPEECHES} speeches are waiting already")
        speech_id = f"speech_{next(self._numbers)}"
        handle = SpeechHandle(speech_id, lambda force: self._post(c.Interrupt(force, speech_id)))
        if self.close_reason is not None:
            handle._end("dropped", "closed")
            return handle
        if origin := self._agents.speech_origin():
            fields["origin"] = origin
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

    def update_options(self, options: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Change the session's options. Keys may be nested or dotted."""
        values = {**(options or {}), **more}
        if isinstance(detector := values.get("turn_detection"), TurnModel):
            self.update_providers(turn_model=detector)
            values["turn_detection"] = "model"
        else:
            self._agents.check_options(check_options(values))
        self._post(c.UpdateOptions(check_options(values)))

    def update_providers(self, **stages: object) -> Update:
        """Replace or remove stages, named as in `Graph`. An agent's own providers still win."""
        return self._agents.update_providers(stages)

    async def transfer(self, destination: str) -> None:
        """Once what is queued has been said, hand the caller on and close as `transferred`."""
        if (await self.say("")).reason == "closed":
            return
        await self.transport.transfer(destination)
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

    def _post(self, request: c.Request | Custom) -> None:
        if self.close_reason is not None:
            if isinstance(request, c.BeginTask):
                self._state.release_waiters()
        elif self._parts.supervisor.backlog > _MAX_BACKLOG:
            raise QueueFullError("too many requests at once: let the session run in between")
        else:
            self._parts.supervisor.post(request)

    def _report(self, source: str, message: str) -> None:
        if self.close_reason is None:
            self._parts.supervisor.post(ErrorOccurred(source, message, recoverable=True))
