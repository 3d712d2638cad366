import math

from machine_kit import Machine, only, spec

from trio_agent.actors.messages import commands as c
from trio_agent.actors.messages import events as e
from trio_agent.actors.messages import speech as s
from trio_agent.actors.messages import turns as t
from trio_agent.actors.messages.agents import ToolResult, TurnReview
from trio_agent.actors.messages.chat import STILL_RUNNING
from trio_agent.actors.policy.health import CoolDown
from trio_agent.actors.policy.timers import Timers

SOUND = t.UserActivity(1, speaking=True, holding=True)
LONG_SOUND = t.UserActivity(1, speaking=True, holding=True, trigger="user_speech")


def test_the_barge_in_of_the_guide():
    m = Machine()
    m.playing(1.0)
    assert only(s.SetVolume, m.at(2.1, SOUND)) == [s.SetVolume(0.3)]
    paused = m.at(2.5, LONG_SOUND)
    assert only(s.SetGate, paused) == [s.SetGate("say", "paused", "user_speech")]
    assert only(e.AgentStateChanged, paused) == [e.AgentStateChanged("speaking", "listening")]
    deciding = t.UserActivity(1, trigger="user_speech", deciding=True)
    cut = m.at(3.2, t.WordsHeard(1, "item", "Wait, stop.", 1.0, True), deciding)
    assert only(s.CutSpeech, cut) == [s.CutSpeech("say", "user_words")]
    assert only(s.StartSpeech, cut) == []
    (early,) = only(s.StartSpeech, m.at(3.2, s.SpeechPlayed("say", "One two", 1.5, False)))
    assert early.preemptive
    assert [item.text for item in early.source.items] == ["One two", "Wait, stop."]
    turn = m.at(3.5, t.TurnCommitted("item", "Wait, stop.", "voice", 2.0, 3.0), t.UserActivity())
    assert only(s.StartSpeech, turn) == []
    assert only(s.SetGate, turn) == [s.SetGate(early.speech_id, "open", "floor_free")]


def test_a_sound_without_words_resumes_the_speech():
    m = Machine()
    m.playing(1.0)
    m.at(2.5, LONG_SOUND)
    m.at(3.3, t.UserActivity(1, trigger="user_speech", silent_since=3.3))
    assert m.wakes_at == 5.3
    resumed = m.at(5.3)
    assert only(t.EndTurn, resumed) == [t.EndTurn(1, 3.3)]
    assert only(s.SetGate, resumed) == [s.SetGate("say", "open", "false_interruption")]


def test_the_echo_cancellers_warm_up_sets_a_timer():
    m = Machine(aec_warmup_duration=3.0)
    m.playing(1.0)
    assert only(s.SetGate, m.at(2.0, LONG_SOUND)) == []
    assert m.wakes_at == 4.0
    assert only(s.SetGate, m.at(4.0)) == [s.SetGate("say", "paused", "user_speech")]


def test_a_turn_waits_until_the_speech_that_it_cut_is_stored():
    m = Machine()
    m.playing(1.0)
    assert only(s.StartSpeech, m.at(2.0, t.TurnCommitted("", "No.", "text"))) == []
    m.at(2.0, s.SpeechPlayed("say", "One", 1.0, False))
    assert m.said == [("assistant", "One"), ("user", "No.")]


def test_only_the_newest_turn_is_answered():
    m = Machine(spec(has_turn_hook=True))
    m.at(1.0, t.TurnCommitted("a", "One."))
    assert only(c.RunTurnHook, m.at(2.0, t.TurnCommitted("b", "Two."))) == []
    first = m.at(3.0, c.TurnReviewed(m.spec.behaviour, "a", TurnReview("One.")))
    assert (len(only(c.RunTurnHook, first)), only(s.StartSpeech, first)) == (1, [])
    second = m.at(4.0, c.TurnReviewed(m.spec.behaviour, "b", TurnReview("Two.")))
    assert len(only(s.StartSpeech, second)) == 1


def test_a_result_that_lost_its_follow_up_waits_for_a_free_floor():
    m = Machine()
    m.calling_a_tool(1.0)
    (reply,) = only(s.StartSpeech, m.at(2.0, t.TurnCommitted("", "Well?", "text")))
    assert reply.source.items[2].output == STILL_RUNNING
    assert only(s.StartSpeech, m.at(3.0, c.ToolFinished("call", ToolResult("42")))) == []
    done = m.at(4.0, s.SpeechPlayed(reply.speech_id, "Soon.", 1.0, True))
    assert [start.speech_id for start in only(s.StartSpeech, done)] == ["result_3"]


def test_a_graceful_close_goes_through_its_phases():
    m = Machine()
    m.playing(1.0)
    assert only(t.StopListening, m.at(2.0, c.Close("done", drain=True))) == []
    assert only(t.StopListening, m.at(3.0, s.SpeechPlayed("say", "One two three.", 2.0, True)))
    assert only(c.RunExit, m.at(3.0, t.ListeningStopped((t.TurnCommitted("x", "Bye."),))))
    (closed,) = only(e.Closed, m.at(4.0, c.Exited(None)))
    assert (closed.reason, closed.history[-1].text) == ("done", "Bye.")
    assert m.at(5.0, c.Close("again", drain=False)) == []


def test_a_tool_that_outlasts_the_close_is_abandoned():
    m = Machine(timeouts={"close": 5})
    m.calling_a_tool(1.0)
    m.at(2.0, c.Close("hang_up", drain=False))
    assert only(c.RunExit, m.at(2.0, t.ListeningStopped(()))) == []
    assert m.wakes_at == 7.0
    late = m.at(7.0)
    assert only(e.FunctionToolsExecuted, late)[0].function_call_outputs[0].is_error
    assert only(c.RunExit, late)[0].timeout == 1.0
    assert only(e.Closed, m.at(8.0))


def test_an_endless_on_enter_delays_a_close_only_so_long():
    m = Machine()
    m.at(1.0, c.HandOff(successor := (new := spec("New")).behaviour))
    assert only(c.RunEnter, m.at(1.0, c.Exited(new))) == [c.RunEnter(successor)]
    assert only(t.StopListening, m.at(2.0, c.Close("done", drain=True))) == []
    assert m.wakes_at == 16.0
    assert only(t.StopListening, m.at(16.0))


def test_a_task_takes_the_waiting_turns_and_gives_back_the_rest():
    m = Machine(spec(has_turn_hook=True))
    task = spec("Task", has_turn_hook=True)
    m.at(1.0, *(t.TurnCommitted(name, name) for name in "abc"))
    (hook,) = only(c.RunTurnHook, m.at(2.0, c.BeginTask(task)))
    assert (hook.behaviour, hook.message.text) == (task.behaviour, "b")
    ended = m.at(
        3.0, c.EndTask(task.behaviour), c.TurnReviewed(task.behaviour, "b", TurnReview("b", False))
    )
    assert only(c.TaskOver, ended) == [c.TaskOver(task.behaviour, "completed")]
    (hook,) = only(c.RunTurnHook, m.at(4.0, c.TurnReviewed(m.spec.behaviour, "a", TurnReview("a"))))
    assert (hook.behaviour, hook.message.text) == (m.spec.behaviour, "c")


def test_the_user_is_away_only_when_it_is_their_turn():
    m = Machine()
    assert m.wakes_at == 15.0
    m.calling_a_tool(1.0)
    assert m.wakes_at == math.inf
    m.at(40.0, c.ToolFinished("call", ToolResult(None)))
    assert only(e.UserIdle, m.at(55.0)) == [e.UserIdle(1)]
    assert m.wakes_at == 70.0


def test_asking_whether_a_time_has_passed_sets_no_timer():
    timers = Timers()
    assert (timers.has_passed(5.0), timers.next) == (False, math.inf)
    assert (timers.due(5.0), timers.next) == (False, 5.0)


def test_a_cool_down_doubles_once_for_faults_that_come_together():
    first = CoolDown().after_fault(0.0).after_fault(1.0)
    assert (first.until, first.after_fault(10.0).until) == (10.0, 30.0)
