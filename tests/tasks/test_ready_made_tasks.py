"""The ready-made tasks in whole calls."""

from datetime import date
from functools import partial

import pytest
from task_kit import QUICK, Asker, calls, says, script, spoken

from trio_agent import Agent, ConfigError, function_tool
from trio_agent.tasks import AskDate, AskDigits, AskYesNo, Prompts
from trio_agent.testing import open_chat, simulate

TODAY = date(2030, 6, 12)
BORN = date(1985, 3, 4)
NUMBER = "I have five five five, zero one two three. Is that right?"
number = partial(AskDigits, "Number?", length=7)
birth = partial(AskDate, "Born?", when="past", today=TODAY)


async def ask(task, scenario):
    agent = Asker(task)
    result = await simulate(scenario, agent)
    assert result.find("error") == []
    assert result.requests == []
    [outcome] = agent.outcomes
    return outcome, result


@pytest.mark.parametrize(
    "turns",
    [
        ["five five five, oh one twenty-three", "yes"],
        ["555", "01", "two three", "that's right"],
        ["555", "5550123", "yes"],
        ["555#", "0123#", "1#"],
        ["556#", "*555#", "zero one two three", "yes"],
        ["5550124#", "2#", "5550123#", "1#"],
        ["5550124#", "5550123#", "1#"],
        ["555 0124, sorry, 0123", "yes"],
        ["555 02", "no, 01", "23", "yes"],
        ["556", "no that's wrong", "5550123", "yes"],
        ["555 0124", "No, it's 555-0123", "yes"],
        ["555 0124", "Yes, 555-0123", "yes"],
        ["555 0124", "no, the last two digits are 23", "yes"],
        ["555 0124", "No, that's not right", "5550123", "Yes, 5550123."],
        ["555 01234", "5550123", "yes"],
        ["what?", "5550123", "banana", "yes"],
        ["555", None, "5550123", "yes"],
    ],
    ids=lambda turns: "|".join(map(str, turns)),
)
async def test_ways_to_give_a_number(autojump_clock, turns):
    outcome, result = await ask(number(silence_timeout=6), script(*turns))
    assert outcome == "5550123"
    assert spoken(result)[-1].endswith(NUMBER)


async def test_what_is_said_along_the_way(autojump_clock):
    turns = ["hello", "555", "0124", "eh", "no", "55501234", None, "5550123", "yes"]
    _, result = await ask(number(attempts=6, silence_timeout=6), script(*turns))
    wrong = NUMBER.replace("three", "four")
    assert spoken(result) == [
        "Number?",
        "Sorry, I didn't get that. Number?",
        "Go on.",
        wrong,
        f"Please say yes or no. {wrong}",
        "Let's try again. Number?",
        "That was too many digits. Number?",
        "I didn't hear anything. Number?",
        NUMBER,
    ]


async def test_a_number_of_unknown_length_can_go_on_after_its_read_back(autojump_clock):
    outcome, _ = await ask(AskDigits("Code?"), script("12", "34", "yes"))
    assert outcome == "1234"


async def test_a_pause_between_groups_does_not_end_the_turn(autojump_clock):
    user = [says(2, "555"), says(4.1, "0123"), says(10, "yes")]
    _, result = await ask(number(), {"tts": QUICK, "user": user})
    assert spoken(result) == ["Number?", NUMBER]
    assert result.times("playback_started") == [0.1, 6.4]


async def test_words_that_the_stt_sends_late_count_once(autojump_clock):
    user = [says(2, "555"), says(3.1, "01", 0.5, stt_delay=2, interim=False)]
    outcome, result = await ask(
        number(), {"tts": QUICK, "user": [*user, says(9, "23"), says(15, "yes")]}
    )
    assert result.find("conversation_item_updated")
    assert outcome == "5550123"


async def test_silence_is_met_with_a_bounded_number_of_attempts(autojump_clock):
    outcome, result = await ask(AskYesNo("Ready?", silence_timeout=4), script())
    assert outcome == "NoAnswer: silence"
    assert spoken(result) == ["Ready?", *["I didn't hear anything. Ready?"] * 2]
    assert result.times("playback_started") == [0.1, 4.3, 8.9]


@pytest.mark.parametrize(
    ("make", "turns"),
    [
        (number, ["what", "who", "why"]),
        (number, ["5550120", "no 5550121", "no 5550122", "no 5550123"]),
        (number, ["55", "no 56", "no 57", "no 58"]),
        (birth, ["March", "April", "May", "June"]),
    ],
)
async def test_so_is_getting_nowhere(autojump_clock, make, turns):
    agent = Asker(make())
    await simulate(script(*turns, until=6.0 * len(turns) + 1), agent)
    assert agent.outcomes == ["NoAnswer: not_understood"]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [(["Yes please"], True), (["no, that's not right"], False), (["dunno", "2#"], False)],
)
async def test_yes_or_no(autojump_clock, turns, expected):
    assert (await ask(AskYesNo("Ready?"), script(*turns)))[0] is expected


async def test_a_yes_or_no_can_be_read_back(autojump_clock):
    outcome, result = await ask(
        AskYesNo("Cancel?", read_back=True), script("yes", "no", "no", "yes")
    )
    assert outcome is False
    assert spoken(result)[1::2] == ["I have a yes. Is that right?", "I have a no. Is that right?"]


@pytest.mark.parametrize("second", ["text", "keys"])
async def test_a_yes_given_twice_does_not_answer_the_next_question(autojump_clock, second):
    agent = Asker(AskYesNo("Ready?"), AskYesNo("Cancel everything?"))
    actions = [{"at": 2, "do": "text", "text": "yes"}]
    actions += [{"at": 2.05, "do": second, "text": {"text": "yes", "keys": "1#"}[second]}]
    result = await simulate({"tts": QUICK, "action": actions, "user": [says(6, "no")]}, agent)
    assert agent.outcomes == [True, False]
    assert spoken(result) == ["Ready?", "Cancel everything?"]


@pytest.mark.parametrize(
    ("turns", "asked"),
    [
        (["March fourth nineteen eighty-five"], []),
        (["the fourth of March", "eighty-five"], ["Which year, in full?"]),
        (["3/4/85", "March"], ["Which month is that, by name?"]),
        (["03041985#", "3#"], ["Which month is that, by name?"]),
        (["March 1985", "the fourth"], ["Which day of the month?"]),
        (["March 3rd 1985", "no, the fourth"], ["I have March 3rd, 1985. Is that right?"]),
        (["March 34th 1985", "March 4th 1985"], ["That date can't be right. Born?"]),
    ],
)
async def test_ways_to_give_a_date(autojump_clock, turns, asked):
    outcome, result = await ask(birth(), script(*turns, "Yes, and two more things"))
    assert outcome == BORN
    assert spoken(result) == ["Born?", *asked, "I have March 4th, 1985. Is that right?"]


@pytest.mark.parametrize(
    ("make", "text", "read_back"),
    [
        (birth, "March 4th 1985", None),
        (birth, "March 4th 85", "March 4th, 1985"),
        (partial(birth, when="future"), "next Friday", "Friday, June 14th, 2030"),
        (number, "5550123", None),
        (number, "5550124 sorry 23", "five five five, zero one two three"),
    ],
)
async def test_with_no_read_back_a_guess_is_still_checked(autojump_clock, make, text, read_back):
    _, result = await ask(make(read_back=False), script(text, until=8))
    assert spoken(result)[1:] == ([f"I have {read_back}. Is that right?"] if read_back else [])


async def test_the_wording_can_be_replaced_and_a_question_may_hold_braces(autojump_clock):
    class AskCode(AskDigits):
        def spoken(self, value):
            return "{" + value + "}"

    prompts = Prompts(read_back="{answer}, yes?", not_understood="Pardon? {question}")
    _, result = await ask(AskCode("{code}?", prompts=prompts), script("eh", "12", "yes"))
    assert spoken(result) == ["{code}?", "Pardon? {code}?", "{12}, yes?"]


async def test_the_model_is_told_when_a_tool_gets_no_answer(autojump_clock):
    @function_tool
    async def check():
        return await AskYesNo("Ready?", attempts=1)

    replies = [calls("go", "check"), {"on": "The caller was silent*Ready?", "text": "Later then."}]
    result = await simulate(script("go", reply=replies), Agent(tools=[check]))
    assert spoken(result) == ["Ready?", "Later then."]


async def test_a_task_works_by_text_with_no_llm_at_all(autojump_clock):
    agent = Asker(birth())
    async with open_chat(agent, llm=None) as chat:
        chat.greeting.check_reply("Born?")
        (await chat.send("1985-03-04")).check_reply("March 4th, 1985")
        await chat.send("yes")
    assert agent.outcomes == [BORN]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (partial(AskYesNo, " "), "question"),
        (partial(number, length=0), "length"),
        (partial(number, length=(5, 4)), "length"),
        (partial(number, length="10"), "length"),
        (partial(number, attempts=0), "attempts"),
        (partial(number, silence_timeout=0), "silence_timeout"),
        (partial(number, options={"min_delay": 2}), "endpointing.min_delay"),
        (partial(birth, when="passed"), "Did you mean 'past'"),
        (partial(birth, order="dmy"), "day_first"),
        (partial(Prompts, silence="{answer}?"), "'silence' must be text with only {question}"),
        (partial(Prompts, go_on=None), "go_on"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(ConfigError, match=cause):
        make()
