"""What all the ready-made tasks share: unheard questions, asides, languages and privacy."""

import json
from datetime import date
from functools import partial

import pytest
import trio
from task_kit import QUICK, Asker, calls, says, script, spoken

from trio_agent import LLM, Agent, function_tool
from trio_agent.tasks import (
    AskAddress,
    AskChoice,
    AskCode,
    AskDate,
    AskDigits,
    AskEmail,
    AskName,
    AskPhone,
    AskYesNo,
)
from trio_agent.testing import open_chat, simulate
from trio_agent.trace import export_scenario, read_trace, replay

TERMS = "Do you agree to pay five hundred dollars a month for the next two whole years?"
SLOW = {"ttfb": 0.1, "seconds_per_word": 0.25}
"""With it, `TERMS` plays from 0.1 s to 4.1 s."""
TASKS = {
    "yes or no": (partial(AskYesNo, "Well?", read_back=True), "Yes.", True),
    "digits": (partial(AskDigits, "Well?"), "1 2", "12"),
    "date": (partial(AskDate, "Well?"), "March 4th 1985", date(1985, 3, 4)),
    "name": (partial(AskName, "Well?"), "Jo Lee", "Jo Lee"),
    "email": (partial(AskEmail, "Well?"), "jo at example dot com", "jo@example.com"),
    "phone": (partial(AskPhone, "Well?"), "555 0123", "5550123"),
    "address": (partial(AskAddress, "Well?"), "4 Elm Road, Salem", "4 Elm Road, Salem"),
    "code": (partial(AskCode, "Well?", length=3), "kilo 12", "K12"),
    "choice": (partial(AskChoice, "Well?", ["a", "b"], read_back=True), "B.", "b"),
}
every_task = pytest.mark.parametrize(("make", "answer", "value"), TASKS.values(), ids=TASKS)


@pytest.mark.parametrize(
    "early",
    [
        {"user": [says(0.9, "Yes.")]},
        {"user": [says(2, "Yes.", 0.3)]},
        {"user": [says(1, "Yes.", 0.3)], "options": {"interruption.enabled": False}},
        {"action": [{"at": 1, "do": "keys", "text": "1#"}]},
        {"action": [{"at": 1, "do": "text", "text": "yes"}]},
        {"action": [{"at": 1, "do": "interrupt"}], "user": [says(3, "Yes.")]},
    ],
    ids=["barge-in", "too short to cut", "uninterruptible", "key", "typed", "application"],
)
@pytest.mark.parametrize("make", [AskYesNo, partial(AskChoice, choices=["yes", "no"])])
async def test_a_yes_to_half_a_question_does_not_count(autojump_clock, make, early):
    agent = Asker(make(TERMS, attempts=1))
    scenario = early | {"tts": SLOW, "user": [*early.get("user", ()), says(11, "No.")]}
    await simulate(scenario, agent)
    assert agent.outcomes in ([False], ["no"])


@pytest.mark.parametrize("start", [3.2, 4.5])
async def test_a_yes_in_the_last_second_counts(autojump_clock, start):
    agent = Asker(AskYesNo(TERMS))
    result = await simulate({"tts": SLOW, "user": [says(start, "Yes.")]}, agent)
    assert (agent.outcomes, len(spoken(result))) == ([True], 1)


async def test_a_yes_to_a_question_that_the_tts_lost_does_not_count(autojump_clock):
    agent = Asker(AskYesNo(TERMS))
    scenario = {"tts": SLOW, "speech": [{"on": TERMS, "error": "fatal"}]}
    await simulate(scenario | {"user": [says(5, "Yes.")], "until": 9}, agent)
    assert True not in agent.outcomes


async def test_a_caller_who_never_listens_is_not_asked_for_ever(autojump_clock):
    agent = Asker(AskYesNo(TERMS))
    await simulate({"tts": SLOW, "user": [says(1 + 3 * n, "Yes.") for n in range(6)]}, agent)
    assert agent.outcomes == ["NoAnswer: not_understood"]


@every_task
async def test_a_yes_to_half_a_read_back_does_not_count(autojump_clock, make, answer, value):
    agent = Asker(make())
    user = [says(1, answer), says(3.6, "Yes."), says(16, "Yes.")]
    result = await simulate({"tts": {"ttfb": 0.1, "seconds_per_word": 0.5}, "user": user}, agent)
    assert (agent.outcomes, len(spoken(result))) == ([value], 3)


class Desk(Agent):
    def __init__(self, task):
        super().__init__()
        self.task, self.value = task, None

    @function_tool
    async def ask(self):
        self.value = await self.task
        return "taken"

    @function_tool
    async def person(self):
        return Agent(greeting="A person here.")


REPLIES = [
    calls("go", "ask"),
    calls("*person*", "person"),
    {"on": "*hy do you need*", "text": "To find you."},
    {"text": "Okay."},
]
WHY = "Why do you need that?"


@every_task
@pytest.mark.parametrize("private", [False, True])
async def test_the_agent_answers_and_the_task_goes_on(
    autojump_clock, tmp_path, make, answer, value, private
):
    agent = Desk(make(private=private))
    scenario = script("go", WHY, answer, "Yes.", reply=REPLIES, until=26)
    result = await simulate(scenario, agent, record=tmp_path)
    assert (spoken(result)[:3], agent.value) == (["Well?", "To find you.", "Well?"], value)
    assert (f"user: {answer}" in result.lines, result.find("error")) == (not private, [])
    trace = read_trace(tmp_path)
    assert (await trio.to_thread.run_sync(replay, trace)).same
    assert await trio.to_thread.run_sync(export_scenario, trace, tmp_path / "test.toml") == []


@every_task
@pytest.mark.parametrize("at_read_back", [False, True])
async def test_a_caller_can_ask_for_a_person(autojump_clock, make, answer, value, at_read_back):
    agent = Desk(make(attempts=1))
    turns = ["go", *[answer] * at_read_back, "No, I want one real person today."]
    result = await simulate(script(*turns, reply=REPLIES, until=21), agent)
    assert (spoken(result)[-1], agent.value) == ("A person here.", None)


async def test_asides_use_up_the_attempts(autojump_clock):
    agent = Asker(AskEmail("Email?", attempts=2))
    result = await simulate(script(WHY, WHY, reply=REPLIES, until=14), agent)
    assert spoken(result) == ["Email?", "To find you.", "Email?", "To find you."]
    assert agent.outcomes == ["NoAnswer: not_understood"]


async def test_a_yes_to_the_agents_reply_is_not_the_answer(autojump_clock):
    agent = Asker(AskYesNo("Cancel?"))
    user = [says(2, WHY), says(5, "Yes."), says(12, "No.")]
    await simulate({"tts": QUICK, "user": user, "reply": [{"text": "word " * 60}]}, agent)
    assert agent.outcomes == [False]


async def test_a_sound_with_no_words_is_asked_about(autojump_clock):
    user = [{"start": 2, "end": 3}, says(9, "Yes.")]
    result = await simulate({"tts": QUICK, "user": user}, Asker(AskYesNo("Ready?")))
    assert spoken(result) == ["Ready?", "Sorry, I didn't get that. Ready?"]


@pytest.mark.parametrize(
    ("make", "aside", "shared"),
    [
        (AskCode, "Do you validate parking?", "Do you validate parking?"),
        (AskCode, "Why do you need four to one 9?", "why do you need …"),
        (AskName, "Why do you need that? It's Jo Lee.", "why do you need that it's …"),
    ],
)
async def test_a_private_aside_is_shared_without_its_secret(autojump_clock, make, aside, shared):
    scenario = script(aside, reply=REPLIES, until=8)
    result = await simulate(scenario, Asker(make("Well?", private=True)))
    assert result.requests[0].items[-1].text == shared


async def test_a_number_said_over_the_agents_reply_stays_private(autojump_clock):
    agent = Asker(AskCode("PIN?", length=4, private=True))
    user = [says(2, WHY), says(5, "4929"), says(12, "Yes.")]
    result = await simulate({"tts": QUICK, "user": user, "reply": [{"text": "word " * 60}]}, agent)
    assert (agent.outcomes, spoken(result)[2:], result.find("error")) == (
        ["4929"],
        ["[private]"],
        [],
    )
    assert "4929" not in " ".join(result.lines)


class Translator(LLM):
    """Knows a few replies in Spanish, and one prompt."""

    def __init__(self):
        self.prompts = []

    async def generate(self, request, chunks):
        self.prompts.append(prompt := request.items[-1].text)
        meanings = {
            "sí": {"kind": "yes"},
            "doce": {"kind": "answer", "value": "12"},
            "no, trece": {"kind": "answer", "value": "13"},
            "mil": {"kind": "answer", "value": "1000"},
            "¿por qué?": {"kind": "other"},
        }
        if request.response_schema:
            said = next(each for each in meanings if f'said: "{each}"' in prompt)
            await chunks.send(json.dumps(meanings[said]))
        elif prompt.startswith("Translate"):
            await chunks.send("Tengo {answer}. ¿Correcto?")
        else:
            await chunks.send("Para buscarle.")


async def test_another_language_is_read_by_the_llm_and_checked_by_the_rules(autojump_clock):
    agent, llm = Asker(AskCode("¿Código?", length=2, attempts=4), language="es"), Translator()
    turns = ["¿por qué?", "mil", "doce", "no, trece", "sí"]
    result = await simulate(script(*turns), agent, providers={"llm": llm})
    assert agent.outcomes == ["13"]
    assert spoken(result)[1:] == [
        "Para buscarle.",
        "¿Código?",
        # This translation has the wrong placeholder.
        "That was too many digits. ¿Código?",
        "Tengo 1 2. ¿Correcto?",
        "Tengo 1 3. ¿Correcto?",
    ]


async def test_a_private_task_never_asks_the_llm(autojump_clock):
    agent, llm = Asker(AskCode("¿Código?", length=2, private=True), language="es"), Translator()
    await simulate(script("doce", "Es 12.", "1#"), agent, providers={"llm": llm})
    assert (agent.outcomes, llm.prompts) == (["12"], [])


async def test_another_language_with_no_llm_still_takes_numerals(autojump_clock):
    agent = Asker(AskDigits("¿Código?", length=2, read_back=False), language="es")
    async with open_chat(agent, llm=None) as chat:
        await chat.send("es 12")
    assert agent.outcomes == ["12"]
