"""The actor in a whole session, on a transport that is no carrier's."""

import pytest
import trio
from phones_kit import Wire, answered, llm, music, of, said

from trio_agent import Agent, ConfigError, Graph
from trio_agent.phones import keep_waiting, send_dtmf
from trio_agent.providers.scripted import ScriptedSTT
from trio_agent.tasks import AskYesNo
from trio_agent.testing.carrier import tone_graph
from trio_agent.trace import read_trace, replay

GREETING, MESSAGE = "Hi, Acme here.", "Please ring Acme back about your order."
LEAVE = "Leave a message after the tone."


def agent(**more):
    return Agent(**{"greeting": GREETING, "voicemail": MESSAGE} | more)


def who(events):
    return [event.who for event in of(events, "answered_by")]


async def test_a_hello_gets_the_greeting_and_no_other_reply(autojump_clock):
    async def script(phone):
        await trio.sleep(1)
        await phone.say("Hello?")
        await phone.listen()
        await trio.sleep(3)
        await phone.say("What is it?")
        await phone.listen()

    session, phone, events = await answered(agent(), script)
    assert (who(events), phone.heard) == (["human"], f"{GREETING} Noted.")
    assert [item.text for item in session.history if item.type == "message"] == [
        "Hello?",
        GREETING,
        "What is it?",
        "Noted.",
    ]
    assert of(events, "playback_started")[0].t == pytest.approx(1.36 + 0.7, abs=0.08)


async def test_with_no_greeting_the_hello_is_answered_by_the_model(autojump_clock):
    async def script(phone):
        await phone.say("Hello?")
        await trio.sleep(6)

    assert (await answered(Agent(), script))[1].heard == "Noted."


async def test_a_hello_whose_words_come_late_does_not_cut_the_greeting(autojump_clock):
    async def script(phone):
        await phone.say("Hello?")
        await trio.sleep(6)

    graph = tone_graph(llm(), stt=ScriptedSTT(says=["Hello there, who is it?"], delay=1))
    session, phone, events = await answered(agent(greeting=MESSAGE), script, graph)
    assert (phone.heard, said(session, "user")) == (MESSAGE, ["Hello there, who is it?"])
    assert of(events, "playback_started")[0].t < 1.2


async def test_late_audio_is_not_taken_for_a_pause(autojump_clock, monkeypatch):
    held, push = [], Wire.push

    def push_late(wire, message):
        held.append(message)
        while held and not 0.6 < trio.current_time() < 2.5:
            push(wire, held.pop(0))

    async def script(phone):
        await phone.say("Hello.")
        await trio.sleep(0.4)
        await phone.say(LEAVE)
        await phone.wait_ended()

    monkeypatch.setattr(Wire, "push", push_late)
    assert who((await answered(agent(), script))[2]) == ["machine"]


async def test_silence_is_greeted(autojump_clock):
    _, phone, events = await answered(agent(), lambda phone: phone.listen())
    assert (who(events), phone.heard, of(events, "playback_started")[0].t) == (
        ["unknown"],
        GREETING,
        3.0,
    )


@pytest.mark.parametrize("beeps", [True, False])
async def test_a_machine_gets_the_whole_message_and_the_call_ends(autojump_clock, beeps):
    async def script(phone):
        await phone.say("This is Sam.")
        await trio.sleep(0.5)
        await phone.say(LEAVE)
        await trio.sleep(1.5)
        if beeps:
            await phone.beep(850)
        assert phone.heard == ""
        await phone.wait_ended()

    session, phone, events = await answered(agent(), script)
    assert (who(events), phone.heard, session.close_reason) == (["machine"], MESSAGE, "voicemail")
    assert of(events, "llm_request") == []


async def test_with_no_message_a_machine_is_hung_up_on(autojump_clock):
    async def script(phone):
        await phone.say(LEAVE)
        await phone.wait_ended()

    session, phone, _ = await answered(Agent(greeting=GREETING), script)
    assert (phone.heard, session.close_reason) == ("", "voicemail")


async def test_a_person_who_picks_up_in_mid_message_is_greeted(autojump_clock):
    async def script(phone):
        await phone.say(LEAVE)
        await phone.beep()
        await trio.sleep(1)
        await phone.say("Hello?")
        await phone.listen(GREETING)
        await phone.say("Go on.")
        await phone.listen("Noted.")

    session, phone, events = await answered(agent(), script)
    assert (who(events), session.close_reason) == (["machine", "human"], "hang_up")
    assert phone.heard.startswith("Please") and "order" not in phone.heard
    assert phone.heard.count("Noted.") == 1


class Asker(Agent):
    voicemail, answer = MESSAGE, None

    async def on_enter(self):
        self.answer = await AskYesNo("Is this Sam?")


async def test_an_opening_yes_does_not_answer_the_first_question(autojump_clock):
    async def script(phone):
        await phone.say("Yes?")
        await phone.listen("Sam?")
        await phone.say("No.")
        await trio.sleep(3)

    asker = Asker()
    _, phone, _ = await answered(asker, script)
    assert (asker.answer, phone.heard) == (False, "Is this Sam?")


async def test_a_machine_that_passed_for_a_person_still_gets_the_message(autojump_clock):
    async def script(phone):
        await phone.say("Hello?")
        await trio.sleep(1.2)
        await phone.say(f"Got you. {LEAVE}")
        await phone.beep()
        await phone.wait_ended()

    session, phone, events = await answered(Asker(), script)
    assert (who(events), session.close_reason) == (["human", "machine"], "voicemail")
    assert phone.heard.endswith(MESSAGE)


async def test_a_screener_is_told_who_calls_and_its_owner_is_greeted(autojump_clock):
    async def script(phone):
        await phone.say("Say your name and why you are calling.")
        await phone.listen()
        await phone.say("Thanks, please stay on the line.")
        await trio.sleep(20)
        await phone.say("Hello?")
        await phone.listen()

    _, phone, events = await answered(agent(), script)
    assert (who(events), phone.heard) == (["screening", "human"], f"{GREETING} {GREETING}")
    assert of(events, "user_idle") == []


async def test_through_a_menu_and_its_hold_music_to_a_person(autojump_clock):
    model = llm(
        {"on": "*press 2*", "calls": [{"name": "send_dtmf", "arguments": {"keys": "2"}}]},
        {"on": "Please hold*", "calls": [{"name": "keep_waiting", "arguments": {}}]},
    )

    async def script(phone):
        await phone.say("For sales press 1. For claims press 2.")
        await trio.sleep(3)
        assert phone.keys == "2"
        await phone.say("Please hold.")
        await trio.sleep(2)
        await phone.say(music(32))
        await trio.sleep(1)
        assert phone.heard == ""
        await phone.say("Claims, Pam speaking.")
        await phone.listen()

    caller = agent(tools=[send_dtmf, keep_waiting])
    session, phone, events = await answered(caller, script, tone_graph(model))
    assert (who(events), phone.heard) == (["menu"], "Noted.")
    assert said(session, "user")[1:] == ["Please hold.", "Claims, Pam speaking."]


async def test_keys_are_checked_and_wait_for_what_is_being_said(autojump_clock):
    class Presser(Agent):
        async def on_enter(self):
            for keys in ["", "1; 2", 12, "1" * 65]:
                with pytest.raises(ConfigError, match="keys must be"):
                    await self.session.send_dtmf(keys)
            speech = self.session.say("One moment.")
            await self.session.send_dtmf("12-34 w#")
            self.spoke_first = speech.outcome == "played"
            self.session.say("Done.")

    presser = Presser()
    _, phone, _ = await answered(presser, lambda phone: phone.listen("Done."))
    assert (phone.keys, presser.spoke_first) == ("1234w#", True)


async def test_a_graph_file_gives_the_message_and_the_call_can_be_replayed(
    autojump_clock, tmp_path
):
    (tmp_path / "graph.toml").write_text(
        'vad = "energy"\nllm = false\nturn_model = false\noverlap = false\n'
        'stt = "trio_agent.testing.carrier:ToneSTT"\ntts = "trio_agent.testing.carrier:ToneTTS"\n'
        f'[agent]\ngreeting = "{GREETING}"\nvoicemail = "{MESSAGE}"\n'
    )

    async def script(phone):
        await phone.say(LEAVE)
        await phone.beep()
        await trio.sleep(1)
        await phone.say("Hello?")
        await phone.listen(GREETING)

    graph = Graph.load(tmp_path / "graph.toml")
    await answered(graph.make_agent(), script, graph, record=tmp_path / "call")
    trace = read_trace(tmp_path / "call" / "trace.jsonl")
    again = await trio.to_thread.run_sync(replay, trace)
    assert (who(again.events), again.same) == (["machine", "human"], True)


async def test_a_fault_in_on_enter_does_not_leave_turns_held(autojump_clock):
    class Faulty(Agent):
        async def on_enter(self):
            raise KeyError("a fault")

    async def script(phone):
        await phone.say("Hello?")
        await phone.listen()
        await phone.say("Well?")
        await phone.listen()

    _, phone, events = await answered(Faulty(), script)
    assert (phone.heard, [each.source for each in of(events, "error")]) == (
        "Noted. Noted.",
        ["on_enter"],
    )
