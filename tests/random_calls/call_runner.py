"""Plays a drawn script through a real session, and keeps everything that the checks need."""

import itertools
import logging
from collections import Counter
from contextlib import contextmanager, suppress

import numpy as np
import trio
from attrs import define, field
from marked_audio import Ear, MarkedTTS

from trio_agent import (
    Agent,
    AgentTask,
    AudioFrame,
    EndOfInput,
    Graph,
    HangUp,
    Keypress,
    RunContext,
    SkippingClock,
    StopResponse,
    TrioAgentError,
    function_tool,
    open_session,
)
from trio_agent.actors.core.channels import CallbackChannel
from trio_agent.providers import scripted
from trio_agent.tasks import AskCode, AskYesNo

LONGEST_CALL = 400.0


class DrawnError(Exception):
    pass


@define
class Call:
    script: dict
    ear: Ear
    tts: MarkedTTS
    events: list = field(factory=list)
    requests: list = field(factory=list)
    handles: list = field(factory=list)
    tool_runs: Counter = field(factory=Counter)
    close_asked_at: float | None = None
    tasks_left: int = 0
    over_at: float = 0.0
    crashes: list = field(factory=list)
    numbers: itertools.count = field(factory=lambda: itertools.count(1))

    def say(self, session):
        self.handles.append(session.say(f"s{next(self.numbers)} s{next(self.numbers)}"))
        return self.handles[-1]

    def ask_to_close(self):
        if self.close_asked_at is None:
            self.close_asked_at = self.ear.call.now()


class Question(AgentTask):
    def __init__(self, call, private=False):
        super().__init__(tools=TOOLS, private=private)
        self.call = call

    async def on_enter(self):
        self.call.say(self.session)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        if len(new_message.text.split()) > 1:
            self.complete("answered" if self.private else new_message.text)
        elif new_message.text.endswith(("1", "5")) and not self.private:
            self.refer_to_parent("the question")

    async def on_resume(self):
        self.call.say(self.session)


async def speak(call, session):
    await call.say(session)
    return "spoken"


async def think(call, session):
    with suppress(TrioAgentError):
        await session.ask("Aside.", llm=scripted.ScriptedLLM(replies=[{"text": "aside"}]))
    return "thought"


async def leave(call, session):
    call.ask_to_close()
    session.close()


async def broken(call, session):
    raise DrawnError


async def slow(call, session):
    await trio.sleep(8)


async def report(context: RunContext):
    context.userdata.tool_runs[context.call_id] += 1
    for _ in range(2):
        await context.update("working")
        await trio.sleep(2)
    return "reported"


async def given(value):
    return value


def tool(name, body, **settings):
    async def run(context: RunContext):
        call = context.userdata
        call.tool_runs[context.call_id] += 1
        # Two tools that speak at the very same instant would race, whatever the session does.
        await trio.sleep(call.script["tool_delay"] + int(context.call_id.split("_")[-1]) * 1e-6)
        return await body(call, context.session)

    return function_tool(run, name=name, **settings)


TOOLS = [
    tool("look_up", lambda *_: given("found")),
    tool("quiet", lambda *_: given(None)),
    tool("broken", broken),
    tool("slow", slow, cancellable=True, filler="wait"),
    tool("hand_off", lambda call, _: given(make_agent(call, greeting=None))),
    tool("ask", lambda call, _: Question(call)),
    tool("speak", speak),
    tool("leave", leave),
    function_tool(report),
    tool("ask_in_private", lambda call, _: Question(call, private=True)),
    tool("think", think),
    tool("confirm", lambda *_: AskYesNo("agreed?", attempts=2)),
    tool("take_code", lambda *_: AskCode("code?", length=2, private=True, attempts=2)),
]


def make_agent(call, greeting):
    hook = call.script["hook"]

    class Plain(Agent):
        async def on_enter(self):
            if greeting is None:
                call.say(self.session)
            elif greeting:
                call.handles.append(self.session.say(greeting))

    class Hooked(Plain):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            if hook == "say":
                await call.say(self.session)
            elif hook == "slow":
                await trio.sleep(2)
            elif hook == "ask":
                await Question(call)
            elif hook != "fast":
                raise StopResponse if hook == "stop" else DrawnError

    return (Hooked if hook else Plain)("Be brief.", tools=TOOLS)


def make_graph(call):
    script, stalls = call.script, call.script.get("stalls", ())
    user = [scripted.Utterance(**each) for each in script["user"]]

    class WatchedLLM(scripted.ScriptedLLM):
        async def generate(self, request, chunks):
            async def watch(chunk):
                text.append(chunk if isinstance(chunk, str) else "")
                await chunks.send(chunk)

            call.requests.append((request, text := []))
            await super().generate(request, CallbackChannel(watch))

    options = {"turn_detection": "vad", "error_message": "sorry", **script["options"]}
    return Graph(
        vad=scripted.ScriptedVAD(
            utterances=user,
            min_silence=script["min_silence"],
            fail_at=script["vad_crashes"],
            stalls=stalls,
        ),
        stt=scripted.ScriptedSTT(
            utterances=user,
            stalls=stalls,
            detects_turns=options["turn_detection"] == "stt",
            **script["stt"],
        ),
        turn_model=scripted.ScriptedTurnModel(utterances=user),
        overlap=scripted.ScriptedOverlap(utterances=user, **script["overlap"]),
        llm=WatchedLLM(replies=[scripted.Reply(**each) for each in script["reply"]]),
        tts=call.tts,
        options=options,
    )


def act(call, session, action):
    do, exposed = action["do"], not action["protected"]
    if do == "say":
        call.handles.append(session.say(action["text"], allow_interruptions=exposed))
    elif do == "reply":
        call.handles.append(session.generate_reply(allow_interruptions=exposed))
    elif do == "text":
        session.send_text(action["text"])
    elif do in ("interrupt", "force"):
        session.interrupt(force=do == "force")
    elif do == "keys":
        for key in "4" if exposed else "42#":
            call.ear.send.send_nowait(Keypress(key))
    elif do in ("commit", "clear"):
        session.commit_user_turn() if do == "commit" else session.clear_user_turn()
    elif do in ("deaf", "hear"):
        session.set_input_enabled(do == "hear")
    elif do == "update_agent":
        session.update_agent(make_agent(call, greeting=None))
    elif do == "forget":
        agent = session.current_agent
        agent.update_chat_ctx([item for item in agent.chat_ctx if item.type == "message"][-3:])
    elif do == "play":
        session.say("", audio=AudioFrame(np.ones(2000, np.int16), 4000))
    elif do == "swap":
        session.update_providers(turn_model=scripted.ScriptedTurnModel())
    elif do == "update_options":
        session.update_options(live_options(action))
    else:
        call.ask_to_close()
        call.ear.send.send_nowait(HangUp()) if do == "hang_up" else session.close()


def live_options(action):
    return {key: value for key, value in action["options"].items() if value != "stt"}


async def drive(call, session):
    script, clock = call.script, call.ear.call
    last = max(each["end"] + each["stt_delay"] for each in script["user"])
    if stalls := script.get("stalls"):
        last = max(last, stalls[-1][1])
        session.start_soon(call.ear.send_audio, stalls, LONGEST_CALL)
    for action in script["action"]:
        await trio.sleep_until(clock.deadline(action["at"]))
        act(call, session, action)
    await trio.sleep_until(clock.deadline(last))
    call.ear.send.send_nowait(EndOfInput(3.0))
    await trio.sleep_until(clock.deadline(LONGEST_CALL))
    session.close(reason="never_settled", drain=False)


async def play(script, record):
    call = Call(script, Ear(script["can_retract"]), MarkedTTS(**script["tts"]))
    before = trio.lowlevel.current_statistics().tasks_living
    agent = make_agent(call, script["greeting"])
    async with open_session(
        agent, call.ear, make_graph(call), userdata=call, record=record
    ) as session:
        session.start_soon(drive, call, session)
        call.events = [event async for event in session.events()]
    call.tasks_left = trio.lowlevel.current_statistics().tasks_living - before
    call.over_at = call.ear.call.now()
    return call


@contextmanager
def task_order(seed):
    """The switch that Trio keeps for Hypothesis."""
    scheduler = trio._core._run
    allowed, scheduler._ALLOW_DETERMINISTIC_SCHEDULING = (
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING,
        True,
    )
    scheduler._r.seed(seed)
    try:
        yield
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = allowed


def run_call(script, record=None):
    crashes = []

    def keep_crashes(entry):
        if entry.exc_info and not isinstance(entry.exc_info[1], DrawnError):
            crashes.append(entry.exc_info[1])
        return False

    logger = logging.getLogger("trio_agent")
    logger.addFilter(keep_crashes)
    try:
        with task_order(script["task_order"]):
            call = trio.run(play, script, record, clock=SkippingClock())
    finally:
        logger.removeFilter(keep_crashes)
    call.crashes = crashes
    return call
