"""Drives the supervisor's state machine by hand: no clock, no task and no provider."""

from trio_agent.actors.messages import commands as c
from trio_agent.actors.messages import events as e
from trio_agent.actors.messages import speech as s
from trio_agent.actors.messages import turns as t
from trio_agent.actors.messages.agents import AgentSpec, Stages, ToolSpec
from trio_agent.actors.messages.chat import FunctionCall, ToolSchema
from trio_agent.actors.messages.options import check_options
from trio_agent.actors.policy.conversation.machine import Conversation
from trio_agent.actors.ports import Provider


def spec(name="Agent", **fields):
    tools = (ToolSpec(ToolSchema("look", "", {})),)
    fields = {"stages": Stages(llm=(Provider(),)), "tools": tools, **fields}
    return AgentSpec(name, object(), **fields)


def only(kind, commands):
    return [command for command in commands if isinstance(command, kind)]


class Machine:
    def __init__(self, agent=None, **options):
        self.spec = agent or spec()
        self.machine = Conversation(self.spec, check_options(options), {})
        self.log = []
        self.at(0, c.Entered(self.spec.behaviour))

    @property
    def wakes_at(self):
        return self.machine.timers.next

    @property
    def said(self):
        added = [event.item for event in only(e.ConversationItemAdded, self.log)]
        return [(item.role, item.text) for item in added if item.type == "message"]

    def at(self, now, *messages):
        """Hands over one instant's messages and its tick. Returns the commands."""
        commands = [out for each in (*messages, t.Tick()) for out in self.machine.handle(each, now)]
        self.log += commands
        return commands

    def playing(self, now, speech_id="say", **fields):
        self.at(now, c.Speak(speech_id, "One two three.", **fields))
        self.at(now, e.PlaybackStarted(speech_id, "floor_free"))

    def calling_a_tool(self, now, call_id="call"):
        """A typed turn, whose reply is one call and no words."""
        (start,) = only(s.StartSpeech, self.at(now, t.TurnCommitted("", "Look it up.", "text")))
        call = FunctionCall("look", call_id=call_id)
        return self.at(
            now,
            s.ReplyGenerated(start.speech_id, (call,)),
            s.SpeechPlayed(start.speech_id, "", 0.0, True),
        )
