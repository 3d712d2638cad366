import pytest
from turn_machine import PLAYING, Machine

from trio_agent.actors.messages.audio import InputEnabled, SpeechEnded, SpeechPaused, SpeechStarted
from trio_agent.actors.messages.caller import CommitTurn, Keypress
from trio_agent.actors.messages.events import OverlappingSpeech, UserTurnDropped
from trio_agent.actors.messages.transcripts import Transcript, TurnAnswer
from trio_agent.actors.messages.turns import (
    AskTurnModel,
    ClearTurn,
    EndTurn,
    FloorView,
    ListeningStopped,
    StopListening,
    TurnAmended,
    TurnAnswered,
)


def dropped(machine):
    return [(time, event.transcript, event.reason) for time, event in machine.made(UserTurnDropped)]


def never(ask):
    return False


def test_the_delay_counts_from_the_true_end_and_a_shorter_pause_joins():
    machine = Machine().says(1, 2, "A table").says(2.3, 3, "for two.").at(9)
    assert machine.commits == [(3.5, "A table for two.")]
    assert machine.is_at_rest


def test_an_answer_about_earlier_words_does_not_end_the_turn():
    machine = Machine({"turn_detection": "model"}).says(1, 2, "One").says(2.3, 3, "two")
    first, second = (ask.question_id for _, ask in machine.made(AskTurnModel))
    machine.at(3.3, TurnAnswered(first, TurnAnswer(1.0)))
    machine.at(3.4, TurnAnswered(second, TurnAnswer(0.0, patience=0.2))).at(9)
    assert machine.commits == [(4.0, "One two")]


def test_an_interim_stands_in_for_a_lost_final_which_then_adds_only_its_new_words():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2, Transcript("my name", False, 1, 2))
    machine.at(2.75, SpeechEnded(1, 2.5)).at(13, Transcript("My name is Al.", True, 1, 2.5))
    assert machine.commits == [(12.0, "my name")]
    assert machine.made(TurnAmended) == [(13, TurnAmended("u_1", "is Al."))]


@pytest.mark.parametrize(("end", "trigger"), [(1.4, None), (1.5, (1.5, "user_speech"))])
def test_a_sound_triggers_by_its_true_length(end, trigger):
    machine = Machine().at(0, PLAYING).at(1.1, SpeechStarted(1)).at(end + 0.06, SpeechPaused(end))
    assert machine.at(end + 0.25, SpeechEnded(1, end)).first_trigger == trigger


def test_slow_words_revive_an_expired_turn_with_its_own_times():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2.25, SpeechEnded(1, 2))
    machine.at(4.25, EndTurn(1, 2.25)).at(5, Transcript("Wait."))
    assert [(t, c.start, c.end) for t, c in machine.decisions if hasattr(c, "source")] == [
        (5, 1, 2)
    ]


def test_an_expiry_that_crossed_new_speech_is_void():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2.25, SpeechEnded(1, 2))
    machine.at(4.25, SpeechStarted(4.15), EndTurn(1, 2.25))
    assert (machine.activity.turn_id, machine.activity.speaking) == (1, True)


def test_a_backchannel_is_dropped_once_it_cannot_be_an_answer():
    machine = Machine(judge=never).at(0, PLAYING).says(2, 2.9, "Mm-hmm.").at(9)
    assert (machine.first_trigger, machine.commits) == (None, [])
    assert dropped(machine) == [(3.9, "Mm-hmm.", "backchannel")]
    assert [event.is_interruption for _, event in machine.made(OverlappingSpeech)] == [False]
    assert machine.is_at_rest


def test_a_backchannel_just_before_the_end_is_an_answer():
    machine = Machine(judge=never).at(0, PLAYING).says(2, 2.4, "Yes.")
    assert machine.at(3, FloorView(previous_played_out=True)).at(9).commits == [(3, "Yes.")]


@pytest.mark.parametrize(
    ("start", "end", "text", "judge", "trigger"),
    [
        (2, 2.4, "No.", lambda ask: ask.transcript is not None, (2.65, "overlap_detector")),
        (2, 3, "That is wrong", never, (3.25, "real_words")),
        (2, 4, "", never, (3.5, "overlap_too_long")),
        (0.5, 1.2, "Yes.", never, (1.0, "user_speech")),
    ],
)
def test_each_way_an_overlap_interrupts(start, end, text, judge, trigger):
    assert Machine(judge=judge).at(0, PLAYING).says(start, end, text).first_trigger == trigger


def test_a_cleared_turns_late_words_never_reach_the_next():
    machine = Machine({"turn_detection": "manual"}).at(1.1, SpeechStarted(1)).at(2, ClearTurn())
    machine.at(2.3, Transcript("Oops.", True, 1, 2)).says(4, 5, "Hello.").at(6, CommitTurn())
    assert dropped(machine) == [(2.3, "Oops.", "cleared")]
    assert machine.commits == [(6, "Hello.")]


def test_turning_input_off_ends_the_sound_and_ignores_the_vad():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2, InputEnabled(False))
    assert not machine.at(3, SpeechStarted(2.9)).activity.speaking


def test_stopping_hands_over_open_words_and_keys_and_then_decides_nothing():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2, Transcript("Bye", False), Keypress("4"))
    machine.at(2.1, StopListening()).says(3, 4, "More.").at(20)
    time, last = machine.decisions[-1]
    assert (time, type(last)) == (2.1, ListeningStopped)
    assert [turn.text for turn in last.trailing] == ["Bye", "[keypad] 4"]
