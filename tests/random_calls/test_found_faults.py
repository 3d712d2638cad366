"""Faults from random conversations that need a task, which a scenario file cannot describe."""

import trio

from trio_agent import Agent, AgentTask, function_tool
from trio_agent.testing import simulate


class AnyAnswer(AgentTask):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.complete(new_message.text)


async def test_a_tail_survives_a_hook_that_awaits_a_task(autojump_clock):
    class Asks(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            self.session.userdata.append(await AnyAnswer())

    first = {"start": 1, "end": 2, "text": "Book a table", "stt_delay": 2.5}
    tail = {"start": 2.6, "end": 3, "text": "for two.", "stt_delay": 1.6, "interim": False}
    answers = []
    result = await simulate({"user": [first, tail]}, Asks(), userdata=answers)
    assert answers == ["Book a table for two."]
    assert result.lines == ["user: Book a table for two."]


async def test_closing_in_a_task_gives_its_tool_no_follow_up(autojump_clock):
    class Asks(Agent):
        @function_tool
        async def ask(self) -> str:
            return await AnyAnswer()

        @function_tool
        async def look_up(self) -> str:
            return "found"

    calls = [{"name": "ask"}, {"name": "look_up"}]
    script = {
        "user": [{"start": 1, "end": 2, "text": "Hello."}],
        "reply": [{"on": "Hello.", "calls": calls}, {"text": "Nobody hears this."}],
    }
    result = await simulate(script, Asks())
    assert not result.times("playback_started")
    assert result.agent_states == ["listening", "thinking", "listening"]


async def test_a_task_works_for_a_tool_whose_agent_has_handed_off(autojump_clock):
    class Asks(Agent):
        @function_tool
        async def ask(self) -> str:
            self.session.start_soon(self.hand_off)
            await trio.sleep(1)
            return await AnyAnswer()

        async def hand_off(self):
            self.session.update_agent(Agent())

    script = {
        "user": [{"start": 1, "end": 2, "text": "Hello."}],
        "reply": [{"on": "Hello.", "calls": [{"name": "ask"}]}],
        "until": 30,
    }
    result = await simulate(script, Asks())
    assert result.times("agent_state_changed", new_state="listening") == [0, 3.5]
    assert result.times("user_idle") == [18.5]


async def test_an_empty_reply_is_explained_though_other_speech_came_first(autojump_clock):
    class Announces(Agent):
        async def on_enter(self):
            await trio.sleep(1.5)
            self.session.say("Calls are recorded.", allow_interruptions=False)

    script = {
        "action": [{"at": 2, "do": "text", "text": "Hello."}],
        "reply": [{"text": ""}],
        "tts": {"ttfb": 2.0},
    }
    result = await simulate(script, Announces())
    assert result.lines == ["assistant: Calls are recorded.", "user: Hello."]
    assert [each.reason for each in result.find("reply_skipped")] == ["empty_reply"]
