"""Faults from random conversations that need a task, which a scenario file cannot describe."""

import trio

from trio_agent import Agent, AgentTask, ToolError, function_tool
from trio_agent.testing import simulate
from trio_agent.trace import read_trace, replay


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


async def test_a_tool_that_fails_after_a_long_task_did_not_time_out(autojump_clock, tmp_path):
    class Asks(Agent):
        @function_tool
        async def ask(self) -> str:
            raise ToolError(await AnyAnswer())

    script = {
        "user": [{"start": 1, "end": 2, "text": "Hello."}, {"start": 9, "end": 10, "text": "No."}],
        "reply": [{"on": "Hello.", "calls": [{"name": "ask"}]}, {"text": "A pity."}],
    }
    await simulate(script, Asks(), options={"timeouts.tool": 2}, record=tmp_path)
    trace = read_trace(tmp_path)
    assert [each["outcome"] for each in trace.of_type("tool_finished")] == ["failed"]
    assert (await trio.to_thread.run_sync(replay, trace)).same


async def test_a_follow_up_replays_though_its_result_was_edited_away(autojump_clock, tmp_path):
    class Forgets(Agent):
        @function_tool
        async def look_up(self) -> str:
            self.session.start_soon(self.forget)
            return "found"

        async def forget(self):
            await trio.sleep(0.5)
            self.update_chat_ctx([item for item in self.chat_ctx if item.type == "message"])

    first = {"times": 1, "text": "Let me look that up.", "calls": [{"name": "look_up"}]}
    script = {
        "user": [{"start": 1, "end": 2, "text": "Hello."}],
        "reply": [first, {"text": "Done."}],
    }
    result = await simulate(script, Forgets(), record=tmp_path)
    assert result.lines.count("assistant: Done.") == 1
    assert (await trio.to_thread.run_sync(replay, read_trace(tmp_path))).same


async def test_a_greeting_does_not_resume_when_a_turn_ends_in_the_next_sound(autojump_clock):
    class Greets(Agent):
        async def on_enter(self):
            await trio.sleep(3.2)
            self.session.say("Hello and welcome to the shop.")

    user = [
        {"start": 1, "end": 2, "text": "Hi.", "stt_delay": 1.01, "interim": False},
        {"start": 2.7, "end": 6, "text": "Well.", "stt_delay": 2.5, "interim": False},
        {"start": 6.5, "end": 10, "text": "I need help.", "stt_delay": 1},
    ]
    result = await simulate({"user": user}, Greets(), options={"turn_detection": "stt"})
    assert result.times("playback_paused") == [7.0]
    assert not [time for time in result.times("playback_resumed") if time < 10]
