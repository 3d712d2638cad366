import pytest
from turn_machine import PAUSED, PLAYING, Machine

from trio_agent.actors.messages.audio import InputEnabled, SpeechEnded, SpeechPaused, SpeechStarted
from trio_agent.actors.messages.caller import CommitTurn, Keypress
from trio_agent.actors.messages.events import (
    OverlappingSpeech,
    UserInputTranscribed,
    UserTurnDropped,
)
from trio_agent.actors.messages.transcripts import Transcript, TurnAnswer
from trio_agent.actors.messages.turns import (
    AskTurnModel,
    ClearTurn,
    EndTurn,
    FloorView,
    ListeningStopped,
    NoWordsHeard,
    StopListening,
    TurnAmended,
    TurnAnswered,
    TurnCommitted,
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


def test_a_half_heard_last_word_does_not_make_the_late_final_repeat_the_rest():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2, Transcript("a table for sev", False, 1, 2))
    machine.at(2.75, SpeechEnded(1, 2.5)).at(13, Transcript("A table for seven.", True, 1, 2.5))
    assert machine.made(TurnAmended) == [(13, TurnAmended("u_1", "seven."))]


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


def test_a_graceful_stop_waits_for_the_final_that_is_owed():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2.25, SpeechEnded(1, 2), StopListening(2.0))
    machine.at(3, Transcript("Bye.", True, 1, 2))
    ((time, stopped),) = machine.made(ListeningStopped)
    assert (time, [turn.text for turn in stopped.trailing]) == (3, ["Bye."])


@pytest.mark.parametrize(("later", "stops_at"), [((), 4), ((StopListening(),), 3)])
def test_that_wait_ends_at_its_limit_or_with_a_hang_up(later, stops_at):
    machine = Machine().at(1.1, SpeechStarted(1)).at(2, StopListening(2.0)).at(3, *later).at(9)
    assert [time for time, _ in machine.made(ListeningStopped)] == [stops_at]


@pytest.mark.parametrize(
    ("keys", "texts"), [("#", ["#"]), ("12#", ["12"]), ("*#3##", ["*", "3", "#"])]
)
def test_a_hash_ends_digits_and_is_a_turn_when_alone(keys, texts):
    machine = Machine().at(1, *map(Keypress, keys)).at(9)
    assert machine.commits == [(1, f"[keypad] {text}") for text in texts]


@pytest.mark.parametrize("times", [(), (4.8, 5)])
@pytest.mark.parametrize("spoke_before", [False, True])
def test_a_stray_interim_neither_stops_the_agent_nor_makes_a_turn(times, spoke_before):
    machine = Machine().says(1, 2, "Go on.") if spoke_before else Machine()
    machine.at(3, PLAYING)
    before = len(machine.decisions)
    machine.at(5, Transcript("the", False, *times)).at(5.5, Transcript("the", False, *times)).at(40)
    assert {type(each) for _, each in machine.decisions[before:]} == {UserInputTranscribed}


def test_words_that_the_vad_missed_count_once_a_second_transcript_bears_them_out():
    machine = Machine().at(0, PLAYING).at(5, Transcript("wait", False))
    assert machine.at(5.3, Transcript("wait a", False)).first_trigger == (5.3, "transcript")


@pytest.mark.parametrize(("end", "reports"), [(1.2, []), (2, [(2.25, NoWordsHeard(1, 1, 2))])])
def test_speech_without_words_is_reported_but_a_click_is_not(end, reports):
    assert Machine().says(1, end, "").at(9).made(NoWordsHeard) == reports


def test_speech_that_the_stt_never_answers_is_reported_when_it_expires():
    machine = Machine().at(1.1, SpeechStarted(1)).at(2.25, SpeechEnded(1, 2))
    assert machine.at(4.25, EndTurn(1, 2.25)).made(NoWordsHeard) == [(4.25, NoWordsHeard(1, 1, 2))]


def test_a_noise_after_the_words_does_not_start_the_delay_again():
    machine = Machine({"endpointing.min_delay": 1.0}).says(1, 2, "Hello.").says(2.4, 2.6, "").at(9)
    assert [(time, each.end) for time, each in machine.made(TurnCommitted)] == [(3, 2)]


@pytest.mark.parametrize(("text", "teaches"), [("for two.", True), ("Yeah.", False)])
@pytest.mark.parametrize("reply_at", [2.6, 3.5])
def test_cutting_into_the_start_of_the_reply_teaches_the_pause(reply_at, text, teaches):
    machine = Machine({"endpointing.mode": "dynamic", "endpointing.alpha": 0.5})
    machine.says(1, 2, "A table").at(reply_at, FloorView("speech_1", "playing", since=reply_at))
    start = reply_at + 0.15
    machine.says(start, start + 0.3, text).at(start + 0.6, FloorView()).says(10, 11, "Thanks.")
    delay = 0.25 + (start - 2) / 2 if teaches else 0.5
    assert machine.at(20).commits[-1] == (pytest.approx(11 + delay), "Thanks.")


@pytest.mark.parametrize("later", ["multi", "und", None, "en"])
def test_the_detected_language_outlasts_a_final_that_does_not_tell(later):
    machine = Machine({"turn_detection": "model"}, language="multi")
    machine.at(1, Transcript("Bonjour madame", language="fr"))
    machine.at(1.2, Transcript("OK" if later == "en" else "je voudrais", language=later))
    assert [ask.language for _, ask in machine.made(AskTurnModel)] == ["fr", "fr"]


def by_words(ask):
    return None if ask.transcript is None else "yeah" not in ask.transcript.text.lower()


@pytest.mark.parametrize(("final", "commits"), [("Yeah.", []), ("Yet.", [(3.0, "Yet.")])])
def test_a_guess_from_an_interim_only_pauses_and_the_final_decides(final, commits):
    machine = Machine(judge=by_words).at(0, PLAYING).at(2.1, SpeechStarted(2))
    machine.at(2.3, Transcript("Yet", False, 2, 2.3)).at(2.3, PAUSED)
    machine.at(2.75, SpeechEnded(2, 2.5), Transcript(final, True, 2, 2.5))
    assert machine.first_trigger == (2.3, "overlap_detector")
    assert (machine.activity.turn_id is None) == (not commits)
    assert machine.at(9).commits == commits
    assert [event.is_interruption for _, event in machine.made(OverlappingSpeech)] == [
        bool(commits)
    ]


def test_a_run_of_backchannels_is_one_through_its_pause_and_its_resume():
    machine = Machine(judge=by_words).at(0, PLAYING).at(2.1, SpeechStarted(2)).at(3.6, PAUSED)
    # Its words are slow, so the next sound begins in the pause.
    machine.at(4.25, SpeechEnded(2, 4)).at(4.4, SpeechStarted(4.3))
    machine.at(4.5, Transcript("Yeah. Yeah.", True, 2, 4))
    machine.at(4.85, SpeechEnded(4.3, 4.6), Transcript("Yeah.", True, 4.3, 4.6))
    assert machine.activity.turn_id is None
    machine.at(4.85, FloorView("speech_1", "playing", since=4.85)).says(5, 5.6, "Yeah.").at(12)
    assert (machine.first_trigger, machine.commits) == ((3.5, "overlap_too_long"), [])
    assert [text for _, text, _ in dropped(machine)] == ["Yeah. Yeah.", "Yeah.", "Yeah."]
