"""The parts that need no server, on the mock clock."""

import subprocess
import sys

import numpy as np
import pytest
import trio

from trio_agent import ConfigError, events
from trio_agent.transports.livekit import LiveKitAccount, LiveKitRoom
from trio_agent.transports.livekit._captions import Captions
from trio_agent.transports.livekit._playback import PATH_DELAY, Playback

SECOND = np.arange(24000, dtype=np.int16)


async def test_retracting_gives_back_what_has_not_left(autojump_clock):
    playback = Playback((writes := []).append)
    playback.play(SECOND)
    await trio.sleep(0.25)
    assert playback.latency == PATH_DELAY
    assert (playback.retract(), playback.retract()) == (0.75, 0)
    assert writes == [SECOND.tobytes(), None]


async def test_held_audio_goes_on_where_it_stopped_and_counts_as_late(autojump_clock):
    playback = Playback((writes := []).append)
    playback.play(SECOND)
    await trio.sleep(0.5)
    playback.hold(True)
    await trio.sleep(0.5)
    playback.play(SECOND)
    await trio.sleep(1.5)
    assert playback.latency == PATH_DELAY + 2
    playback.hold(False)
    assert writes[1:] == [None, SECOND[12000:].tobytes() + SECOND.tobytes()]
    await trio.sleep(1)
    assert playback.latency == PATH_DELAY + 2
    assert playback.retract() == 0.5
    playback.play(SECOND)
    assert playback.latency == PATH_DELAY


def test_revisions_share_a_segment_and_every_segment_is_finished():
    captions = Captions((sent := []).append)
    for event in [
        events.UserInputTranscribed("", is_final=True),
        events.AgentTranscript("a", "One"),
        events.UserInputTranscribed("wai", is_final=False),
        events.UserInputTranscribed("wai", is_final=False),
        events.AgentTranscript("a", " two"),
        events.UserInputTranscribed("Wait.", is_final=True),
        events.AgentTranscript("b", " Yes?"),
        events.UserInputTranscribed("um", is_final=False),
        events.Closed("hang_up", ()),
    ]:
        captions.show(event)
    ids = list(dict.fromkeys(each.segment_id for each in sent))
    assert [(ids.index(each.segment_id), each.text, each.final) for each in sent] == [
        (0, "One", False),
        (1, "wai", False),
        (0, "One two", False),
        (1, "Wait.", True),
        (0, "One two", True),
        (2, "Yes?", False),
        (3, "um", False),
        (2, "Yes?", True),
        (3, "um", True),
    ]


def test_an_account_is_read_as_people_paste_it(monkeypatch):
    monkeypatch.setenv("LIVEKIT_URL", " https://example.com/\n")
    with pytest.raises(ConfigError, match=r"set LIVEKIT_API_KEY, LIVEKIT_API_SECRET$"):
        LiveKitAccount.from_environment()
    monkeypatch.setenv("LIVEKIT_API_KEY", "key\n")
    monkeypatch.setenv("LIVEKIT_API_SECRET", "hush\r\n")
    account = LiveKitAccount.from_environment(agent_name="desk")
    assert (account.url, account.api_key, account.api_secret) == (
        "wss://example.com",
        "key",
        "hush",
    )
    assert "hush" not in repr(account)


@pytest.mark.parametrize("url", ["", "example.com", "localhost:7880", "ws://host:port", "eyJ.a.b"])
def test_a_wrong_address_is_refused_and_not_repeated(url):
    with pytest.raises(ConfigError, match="must be like wss://") as caught:
        LiveKitRoom(url, "token")
    assert "eyJ" not in str(caught.value)


def test_the_sdk_is_imported_only_when_it_is_used_and_its_lack_is_named():
    program = """
import sys, trio, trio_agent.server
from trio_agent import Agent, ConfigError, Graph, open_session
from trio_agent.transports import LiveKitRoom

room = LiveKitRoom("ws://127.0.0.1:1", "token")
assert "livekit" not in sys.modules
sys.modules["livekit"] = None

async def main():
    off = dict.fromkeys(["vad", "stt", "tts", "turn_model", "overlap"], False)
    try:
        async with open_session(Agent(), room, Graph(llm="scripted", **off)):
            pass
    except ConfigError as error:
        print(error)

trio.run(main)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install '.[livekit]'" in done.stdout, done.stderr
