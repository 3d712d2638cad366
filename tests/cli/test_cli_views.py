import json
import re

import pytest

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages import events as e
from trio_agent.actors.messages.chat import ChatMessage
from trio_agent.cli.common import parse_settings
from trio_agent.cli.views import JsonView, LiveView, PlainView, TypingView

HOSTILE = "a\x1b]0;title\x07b\x9b2J\nc\u202e"


def said(role, text, t=0.0, **fields):
    return e.ConversationItemAdded(ChatMessage(role, text, **fields), t=t)


def show(view, *events):
    return "".join(map(view.render, events))


def test_a_paused_answer_is_shown_in_the_order_it_was_heard():
    output = show(
        PlainView(),
        said("user", "Why?", t=1),
        e.AgentTranscript("s", "Light "),
        e.AgentTranscript("s", "scatters "),
        e.PlaybackPaused("s", "voice", t=3),
        e.PlaybackResumed("s", "no words", t=5),
        e.AgentTranscript("s", "in "),
        said("assistant", "Light scatters in", 6, interrupted=True, metrics={"e2e_latency": 0.8}),
        e.Closed("hang_up", (), t=7),
    )
    assert output.splitlines() == [
        "   1.0  user   Why?",
        "   3.0  agent  Light scatters ...",
        "   3.0         (paused)",
        "   5.0         (resumed)",
        "   6.0  agent  in",
        "   6.0         (cut off)",
        "   6.0         (latency 0.80 s)",
        "   7.0         (call ended: hang_up)",
    ]


def test_words_cut_at_a_pause_are_not_shown_twice():
    output = show(
        PlainView(),
        e.AgentTranscript("s", "Light scatters"),
        e.PlaybackPaused("s", "voice"),
        said("assistant", "Light", interrupted=True),
    )
    assert output.count("Light") == 1


@pytest.mark.parametrize("make", [PlainView, JsonView, lambda: LiveView(colour=False)])
def test_control_characters_never_reach_the_terminal(make):
    output = show(
        make(),
        e.UserInputTranscribed(HOSTILE, False),
        said("user", HOSTILE),
        e.AgentTranscript("s", HOSTILE),
        e.ErrorOccurred(HOSTILE, HOSTILE, True),
        e.Closed(HOSTILE, ()),
    )
    assert "title" in output
    assert not re.search("[\x1b\x07\x9b\u202e]|\nc", output.replace("\r\x1b[K", ""))


def test_json_keeps_the_text_whole():
    assert json.loads(show(JsonView(), said("user", HOSTILE)))["item"]["text"] == HOSTILE


def test_the_status_line_fits_one_row_and_goes_at_the_end(monkeypatch):
    monkeypatch.setenv("COLUMNS", "45")
    view = LiveView(colour=False)
    show(view, e.AgentStateChanged("initializing", "listening"))
    show(view, e.UserStateChanged("listening", "speaking"))
    status = view.render(e.UserInputTranscribed("一二三四五六七八九十", False))
    assert status == "\r\x1b[K[agent listening | user speaking] 六七八九十"
    assert view.render(e.UserIdle(1)) == ""
    assert view.render(e.Closed("hang_up", ())).endswith("(call ended: hang_up)\n")


def test_settings_are_toml_or_plain_text():
    pairs = [
        "interruption.enabled=False",
        "endpointing.min_delay = .4",
        "turn_detection=vad",
        "interruption.backchannel_boundary=[0, 1.5]",
        "error_message=Sorry: 1=2",
    ]
    assert list(parse_settings(pairs).values()) == [False, 0.4, "vad", (0, 1.5), "Sorry: 1=2"]


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("min_words", "must be KEY=VALUE"),
        ("min_words=2", "unknown option 'min_words'.*interruption.min_words"),
        ("max_tool_steps=many", "must be a whole number"),
        ("keypad_timeout=nan", "must be a number"),
    ],
)
def test_a_bad_setting_is_explained(pair, message):
    with pytest.raises(ConfigError, match=f"--set: .*{message}"):
        parse_settings([pair])


def test_typing_gets_a_prompt_after_a_greeting_and_no_echo():
    view = TypingView(colour=False)
    view.render(e.AgentStateChanged("initializing", "listening"))
    greeting = view.render(said("assistant", "Hi!", metrics={"e2e_latency": 0.1}))
    assert greeting == "\r\x1b[K   0.0  agent  Hi!\n        you    "
    assert view.render(said("user", "typed")) == ""
