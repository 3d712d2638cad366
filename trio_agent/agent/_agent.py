"""The class that users subclass to say how an assistant behaves."""

import os
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from ..actors.errors import TrioAgentError
from ..actors.messages.audio import AudioFrame
from ..actors.messages.chat import ChatItem, ToolSchema
from ..actors.messages.transcripts import Transcript
from ..actors.text.words import split_words
from ..chat_context import ChatContext, UserMessage
from ..handles import Update
from ..tools.toolset import Toolset
from . import _nodes
from ._checks import check_setting

if TYPE_CHECKING:
    from ..actors.text.sentences import SentenceSplitter
    from ..session._session import Session


class _Runner(Protocol):
    """What an agent needs of the `AgentRunner` that runs it in a call."""

    agent: "Agent"
    session: "Session"

    def context(self) -> list[ChatItem]: ...
    def update(self, **settings: object) -> Update: ...
    def update_language(self, language: str | None) -> Update: ...
    def replace_context(
        self, items: Sequence[ChatItem], replaced: Sequence[ChatItem]
    ) -> Update: ...


class _Inherit(Enum):
    FROM_SESSION = "the session's"


FROM_SESSION = _Inherit.FROM_SESSION
_TIMES_TO_ASK = 3


class Agent:
    """Instructions, tools and hooks. Set them as class attributes or as arguments.

    Methods decorated with `@function_tool` are tools too. An agent serves one call at a time.
    """

    instructions: str = ""
    greeting: str | None = None
    """What the default `on_enter` says."""
    tools: Sequence[Callable[..., Any] | Toolset] = ()
    options: Mapping[str, Any] = MappingProxyType({})
    """These beat the session's while this agent is in charge."""
    language: str | None = None
    name: str = ""
    """For `agent_handoff` items. The class's name by default."""
    hold_audio: AudioFrame | str | os.PathLike[str] | None = None
    """Loops under the silence while a tool runs."""
    background_audio: AudioFrame | str | os.PathLike[str] | None = None
    """Loops under the whole call."""
    pronunciations: Mapping[str, str] | None = None
    """What the voice says for each of these written words."""
    voicemail: str | None = None
    """What is said to an answering machine. With none, the call just ends."""
    vad: object = FROM_SESSION
    stt: object = FROM_SESSION
    turn_model: object = FROM_SESSION
    overlap: object = FROM_SESSION
    llm: object = FROM_SESSION
    tts: object = FROM_SESSION

    _earlier: tuple[ChatItem, ...] = ()
    _earlier_replaces: tuple[ChatItem, ...] | None = None
    _has_method_tools = True
    _has_the_calls_language = False
    _runner: _Runner | None = None

    def __init__(
        self,
        instructions: str | None = None,
        *,
        greeting: str | None = None,
        tools: Iterable[Callable[..., Any] | Toolset] = (),
        chat_ctx: Iterable[ChatItem | Mapping[str, Any]] = (),
        options: Mapping[str, Any] | None = None,
        language: str | None = None,
        name: str | None = None,
        hold_audio: AudioFrame | str | os.PathLike[str] | None = None,
        background_audio: AudioFrame | str | os.PathLike[str] | None = None,
        pronunciations: Mapping[str, str] | None = None,
        voicemail: str | None = None,
        vad: object = FROM_SESSION,
        stt: object = FROM_SESSION,
        turn_model: object = FROM_SESSION,
        overlap: object = FROM_SESSION,
        llm: object = FROM_SESSION,
        tts: object = FROM_SESSION,
    ) -> None:
        settings: dict[str, object] = {"instructions": instructions, "greeting": greeting}
        settings |= {"options": options, "language": language, "name": name}
        settings |= {"background_audio": background_audio, "pronunciations": pronunciations}
        settings |= {"voicemail": voicemail}
        for key, value in (*settings.items(), ("tools", tools), ("tools", self.tools)):
            if value is not None:
                check_setting(self, key, value)
        stages = {"vad": vad, "stt": stt, "turn_model": turn_model, "overlap": overlap}
        stages |= {"llm": llm, "tts": tts}
        vars(self).update({key: value for key, value in settings.items() if value is not None})
        vars(self).update({key: spec for key, spec in stages.items() if spec is not FROM_SESSION})
        self.hold_audio = hold_audio or self.hold_audio
        self.tools = (*self.tools, *tools)
        self._know(ChatContext(chat_ctx))

    def _know(self, earlier: ChatContext) -> None:
        self._earlier, self._earlier_replaces = tuple(earlier), earlier._copied_from

    @property
    def _own_runner(self) -> _Runner | None:
        # A copy of an agent does not inherit its call.
        return self._runner if self._runner is not None and self._runner.agent is self else None

    @property
    def session(self) -> "Session":
        if (runner := self._own_runner) is None:
            raise TrioAgentError("this agent has no session yet: use it in a hook or a tool")
        return runner.session

    @property
    def chat_ctx(self) -> ChatContext:
        """A copy of all that this agent knows: its instructions, and the conversation so far."""
        if (runner := self._own_runner) is None:
            return ChatContext(self._earlier)
        context = ChatContext(runner.context())
        context._copied_from = runner.session.history
        return context

    @chat_ctx.setter
    def chat_ctx(self, items: Iterable[ChatItem | Mapping[str, Any]]) -> None:
        self.update_chat_ctx(items)

    def update_chat_ctx(self, items: Iterable[ChatItem | Mapping[str, Any]]) -> Update:
        """Replace what the model sees of the conversation so far. The history stays whole."""
        context, runner = ChatContext(items), self._runner_in_a_call
        if runner is None:
            self._know(context)
            return Update()._end()
        history, copied_from = runner.session.history, context._copied_from
        is_this_calls = copied_from is not None and copied_from[:1] == history[:1]
        return runner.replace_context(
            context.items, copied_from or () if is_this_calls else history
        )

    def update_instructions(self, instructions: str) -> Update:
        check_setting(self, "instructions", instructions)
        return self._update(instructions=instructions)

    def update_tools(self, tools: Iterable[Callable[..., Any] | Toolset]) -> Update:
        """Replace all of this agent's tools, its decorated methods included."""
        check_setting(self, "tools", tools)
        return self._update(tools=tuple(tools), _has_method_tools=False)

    def update_language(self, language: str | None) -> Update:
        """Switch the call's language: the STT's, and the voice if the TTS has one for it."""
        check_setting(self, "language", language)
        if (runner := self._runner_in_a_call) is None:
            return self._update(language=language)
        return runner.update_language(language)

    def _update(self, **settings: object) -> Update:
        if (runner := self._runner_in_a_call) is not None:
            return runner.update(**settings)
        for name, value in settings.items():
            setattr(self, name, value)
        return Update()._end()

    @property
    def _runner_in_a_call(self) -> _Runner | None:
        runner = self._own_runner
        return runner if runner is not None and runner.session.close_reason is None else None

    async def on_enter(self) -> None:
        """This agent has taken charge."""
        if self.greeting and self.session.answered_by != "menu":
            self.session.say(self.greeting)

    async def on_exit(self) -> None:
        """This agent is handing off, or the call is closing."""

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: UserMessage) -> None:
        """A turn was committed. A barge-in never cancels this.

        Edit `new_message.text`, change `turn_ctx` for this reply alone, speak, or raise
        `StopResponse`. A change discards the early reply, so retrieval belongs in `llm_node`.
        """

    async def on_user_idle(self, count: int) -> None:
        """The user has been silent for `user_away_timeout`, `count` times in a row."""

    async def on_user_not_understood(self, count: int) -> None:
        """The user has spoken and the STT found no words, `count` times in a row."""
        # On a noisy line, asking every time would never end.
        if (message := self.session.options.not_understood_message) and count <= _TIMES_TO_ASK:
            self.session.say(message)

    def stt_node(self, audio: AsyncIterable[AudioFrame]) -> AsyncIterable[Transcript]:
        """From the call's audio to transcripts. Iterate over `super()`'s result to rewrite them."""
        return _nodes.run_default(audio)

    def llm_node(
        self, chat_ctx: ChatContext, tools: Sequence[ToolSchema]
    ) -> AsyncIterable[_nodes.ReplyChunk]:
        """From the conversation to text, `Flush` and `FunctionCall`. It may run preemptively.

        One that returns None, and yields nothing, leaves the reply to the LLM.
        """
        return _nodes.run_default(chat_ctx, tools)

    def tts_node(self, text: AsyncIterable[str]) -> AsyncIterable[AudioFrame]:
        """From one segment's sentences to audio. History keeps the text as it was written."""
        return _nodes.run_default(text)

    def sentence_splitter(self) -> "SentenceSplitter":
        """A new splitter, for one speech."""
        from ..actors.text.sentences import SentenceSplitter

        return SentenceSplitter()

    def split_words(self, text: str) -> list[str]:
        """The words of `text`, each a piece of it, for counting and for what was heard."""
        return split_words(text)
