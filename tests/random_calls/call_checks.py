"""What must hold of every call. The checks use the script, the events and the audio alone."""

import itertools
import math
from collections import Counter

import numpy as np
from call_runner import live_options
from marked_audio import RATE, WINDOW, WORD

from trio_agent.providers.scripted._base import after_stalls

INSTANT = 1e-4
TASKS = ("Question", "AskYesNo", "AskCode")
MASK = "[private]"
NOTICED = 0.28
"""How long the mic takes to call a 0.1 s frame late."""
EDGE = 0.02
"""A fade and one window of marks: closer to a word's end than this, the audio cannot tell."""


def of_type(call, *kinds):
    return [event for event in call.events if event.type in kinds]


def messages(call, role):
    history = call.events[-1].history
    return [item for item in history if item.type == "message" and item.role == role]


def action_times(call, *kinds):
    return [action["at"] for action in call.script["action"] if action["do"] in kinds]


def values_of(call, key, default):
    """Every value that an option may have had."""
    updates = [
        live_options(each) for each in call.script["action"] if each["do"] == "update_options"
    ]
    first = call.script["options"].get(key, default)
    return [first, *(each[key] for each in updates if key in each)]


def arrives(call, time):
    return after_stalls(time, call.script.get("stalls", ()))


def final_at(call, utterance):
    return arrives(call, utterance["end"] + utterance["stt_delay"])


def closing_from(call):
    if call.events[-1].reason == "error":
        return [e.t for e in of_type(call, "error") if not e.recoverable][3]
    return call.events[-1].t if call.close_asked_at is None else call.close_asked_at


def nothing_crashes(call):
    assert not call.crashes, repr(call.crashes)
    sources = {"llm", "tts", "stt", "vad", "on_user_turn_completed", "tool", "summary"}
    if any(values_of(call, "context.max_tokens", 0)):
        sources.add("context")  # The tools and a long turn may not fit, and that is reported.
    for error in of_type(call, "error"):
        assert error.source in sources and "output" not in error.message, error


def every_word_is_committed_once_or_dropped(call):
    kept = [message.text for message in messages(call, "user")]
    dropped = of_type(call, "user_turn_dropped")
    could_be = {
        "backchannel": call.script["stt"]["aligned"],
        "cleared": action_times(call, "clear"),
        "protected": any(values_of(call, "interruption.discard_if_protected", False)),
        "too_few_words": any(values_of(call, "interruption.min_words", 0)),
    }
    assert all(could_be[event.reason] for event in dropped), f"no cause for {dropped}"
    counts = Counter(" ".join(kept + [event.transcript for event in dropped]).split())
    doubled = [word for word, count in counts.items() if count > 1 and word.startswith("u")]
    assert not doubled, f"counted twice: {doubled}"
    until, deaf_from = (
        closing_from(call) - INSTANT,
        min(action_times(call, "deaf"), default=math.inf),
    )
    owed = [
        each["text"]
        for each in call.script["user"]
        if each["text"]
        and each.get("final", True)
        and each["start"] < deaf_from - INSTANT
        # A crashed STT's transcript comes after the restart.
        and final_at(call, each) + 2.1 * len(call.script["stt"]["fail_at"]) < until
    ]
    owed += [a["text"] for a in call.script["action"] if a["do"] == "text" and a["at"] < until]
    owed += [e.transcript for e in of_type(call, "user_input_transcribed") if e.is_final]
    lost = [word for word in " ".join(owed).split() if word not in counts and word != MASK]
    # What a private task heard is not kept, even as the late end of a turn from before it.
    assert not lost or MASK in counts or MASK in owed, f"lost: {lost}"


def words_at(places):
    return ((places + WINDOW // 2) // WORD).tolist()


def played(call):
    """The time and the word of each known stretch of output, and how far each word got."""
    closed = [e.t for e in of_type(call, "playback_finished") if e.reason == "closed"]
    if closed:
        call.ear.hang_up(closed[0])
    times, places = call.ear.decode()
    reached = np.zeros(len(call.tts.words) + 1, int)
    words = np.array(words_at(places), int)
    np.maximum.at(reached, words, np.minimum(places + WINDOW - words * WORD, WORD))
    return times, places, reached[:-1] / RATE


def history_holds_the_words_that_played(call):
    _, places, reached = played(call)
    stored = " ".join(message.text for message in messages(call, "assistant")).split()
    order = dict.fromkeys(words_at(places))
    whole = [call.tts.words[n] for n in order if reached[n] >= WORD / RATE - EDGE]
    gives_way = [e for e in of_type(call, "playback_finished") if e.interrupted]
    doubtful = sum(-e.playback_position % (WORD / RATE) < 1.5 * EDGE for e in gives_way)
    remaining = iter(whole)
    shown = [word for word in stored if word != MASK]
    assert all(word in remaining for word in shown), f"stored {stored}, but played {whole}"
    assert len(whole) - len(stored) <= doubtful or MASK in stored, (
        f"played {whole}, but stored {stored}"
    )


def playing_spans(call):
    spans, open_span = [], None
    kinds = ("playback_started", "playback_resumed", "playback_paused", "playback_finished")
    for event in of_type(call, *kinds):
        if event.type in kinds[:2]:
            assert open_span is None, f"{event} while {open_span} plays"
            open_span = event
        elif open_span is not None:
            assert event.speech_id == open_span.speech_id, f"{event} while {open_span} plays"
            spans.append((open_span.t, event.t))
            open_span = None
    assert open_span is None
    return spans


def audio_plays_only_when_it_is_said_to(call):
    frames = [(start, start + len(samples)) for start, samples in call.ear.frames if len(samples)]
    for (_, end), (start, _) in itertools.pairwise(frames):
        assert start >= end - 1, f"two frames overlap at {start / RATE}"
    times, places, _ = played(call)
    late = EDGE + (0 if call.ear.can_retract else call.ear.lead)
    allowed = np.zeros(len(times), bool)
    for start, end in playing_spans(call):
        allowed |= (times >= start - EDGE) & (times <= end + late)
    assert allowed.all(), f"audio at {times[~allowed][0]}, when nothing should play"
    runs = [word for word, _ in itertools.groupby(words_at(places))]
    # A resume plays its fade again, which may reach back into the word before.
    forward = [b for a, b in itertools.pairwise([None, *runs]) if a is None or b != a - 1]
    repeats = [w for w, n in Counter(w for w, _ in itertools.groupby(forward)).items() if n > 1]
    assert not repeats, f"speeches mixed at {[call.tts.words[n] for n in repeats]}"


def sounds(call):
    """From each start event of the VAD to its end event."""
    spans, silence = [], call.script["min_silence"]
    for each in (utterance for utterance in call.script["user"] if utterance["vad"]):
        if spans and each["start"] < spans[-1][1] - INSTANT:
            spans[-1][1] = each["end"] + silence
        else:
            spans.append([each["start"] + 0.05, each["end"] + silence])
    return [[arrives(call, start), arrives(call, end)] for start, end in spans]


def no_speech_starts_over_the_user(call):
    if is_manual(call) or call.script["vad_crashes"]:
        return
    until = min([closing_from(call), *action_times(call, "deaf", "clear")])
    until = min(
        until,
        call.script["user"][0]["start"] + min(values_of(call, "endpointing.stuck_timeout", 30)),
    )
    starts = [e for e in of_type(call, "playback_started") if e.reason != "next_segment"]
    if not action_times(call, "update_options"):
        starts += of_type(call, "playback_resumed")
    for event, (start, end) in itertools.product(starts, sounds(call)):
        assert not start + INSTANT < event.t < min(end, until) - INSTANT, f"over the user: {event}"


def every_pause_ends(call):
    assert call.events[-1].reason != "never_settled"
    heard = [end for _, end in sounds(call)]
    heard += [final_at(call, each) for each in call.script["user"]]
    patience = max(values_of(call, "timeouts.stream_idle", 10)) + 3 + INSTANT
    for pause in of_type(call, "playback_paused"):
        ends = of_type(call, "playback_resumed", "playback_finished")
        end = next(e for e in ends if e.speech_id == pause.speech_id and e.t >= pause.t)
        speaking = any(start <= end.t <= stop for start, stop in sounds(call))
        last_heard = max([pause.t, *(time for time in heard if time <= end.t + INSTANT)])
        assert speaking or end.t - last_heard <= patience, f"{pause} lasted until {end.t}"


def every_turn_is_answered_superseded_or_explained(call):
    if call.script["hook"] in ("stop", "ask"):
        return
    turns = messages(call, "user")
    changes = of_type(call, "conversation_item_added", "conversation_item_updated")
    if not turns or call.close_asked_at is not None or call.events[-1].reason == "error":
        return
    # Each turn but the last is superseded, so the last must be answered.
    at = next(event.t for event in changes if event.item.id == turns[-1].id)
    if at == call.events[-1].t and is_manual(call):
        return
    if any(getattr(e.item, "new_agent", "") in TASKS for e in changes):
        return
    if any(time >= at - INSTANT for time in action_times(call, "interrupt", "force")):
        return
    dropped_later = any(event.t >= at for event in of_type(call, "user_turn_dropped"))
    asked = [r for r, _ in call.requests if any(item.id == turns[-1].id for item in r.items)]
    assert asked or dropped_later, f"no request saw {turns[-1]}"


def the_caller_never_waits_without_a_reason(call):
    """After each turn the agent speaks, or an event says why not, before any deadline is over."""
    explanations = of_type(
        call, "playback_started", "reply_skipped", "error", "tool_started", "close"
    )
    if call.script["hook"] in ("say", "ask"):
        return  # The hook speaks before its turn is stored.
    keys = ("timeouts.llm_first_token", "timeouts.turn_hook", "timeouts.tts_first_audio")
    bound = sum(max(values_of(call, key, 15 if "hook" in key else 10)) for key in keys)
    heard_until = max(final_at(call, each) for each in call.script["user"])
    for turn in of_type(call, "conversation_item_added"):
        if getattr(turn.item, "role", None) == "user":
            # A turn is stored only after a protected speech, which may have begun since it ended.
            ended = turn.item.metrics.get("stopped_speaking_at", turn.t)
            if any(ended < each.t < turn.t for each in of_type(call, "playback_started")):
                continue
            reason = next(event for event in explanations if event.t >= turn.t - INSTANT)
            assert reason.t <= max(turn.t, heard_until) + bound, f"nothing followed {turn}"
            is_unexplained = reason.type == "close" and reason.reason == "end_of_input"
            assert not is_unexplained or reason.t <= turn.t + INSTANT, f"no answer to {turn}"


def no_turn_ends_on_unheard_time(call):
    """While the line is stalled, a turn can end only if its silence was heard before that."""
    if is_manual(call) or action_times(call, "commit") or "stuck_timeout" in str(call.script):
        return
    least = min(values_of(call, "endpointing.min_delay", 0.3))
    commits = [e for e in of_type(call, "metrics_collected") if e.metrics.type == "eou_metrics"]
    for event, (start, end) in itertools.product(commits, call.script.get("stalls", ())):
        if start + NOTICED < event.t < end:
            ended = event.t - event.metrics.end_of_utterance_delay
            assert ended + least <= start + INSTANT, f"{event} in a stall from {start}"


def a_private_task_shows_the_model_none_of_its_words(call):
    changes = of_type(call, "privacy_changed")
    spans = [(a.t, b.t) for a, b in itertools.pairwise([*changes, call.events[-1]]) if a.private]
    secret = {
        word
        for each, (start, end) in itertools.product(call.script["user"], spans)
        if start < each["start"] and final_at(call, each) < end
        for word in (each["text"] or "").split()
    }
    shown = [getattr(item, "text", "") for request, _ in call.requests for item in request.items]
    shown += [str(event.to_dict()).replace("'", " ") for event in call.events]
    assert not secret & set(" ".join(shown).split())


def an_undisturbed_reply_is_heard(call):
    asked = of_type(call, "llm_request")
    if (
        not asked
        or call.close_asked_at is not None
        or call.script["hook"]
        or of_type(call, "error")
    ):
        return
    request, text = call.requests[-1]
    committed = {message.id for message in messages(call, "user")}
    if asked[-1].preemptive and (request.items[-1].id not in committed or is_manual(call)):
        return
    added = (each for each in of_type(call, "conversation_item_added") if each.t >= asked[-1].t)
    if asked[-1].preemptive and any(getattr(e.item, "old_agent", "") in TASKS for e in added):
        return  # The turn was a task's answer, which takes the place of the early reply.
    disturbances = [action["at"] + 2 for action in call.script["action"]]
    disturbances += [final_at(call, each) for each in call.script["user"] if each["text"]]
    cuts_on_noise = False in values_of(call, "interruption.resume_false_interruption", True)
    if max(disturbances, default=0) <= asked[-1].t + INSTANT and not cuts_on_noise:
        heard = " ".join(message.text for message in messages(call, "assistant"))
        assert " ".join("".join(text).split()) in heard, f"{text} was never heard"


def is_manual(call):
    return "manual" in values_of(call, "turn_detection", "vad")


def a_turn_starts_after_the_last_resume(call):
    """Unless its first words were spoken before it."""
    spoken_at = {
        each["text"].split()[0]: each["start"] for each in call.script["user"] if each["text"]
    }
    until = closing_from(call) - INSTANT
    resumes = [e.t for e in of_type(call, "agent_false_interruption") if e.t < until]
    if action_times(call, "deaf", "clear") or "endpointing.stuck_timeout" in str(call.script):
        return
    if is_manual(call):
        return  # Such a turn lasts until it is committed, across any resume.
    for message in (each for each in messages(call, "user") if each.metrics):
        first_word = spoken_at.get(message.text.split()[0])
        is_announced = any(
            each["start"] == first_word and each["vad"] for each in call.script["user"]
        )
        if is_announced and not call.script["vad_crashes"]:
            resumed = max((time for time in resumes if time < first_word - INSTANT), default=0)
            assert message.metrics["started_speaking_at"] >= resumed - 0.05 - INSTANT, message


def every_handle_resolves(call):
    for handle in call.handles:
        assert handle.outcome in ("played", "cut", "dropped", "failed")
        if call.close_asked_at is None and call.events[-1].reason == "end_of_input":
            late = any(e.t >= call.events[-1].t - 3 for e in of_type(call, "tool_started"))
            assert handle.reason != "closed" or late or in_a_task(call), (
                f"{handle} was left waiting"
            )


def in_a_task(call):
    handoffs = [item for item in call.events[-1].history if item.type == "agent_handoff"]
    return handoffs[-1].old_agent in TASKS


def every_call_has_one_output_and_runs_once(call):
    history = call.events[-1].history
    calls = [item.call_id for item in history if item.type == "function_call"]
    outputs = [item.call_id for item in history if item.type == "function_call_output"]
    assert sorted(calls) == sorted(outputs) and len(set(calls)) == len(calls)
    assert set(call.tool_runs) <= set(calls) and max(call.tool_runs.values(), default=1) == 1
    names = {item.call_id: item.name for item in history if item.type == "function_call"}
    for item in history:
        if item.type == "function_call_output" and "cancelled" in item.output:
            assert names[item.call_id] == "slow", "a tool that did not opt in was cancelled"


def results_reach_the_model(call):
    history = call.events[-1].history
    handed_off = sum(item.type == "agent_handoff" for item in history) > 1
    if handed_off or call.close_asked_at is not None or call.events[-1].reason == "error":
        return
    if action_times(call, "interrupt", "force") or is_manual(call):
        return
    seen = {item.id for request, _ in call.requests for item in request.items}
    unseen = [i for i in history if getattr(i, "output", None) == "found" and i.id not in seen]
    assert not unseen or 4 in values_of(call, "max_history_items", 200), f"never seen: {unseen}"


def turns_follow_each_other(call):
    spoken = [message.metrics for message in messages(call, "user") if message.metrics]
    for before, after in itertools.pairwise(spoken):
        assert after["started_speaking_at"] >= before["stopped_speaking_at"] - INSTANT
    assert all(each["started_speaking_at"] <= each["stopped_speaking_at"] for each in spoken)


def speaking_means_audio(call):
    changes, spans = of_type(call, "agent_state_changed"), playing_spans(call)
    for change, following in itertools.pairwise(changes):
        assert following.old_state == change.new_state
        middle = (change.t + following.t) / 2
        if following.t - change.t > 2 * EDGE + call.ear.lead * 2 and middle < closing_from(call):
            lasting = [(start, end) for start, end in spans if end - start > INSTANT]
            plays = any(start - INSTANT <= middle <= end + INSTANT for start, end in lasting)
            stalls = plays and call.script["tts"]["error"] == "stall"
            assert stalls or plays == (change.new_state == "speaking"), f"{change}, at {middle}"


def close_is_bounded_and_clean(call):
    assert [event.type for event in call.events].index("close") == len(call.events) - 1
    assert all(a.t <= b.t for a, b in itertools.pairwise(call.events))
    if call.close_asked_at is not None:
        assert (
            call.events[-1].t
            <= call.close_asked_at + max(values_of(call, "timeouts.close", 30)) + INSTANT
        )
    assert call.over_at <= call.events[-1].t + 2 + INSTANT
    assert call.tasks_left == 0


CHECKS = [
    nothing_crashes,
    close_is_bounded_and_clean,
    every_word_is_committed_once_or_dropped,
    audio_plays_only_when_it_is_said_to,
    history_holds_the_words_that_played,
    no_speech_starts_over_the_user,
    every_pause_ends,
    every_turn_is_answered_superseded_or_explained,
    the_caller_never_waits_without_a_reason,
    no_turn_ends_on_unheard_time,
    a_private_task_shows_the_model_none_of_its_words,
    an_undisturbed_reply_is_heard,
    a_turn_starts_after_the_last_resume,
    every_handle_resolves,
    every_call_has_one_output_and_runs_once,
    results_reach_the_model,
    turns_follow_each_other,
    speaking_means_audio,
]


def timeline(call):
    lines = []
    for event in call.events:
        fields = event.to_dict()
        if event.type not in ("metrics_collected", "agent_transcript"):
            item = fields.pop("item", {})
            fields |= {key: item[key] for key in item if key not in ("id", "metrics", "type")}
            fields.pop("history", None), fields.pop("item_id", None)
            lines.append(f"{fields.pop('t'):8.3f} " + " ".join(map(str, fields.values())))
    return "\n".join(lines)


def check_call(call):
    for check in CHECKS:
        try:
            check(call)
        except AssertionError as error:
            error.add_note(f"{check.__name__} failed in this call:\n{timeline(call)}")
            raise
