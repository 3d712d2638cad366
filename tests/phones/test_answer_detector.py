"""The decisions alone: sounds and times go in, and decisions come out at exact times."""

import pytest

from trio_agent.actors.messages.audio import SpeechPaused, SpeechStarted
from trio_agent.actors.messages.transcripts import Transcript
from trio_agent.phones._detector import AnswerDetector, Verdict
from trio_agent.phones._sounds import Beep, BeepBegan, Music

LEAVE = "This is Sam. Please leave a message after the tone."


def speech(start, end, text=None, delay=0.3):
    words = [] if text is None else [(end + delay, Transcript(text, True, start, end))]
    return [(start + 0.05, SpeechStarted(start)), (end + 0.06, SpeechPaused(end)), *words]


def beep(start, end, pitch=1000):
    return [(start + 0.15, BeepBegan(start)), (end + 0.05, Beep(start, end, pitch))]


def decisions(*scripts, **parts):
    detector, made = AnswerDetector(**parts), []

    def decide(now):
        for each in detector.decide(now):
            made.append((round(now, 2), getattr(each, "who", type(each).__name__)))

    decide(0.0)
    sounds = sorted((each for script in scripts for each in script), key=lambda each: each[0])
    for at, sound in [*sounds, (100.0, None)]:
        while detector.deadline <= at:
            decide(detector.deadline)
        if sound is not None:
            detector.hear(sound, at)
            decide(at)
    return made


@pytest.mark.parametrize(
    ("length", "text", "pause", "who"),
    [
        (0.5, "Hello?", 0.7, "human"),
        (1.5, "Acme, good morning.", 1.0, "human"),
        (6.0, "Thanks for calling Acme, you've reached Pam, how may I help you", 0.7, "human"),
        (4.0, "She's not here right now. Would you like to leave a message?", 0.7, "human"),
        (2.5, "I'm driving, can I call you back", 0.7, "human"),
        (5.0, "Guten Tag, Praxis Doktor Weber, Schmidt am Apparat.", 2.0, "human"),
        (2.0, "Hi, you've reached Pam.", 2.0, "human"),
        (5.0, "For sales, press 1. To leave a message, press 2.", 1.5, "menu"),
        (4.0, "All our agents are unavailable at this time. Please hold.", 1.5, "menu"),
        (2.0, "Acme, can you please hold?", 0.7, "human"),
        (4.0, "Leave a message at the tone, or press 1 for more options.", 1.2, "machine"),
        (4.0, "You've reached Acme. We are closed.", 2.5, "machine"),
        (3.0, "Nobody can pick up.", 1.2, "machine"),
        (4.0, "I'm probably asleep, so send me a text.", 2.5, "machine"),
        (3.0, "I'm busy right now, call me back later.", 2.0, "human"),
        (5.0, "It's Sam. I'm abroad until May, and won't get this.", 2.5, "machine"),
        (3.0, "It's Sam. I don't have much time.", 1.0, "human"),
        (12.0, "Hier ist der Anschluss von Familie Weber.", 2.5, "machine"),
        (4.0, "Please state your name and why you're calling.", 1.0, "screening"),
    ],
)
def test_who_it_is_and_how_long_that_takes(length, text, pause, who):
    assert decisions(speech(1, 1 + length, text))[0] == (round(1 + length + pause, 2), who)


def test_one_word_does_not_wait_for_a_slow_transcript_and_a_sentence_does():
    assert decisions(speech(1, 1.5, "Hello?", delay=3)) == [(2.2, "human")]
    assert decisions(speech(1, 3, "Leave a message.", delay=1.4))[0] == (4.4, "machine")


def test_silence_and_a_click_are_nobody():
    assert decisions() == decisions(speech(0.2, 0.3)) == [(3.0, "unknown")]


def test_the_message_follows_the_beep_or_else_the_greeting():
    greeting = speech(1, 4, LEAVE)
    assert decisions(greeting, beep(4.3, 4.8)) == [(5.05, "machine"), (5.05, "StartMessage")]
    assert decisions(greeting, beep(5.5, 6)) == [(5.2, "machine"), (6.25, "StartMessage")]
    assert decisions(greeting) == [(5.2, "machine"), (6.5, "StartMessage")]


def test_a_beep_is_enough_in_any_language_and_with_no_stt():
    wanted = [(5.05, "machine"), (5.05, "StartMessage")]
    assert decisions(speech(1, 4, "Laissez un mot."), beep(4.3, 4.8)) == wanted
    assert decisions(speech(1, 4), beep(4.3, 4.8), has_stt=False) == wanted


def test_a_late_beep_overturns_a_doubtful_verdict_and_not_a_sure_one():
    doubtful = decisions(speech(1, 3, "Hier ist Familie Weber."), beep(4.5, 5))
    assert doubtful == [(4.0, "human"), (5.05, "machine"), (5.25, "StartMessage")]
    assert decisions(speech(1, 3, "Acme, how can I help?"), beep(4.5, 5)) == [(3.7, "human")]


def test_a_beep_that_the_vad_and_the_stt_take_for_speech_is_no_person():
    made = decisions(speech(1, 4, LEAVE), beep(5.5, 6), speech(5.5, 6.04, "Beep.", delay=0.6))
    assert made == [(5.2, "machine"), (6.25, "StartMessage")]


def test_a_tone_that_has_words_is_a_voice():
    hello, more = speech(1, 1.5, "Hello?") + beep(1, 1.5), speech(2, 4, "Pam here.") + beep(2, 4)
    assert decisions(hello) == [(2.2, "human")]
    assert decisions(hello, more) == [(5.0, "human")]


def test_tones_before_a_person_are_not_a_machine():
    assert decisions(beep(0.2, 0.5), speech(1, 1.5, "Hello?")) == [(2.2, "human")]
    assert decisions(beep(0.2, 1.2, pitch=425))[0][1] == "unknown"
    assert decisions(beep(0.2, 0.6)) == [(3.1, "machine"), (3.1, "StartMessage")]


@pytest.mark.parametrize("more", [beep(7, 7.5), speech(6.7, 7, "At the tone") + beep(7.2, 7.5)])
def test_a_message_that_began_too_soon_starts_again(more):
    made = decisions(speech(1, 4, LEAVE), more)
    assert [what for _, what in made] == ["machine", "StartMessage", "StopMessage", "StartMessage"]
    assert made[-1][0] == 7.75


def test_a_person_picks_up_before_or_during_the_message():
    greeting = speech(1, 4, LEAVE)
    assert decisions(greeting, speech(5.5, 6, "Hello?"))[1:] == [(6.7, "human")]
    assert decisions(greeting, beep(4.3, 4.8), speech(7, 7.5, "Hello?"))[2:] == [(7.8, "human")]
    assert decisions(greeting, beep(4.3, 4.8), speech(7, 8, "I'm here."))[2:] == [(8.5, "human")]


@pytest.mark.parametrize("text", ["", "The mailbox is nearly full."])
def test_noise_and_the_machines_own_words_do_not_stop_the_message(text):
    assert len(decisions(speech(1, 4, LEAVE), beep(4.3, 4.8), speech(7, 8, text))) == 2


def test_a_greeting_that_began_like_a_person_is_caught_at_its_beep():
    hello, rest = speech(1, 1.5, "Hello?"), speech(3, 6, f"Just kidding. {LEAVE}")
    assert [what for _, what in decisions(hello, rest, beep(6.5, 7))] == [
        "human",
        "machine",
        "StartMessage",
    ]
    assert decisions(hello, speech(3, 6, "I'll call you back."), beep(6.5, 7)) == [(2.2, "human")]


def test_a_greeting_that_goes_on_before_it_can_have_heard_us_is_judged_again():
    hello, rest = speech(1, 1.5, "Hello."), "This is Sam. I'll return your call."
    assert decisions(hello, speech(2.4, 6, rest))[:2] == [(2.2, "human"), (8.5, "machine")]
    assert decisions(hello, speech(2.4, 6, "This is Sam."), beep(6.5, 7))[1] == (7.05, "machine")
    assert decisions(hello, speech(2.4, 6, "This is Sam.")) == [(2.2, "human")]
    assert decisions(hello, speech(3, 6, rest)) == [(2.2, "human")]


def test_after_a_screener_its_thanks_are_ignored_and_the_owner_is_awaited():
    asks = speech(1, 4, "Record your name, and I'll see if this person is available.")
    thanks = speech(9, 11, "Thanks. Please stay on the line.")
    assert decisions(asks, thanks, speech(25, 25.5, "Hello?"))[1:] == [(26.2, "human")]
    assert decisions(asks, thanks, speech(25, 28, LEAVE))[1] == (29.2, "machine")
    assert decisions(asks)[1:] == [(50.0, "unknown")]


def test_music_is_waited_out():
    playing = [(0.2, SpeechStarted(0.1)), (1.6, Music(True, 0.1)), (80.5, Music(False, 80))]
    assert decisions(playing, speech(81, 81.5, "Hello?")) == [(82.2, "human")]


def test_an_opening_that_never_ends_is_bounded():
    assert decisions([(1.05, SpeechStarted(1))]) == [(21.0, "unknown")]


def test_words_alone_serve_where_there_is_no_vad():
    assert decisions([(1.5, Transcript("Hello?"))], has_vad=False) == [(2.2, "human")]


def test_only_a_person_presses_a_key_in_the_opening():
    detector = AnswerDetector()
    assert detector.hear_key(1.0) == [Verdict("human", "a key or typed text")]
    assert detector.hear_key(2.0) == []
