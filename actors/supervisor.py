"""The supervisor: a thin loop around `Conversation`, which opens one cancel scope per speech.

It never waits on a send, and never runs user code or a provider, so it cannot deadlock.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias, TypeVar

import trio
from attrs import evolve, frozen

from .core.mailbox import Inbox, Journal, Outbox, run_machine
from .core.runtime import CallContext
from .messages import commands as c
from .messages import speech as s
from .messages import turns as t
from .messages.agents import Stages
from .messages.audio import InputEnabled
from .messages.caller import CommitTurn
from .messages.events import Event
from .policy.conversation.machine import Conversation

T = TypeVar("T")
Job: TypeAlias = c.RunTurnHook | c.RunEnter | c.RunExit | c.Truncate | s.Probe
_TRACK_CAPACITY = 256


@frozen
class Outputs:
    application: Outbox[c.Notice | c.Barrier]
    turn_detector: Outbox[t.TurnInput]
    playout: Outbox[s.PlayoutInput]
    mic: Outbox[InputEnabled | c.AgentIdle]
    followers: Sequence[Outbox[Stages]]
    """The actors that must know which providers are in use."""


@frozen
class Workers:
    """The actors that the supervisor starts. None of them raises."""

    speech: Callable[
        [
            s.StartSpeech,
            trio.MemoryReceiveChannel[s.StartSynthesis],
            trio.MemorySendChannel[s.TrackItem],
        ],
        Awaitable[None],
    ]
    tool: Callable[[c.RunTool, trio.CancelScope], Awaitable[None]]
    job: Callable[[Job], Awaitable[None]]


class _CommandExecutor:
    """Carries out the state machine's commands."""

    def __init__(self, nursery: trio.Nursery, to: Outputs, workers: Workers) -> None:
        self._nursery, self._to, self._workers = nursery, to, workers
        self._speeches: dict[
            str, tuple[trio.CancelScope, trio.MemorySendChannel[s.StartSynthesis]]
        ] = {}
        self._tools: dict[str, trio.CancelScope] = {}
        self._last_start: trio.Event | None = None

    def act(self, command: c.Command, now: float) -> None:
        to = self._to
        match command:
            case Event():
                to.application.post(evolve(command, t=round(now, 6)))
            case s.SetGate() | s.SetVolume() | s.SetHoldAudio() | s.SetBackgroundAudio():
                to.playout.post(command)
            case t.FloorView() | t.EndTurn() | CommitTurn() | t.ClearTurn() | t.StopListening():
                to.turn_detector.post(command)
            case s.StartSpeech() | s.StartSynthesis() | s.CutSpeech():
                self._steer_speech(command)
            case c.RunTool(call):
                self._tools[call.call_id] = trio.CancelScope()
                self._start_user_code(self._run_tool, command)
            case c.CancelTool(call_id):
                self._tools.get(call_id, trio.CancelScope()).cancel()
            case c.RunTurnHook() | c.RunEnter() | c.RunExit():
                self._start_user_code(self._workers.job, command)
            case c.Truncate() | s.Probe():
                self._nursery.start_soon(self._workers.job, command)
            case t.Configure():
                to.turn_detector.post(command)
                for follower in to.followers:
                    follower.post(command.stages)
            case InputEnabled():
                to.turn_detector.post(command)
                to.mic.post(command)
            case c.AgentIdle():
                to.mic.post(command)
            case _:
                to.application.post(command)

    def _start_user_code(self, run: Callable[[T], Awaitable[None]], job: T) -> None:
        """Start it after the ones before it, once the session has all that led up to it."""
        barrier, previous, start = c.Barrier(), self._last_start, trio.Event()

        async def run_in_turn() -> None:
            await barrier.passed.wait()
            if previous is not None and not previous.is_set():
                await previous.wait()
            start.set()
            await run(job)

        self._last_start = start
        self._to.application.post(barrier)
        self._nursery.start_soon(run_in_turn)

    def _steer_speech(self, command: s.StartSpeech | s.StartSynthesis | s.CutSpeech) -> None:
        if isinstance(command, s.StartSpeech):
            go, wait_for_go = trio.open_memory_channel[s.StartSynthesis](1)
            track, items = trio.open_memory_channel[s.TrackItem](_TRACK_CAPACITY)
            self._speeches[command.speech_id] = (trio.CancelScope(), go)
            self._to.playout.post(
                s.AttachTrack(command.speech_id, items, command.stages.split_words)
            )
            self._nursery.start_soon(self._run_speech, command, wait_for_go, track)
            return
        scope, to_speech = self._speeches.get(command.speech_id, (None, None))
        if isinstance(command, s.CutSpeech):
            self._to.playout.post(command)
            if scope is not None:
                scope.cancel()
        elif to_speech is not None:
            to_speech.send_nowait(command)

    async def _run_speech(
        self,
        command: s.StartSpeech,
        go: trio.MemoryReceiveChannel[s.StartSynthesis],
        track: trio.MemorySendChannel[s.TrackItem],
    ) -> None:
        with self._speeches[command.speech_id][0]:
            await self._workers.speech(command, go, track)
        del self._speeches[command.speech_id]

    async def _run_tool(self, command: c.RunTool) -> None:
        await self._workers.tool(command, self._tools[command.call.call_id])
        del self._tools[command.call.call_id]


async def supervisor(
    inbox: Inbox,
    to: Outputs,
    workers: Workers,
    conversation: Conversation,
    call: CallContext,
    journal: Journal | None,
) -> None:
    async with trio.open_nursery() as nursery:
        act = _CommandExecutor(nursery, to, workers).act
        # Later than the turn detector, so that it hears the turn detector's news of an instant.
        await run_machine("supervisor", conversation, inbox, act, call, journal, lateness=3)
