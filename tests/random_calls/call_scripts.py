"""Draws whole conversations. Times lie on a coarse grid, so that many things happen at once."""

import itertools

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

UNHURRIED = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


def seconds(*choices):
    return st.sampled_from(choices)


def sometimes(values, otherwise=None, one_in=4):
    return st.integers(1, one_in).flatmap(lambda n: values if n == one_in else st.just(otherwise))


GAPS = seconds(2.0, 0.1, 0.3, 0.5, 0.55, 0.6, 0.7, 0.8, 1.0, 1.2, 1.5, 2.5, 3.0, 4.0, 7.0)
DELAYS = seconds(0.2, 0.0, 0.1, 0.5, 1.0, 2.5, 3.0)
FAULTS = st.sampled_from(["retryable", "fatal", "stall"])
LLM_FAULTS = st.sampled_from(["retryable", "fatal", "stall", "blank", "overflow"])
TOOLS = [
    *("look_up", "quiet", "broken", "slow", "hand_off", "ask", "speak", "leave", "unknown"),
    *("report", "ask_in_private", "think", "confirm", "take_code"),
]
ACTIONS = [
    *("say", "text", "interrupt", "keys", "reply", "commit", "clear", "force"),
    *("deaf", "hear", "update_agent", "update_options", "hang_up", "close"),
    *("forget", "play", "swap"),
]
OPTIONS = {
    "turn_detection": st.sampled_from(["model", "stt", "manual", "vad"]),
    "endpointing.min_delay": seconds(0.0, 0.3, 1.2),
    "endpointing.mode": st.just("dynamic"),
    "endpointing.stuck_timeout": st.just(6.0),
    "interruption.enabled": st.sampled_from([False, True]),
    "interruption.min_words": st.integers(2, 3),
    "interruption.min_duration": seconds(0.0, 0.2, 1.0),
    "interruption.resume_false_interruption": st.just(False),
    "interruption.false_interruption_timeout": seconds(0.0, 0.5),
    "interruption.backchannel_boundary": st.sampled_from([[0.0, 0.0], [0.0, 1.0]]),
    "interruption.discard_if_protected": st.just(True),
    "preemptive_generation.enabled": st.just(False),
    "preemptive_generation.preemptive_tts": st.just(True),
    "aec_warmup_duration": st.just(3.0),
    "max_tool_steps": st.integers(0, 1),
    "max_history_items": st.just(4),
    "context.max_tokens": st.just(700),
    "context.summarize": st.just(True),
    "not_understood_message": st.just("pardon"),
    "timeouts.llm_first_token": st.just(2.0),
    "timeouts.stream_idle": st.just(4.0),
    "timeouts.tool": st.just(5.0),
    "timeouts.turn_hook": st.just(1.5),
    "timeouts.close": st.just(3.0),
}


def options(most):
    keys = st.lists(st.sampled_from(list(OPTIONS)), max_size=most, unique=True)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({k: OPTIONS[k] for k in chosen}))


UTTERANCES = st.fixed_dictionaries(
    {
        "gap": GAPS,
        "length": seconds(1.0, 0.1, 0.3, 0.5, 0.8, 2.0, 8.0),
        "words": st.sampled_from([2, 0, 0, 1, 1, 3, 4]),
        "stt_delay": DELAYS,
        "interim": st.booleans(),
        "final": sometimes(st.just(False), True, 9),
        "vad": sometimes(st.just(False), True, 7),
        "complete": st.sampled_from([1.0, 0.0]),
        "overlap": st.sampled_from(["interruption", "backchannel"]),
    }
)
REPLIES = st.fixed_dictionaries(
    {
        "segments": st.lists(st.sampled_from([12, 1, 4, 20]), max_size=2),
        "calls": sometimes(st.lists(st.sampled_from(TOOLS), min_size=1, max_size=3), [], 3),
        "ttft": seconds(0.1, 0.0, 0.5),
        "duration": seconds(0.3, 0.0, 1.5),
        "error": sometimes(LLM_FAULTS, None, 8),
        "cancel_delay": sometimes(st.just(2.0), 0.0),
    }
)
ACTS = st.fixed_dictionaries(
    {
        "at": st.integers(0, 300).map(lambda tenths: tenths / 10),
        "do": st.sampled_from(ACTIONS),
        "protected": sometimes(st.just(True), False, 3),
        "options": options(2),
    }
)
CRASHES = sometimes(st.lists(st.integers(0, 200).map(lambda n: n / 10), max_size=2), [], 6)
SCRIPTS = st.fixed_dictionaries(
    {
        "task_order": st.integers(0, 2**16),
        "user": st.lists(UTTERANCES, min_size=2, max_size=9),
        "reply": st.lists(REPLIES, min_size=3, max_size=9),
        "action": st.lists(ACTS, max_size=4),
        "options": options(4),
        "greeting": st.sampled_from([12, 0, 20]),
        "hook": sometimes(st.sampled_from(["fast", "slow", "say", "stop", "fail", "ask"]), None, 3),
        "tool_delay": seconds(0.0, 0.5, 2.0),
        "can_retract": st.booleans(),
        "min_silence": seconds(0.5, 0.25),
        "stall": sometimes(st.tuples(st.integers(5, 200), seconds(0.3, 1.0, 3.0, 5.0)), None, 4),
        "vad_crashes": CRASHES,
        "stt": st.fixed_dictionaries(
            {"aligned": st.booleans(), "reports_noise": st.booleans(), "fail_at": CRASHES}
        ),
        "tts": st.fixed_dictionaries(
            {
                "ttfb": seconds(0.2, 0.0, 1.0),
                "error": sometimes(FAULTS, None, 7),
                "fail_after": st.integers(0, 2),
                "times": st.integers(1, 5),
                "floats": sometimes(st.just(True), False, 8),
            }
        ),
        "overlap": sometimes(
            st.fixed_dictionaries(
                {"fail_at": sometimes(seconds(0.0, 6.0)), "delay": seconds(0.0, 0.15, 1.0)}
            ),
            {},
            3,
        ),
    }
)


def with_words(drawn):
    """Give every utterance its times, and every word a name that no other has."""
    numbers, end, user = itertools.count(1), 0.0, []

    def words(prefix, count):
        return " ".join(f"{prefix}{next(numbers)}" for _ in range(count))

    final_at = 0.0
    for each in map(dict, drawn["user"]):
        start = round(end + each.pop("gap"), 2)
        end = round(start + each.pop("length"), 2)
        text = words("u", each.pop("words")) or None
        # An STT's transcripts never overtake each other.
        if final_at > end + each["stt_delay"] / 2:
            each |= {"stt_delay": max(each["stt_delay"], final_at - end + 0.01), "interim": False}
        final_at = end + each["stt_delay"]
        user.append({**each, "start": start, "end": end, "text": text})
    replies = []
    for each in map(dict, drawn["reply"]):
        text = [words("a", count) + " " for count in each.pop("segments")]
        calls = [{"name": name} for name in each["calls"]]
        replies.append({**each, "text": text, "calls": calls, "times": 1})
    actions = [
        {**each, "text": words("u" if each["do"] == "text" else "a", 3)}
        for each in sorted(drawn["action"], key=lambda action: action["at"])
    ]
    greeting = words("a", drawn["greeting"])
    start, length = drawn["stall"] or (0, 0)
    stalls = [[start / 10 + 0.01, start / 10 + 0.01 + length]] if length else []
    script = {"user": user, "reply": replies, "action": actions, "greeting": greeting}
    return {**drawn, **script, "stalls": stalls}


scripts = SCRIPTS.map(with_words)
