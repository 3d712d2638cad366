"""A task refers what is no answer to its agent, and a private one leaves nothing behind."""

import logging
import re

import pytest
import soundfile
import trio
from conversation_kit import OKAY, QUICK, calls, errors, says, spoken, texts, typing

from trio_agent import Agent, AgentTask, StopResponse, function_tool
from trio_agent.testing import open_simulation, simulate
from trio_agent.trace import read_trace, replay


class Number(AgentTask[str]):
    async def on_enter(self):
        await self.on_resume()

    async def on_resume(self):
        self.session.say("Number?", private=False)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        if "crash" in new_message.text:
            raise ValueError(new_message.text)
        if digits := re.sub(r"\D", "", new_message.text):
            self.session.say(f"I have {digits}.")
            self.complete(digits)
        else:
            self.refer_to_parent("Number?", said=new_message.text if self.private else None)
        raise StopResponse


class Desk(Agent):
    instructions = "You are the desk."
    number = None

    def __init__(self, private=False):
        super().__init__()
        self._private = private

    @function_tool
    async def work(self):
        self.number = await Number(private=self._private)
        return "taken"

    @function_tool
    async def hours(self):
        return "nine to five"

    @function_tool
    async def person(self):
        return Agent(greeting="A person here.")


REPLIES = [
    calls("go", "work"),
    {"on": "why*", "text": "To find you."},
    calls("hours", "hours"),
    {"on": "nine*", "text": "Nine to five."},
    calls("person", "person"),
    calls("no", "leave_question"),
    {"on": "*declined*", "text": "As you wish."},
    OKAY,
]


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(
    ("aside", "said", "number"),
    [
        ("why?", ["To find you.", "Number?"], "7"),
        ("hours", ["Nine to five.", "Number?"], "7"),
        ("person", ["A person here.", "Okay."], None),
        ("no", ["As you wish.", "Okay."], None),
    ],
)
async def test_the_agent_deals_with_what_is_no_answer(
    autojump_clock, tmp_path, private, aside, said, number
):
    agent = Desk(private)
    result = await simulate(typing("go", aside, "7", reply=REPLIES), agent, record=tmp_path)
    assert (spoken(result)[:3], agent.number, errors(result)) == (["Number?", *said], number, [])
    referred = result.requests[1]
    assert {tool.name for tool in referred.tools} == {"hours", "person", "leave_question"}
    assert (texts(referred)[0][:17], texts(referred)[-1]) == ("You are the desk.", aside)
    assert (await trio.to_thread.run_sync(replay, read_trace(tmp_path))).same


async def test_an_answer_cuts_the_agents_reply_and_goes_to_the_task(autojump_clock):
    reply = [calls("go", "work"), {"on": "why*", "text": "word " * 90}, OKAY]
    agent = Desk()
    result = await simulate(typing("go", "why?", "7", reply=reply), agent)
    assert (agent.number, spoken(result).count("Number?")) == ("7", 1)


async def test_leaving_a_question_leaves_the_task_around_it(autojump_clock):
    class Form(AgentTask[str]):
        async def on_enter(self):
            self.complete(await Number())

    class Host(Agent):
        async def on_enter(self):
            await Form()

    reply = [{"on": "no", "calls": [{"name": "leave_question"}]}, OKAY]
    result = await simulate(typing("no", "hello", reply=reply), Host())
    assert (spoken(result)[-1], result.history[-3].type, errors(result)) == ("Okay.", "message", [])
    assert [i.new_agent for i in result.history if i.type == "agent_handoff"][-1] == "Host"


@pytest.mark.parametrize(
    "answer",
    [
        {"user": [says(4, "It is 4111 2222.")]},
        {"user": [says(4, "crash 4111"), says(8, "4111 2222", stt_delay=1.5)]},
        {"action": [{"at": 4, "do": "keys", "text": "41112222#"}]},
        {"action": [{"at": 4, "do": "text", "text": "41112222"}]},
    ],
)
async def test_a_private_task_leaves_no_word_behind(autojump_clock, tmp_path, caplog, answer):
    caplog.set_level(logging.DEBUG)
    user = [says(1, "go"), *answer.get("user", ()), says(15, "thanks")]
    scenario = {"tts": QUICK, "reply": REPLIES, "user": user, "action": answer.get("action", [])}
    agent = Desk(private=True)
    result = await simulate(scenario, agent, record=tmp_path)
    assert agent.number == "41112222"
    assert result.lines[-2:] == ["user: thanks", "assistant: Okay."]
    assert {"user: [private]", "assistant: [private]", "assistant: Number?"} <= set(result.lines)
    assert [event.private for event in result.find("privacy_changed")] == [True, False]
    assert {event.digit for event in result.find("dtmf_received")} <= {"x"}
    files = [p.read_text() for p in tmp_path.iterdir() if p.suffix in (".json", ".jsonl")]
    written = repr([result.events, result.requests, caplog.text, files])
    # Ids and times are random digits, so look for the number as a word.
    assert (len(files) > 1, re.findall(r"(?<![\w.])(?:4111|2222)", written)) == (True, [])


async def test_a_hang_up_in_mid_number_stores_none_of_it(autojump_clock):
    scenario = typing("go", reply=REPLIES, user=[says(4, "4111 2222 3333", 3)])
    scenario["action"].append({"at": 6.5, "do": "hang_up"})
    result = await simulate(scenario, Desk(private=True))
    assert not re.search(r"(?<![\w.])4111", repr(result.events))


async def test_a_close_in_mid_number_stores_none_of_it(autojump_clock):
    scenario = typing("go", reply=REPLIES, user=[says(4, "one two 4111", 4)])
    async with open_simulation(scenario, Desk(private=True)) as sim:
        await sim.sleep_until(4.5)
        sim.session.say("word " * 60, private=False, allow_interruptions=False)
        sim.session.close()
    assert not re.search(r"(?<![\w.])4111", repr(sim.result.events))


async def test_the_recording_is_silent_during_a_private_task(autojump_clock, tmp_path):
    user = [says(1, "go"), says(5, "4111 2222"), says(12, "thanks")]
    scenario = {"tts": QUICK, "reply": REPLIES, "user": user, "call": {"audio": True}}
    result = await simulate(scenario, Desk(private=True), record=tmp_path)
    audio, rate = soundfile.read(tmp_path / "call.wav")
    begin, end = (round(t * rate) for t in result.times("privacy_changed"))
    assert (audio[:begin].any(), audio[begin:end].any(), audio[end:].any()) == (True, False, True)
