"""Users' own actors: those that watch an edge, and those that stand in one."""

import json

import numpy as np
import pytest
import trio

from trio_agent import (
    AudioFrame,
    ConfigError,
    Flush,
    Graph,
    ProviderError,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
)
from trio_agent.actors import mic, overlap, turn_model
from trio_agent.actors.topology import EDGES
from trio_agent.cli import main
from trio_agent.providers.scripted import ScriptedTTS
from trio_agent.testing import Reply, Utterance, open_simulation, simulate

HI = Utterance(start=1, end=2, text="Hi.")
CALL = {"user": [HI], "reply": [Reply(text="One two. Three.")], "call": {"audio": True}}
LINES = ["user: Hi.", "assistant: One two. Three."]
APOLOGY = "assistant: Sorry, something went wrong."
IN_LINE = ["user_audio", "transcripts", "reply_text", "reply_audio"]


def collector(seen):
    async def collect(inbox):
        async for message in inbox:
            seen.append(message)

    return collect


async def test_each_edge_shows_its_own_messages(autojump_clock):
    seen = {name: [] for name, edge in EDGES.items() if edge.watchable}
    result = await simulate(CALL, watch={name: collector(seen[name]) for name in seen})
    assert result.lines == LINES and seen["events"] == result.events
    assert [type(each) for each in seen["voice"]] == [SpeechStarted, SpeechPaused, SpeechEnded]
    assert [each.text for each in seen["transcripts"] if each.is_final] == ["Hi."]
    assert [each.strip() for each in seen["reply_text"]] == ["One two.", "Three."]
    assert {each.sample_rate for each in seen["user_audio"]} == {16000}
    for edge in ("reply_audio", "heard_audio"):
        assert sum(each.duration for each in seen[edge]) == pytest.approx(1.5)
    assert seen["raw_audio"] and seen["retractions"] == []


async def test_an_actor_that_watches_two_edges_runs_once(autojump_clock):
    seen = []
    both = collector(seen)
    await simulate(CALL, watch={"voice": both, "transcripts": both})
    assert [type(each).__name__ for each in seen] == [
        "SpeechStarted",
        "SpeechPaused",
        "Transcript",
        "Transcript",
        "SpeechEnded",
    ]


async def test_watchers_that_crash_stall_or_leave_change_nothing_else(autojump_clock, caplog):
    async def crasher(inbox):
        await inbox.receive()
        raise ValueError("a bug")

    async def sleeper(inbox):
        await trio.sleep_forever()

    async def leaver(inbox):
        pass

    plain = await simulate({**CALL, "until": 60})
    began = trio.current_time()
    result = await simulate({**CALL, "until": 60}, watch={"user_audio": [crasher, sleeper, leaver]})
    assert trio.current_time() - began == pytest.approx(60, abs=0.001)
    assert (result.lines, result.audible) == (LINES, plain.audible)
    assert [(each.source, each.message) for each in result.find("error")] == [
        ("actor", "the actor crasher on user_audio failed: ValueError: a bug")
    ]
    assert 'raise ValueError("a bug")' in caplog.text


async def test_a_slow_watcher_loses_the_oldest_messages(autojump_clock):
    seen = []

    async def late(inbox):
        await trio.sleep(50)
        seen.append(await inbox.receive())

    await simulate({**CALL, "until": 60}, watch={"user_audio": late})
    assert seen[0].start == pytest.approx(50 - 1024 * seen[0].duration, abs=0.1)


async def test_a_watcher_gets_only_what_the_actors_in_line_let_through(autojump_clock):
    async def shout(inbox, session, outbox):
        async for text in inbox:
            session.emit("sentence")
            await outbox.send(text.upper())

    seen = []
    result = await simulate(
        CALL, actors={"reply_text": shout}, watch={"reply_text": collector(seen)}
    )
    assert [each.strip() for each in seen] == ["ONE TWO.", "THREE."]
    assert len(result.find("custom")) == 2


async def test_emitted_data_is_copied_checked_and_recorded(autojump_clock, tmp_path):
    async with open_simulation(CALL, record=tmp_path) as sim:
        data = {"level": np.float32(0.5), "bands": np.arange(2)}
        sim.session.emit("mood", data)
        data.clear()
        for bad in (object(), float("nan")):
            with pytest.raises(ConfigError, match="not JSON"):
                sim.session.emit("mood", bad)
    lines = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert [each["data"] for each in lines if each["type"] == "custom"] == [
        {"level": 0.5, "bands": [0, 1]}
    ]


async def raiser(inbox, outbox):
    await inbox.receive()
    raise KeyError("a bug")


async def returner(inbox, outbox):
    pass


async def wrong_sender(inbox, outbox):
    await inbox.receive()
    await outbox.send(7)


@pytest.mark.parametrize("actor", [raiser, returner, wrong_sender])
@pytest.mark.parametrize("edge", IN_LINE)
async def test_a_dead_actor_in_line_is_blamed_and_lets_nothing_pass(edge, actor, autojump_clock):
    result = await simulate({**CALL, "until": 12}, actors={edge: actor})
    errors = result.find("error")
    assert errors and {each.source for each in errors} == {"actor"}
    assert all(each.message.startswith(f"the actor {actor.__name__} on {edge}") for each in errors)
    assert result.close_reason == "hang_up"
    if edge.startswith("reply"):
        assert result.audible == []
    else:
        assert len(errors) == 1 and "Sorry, something" in result.lines[0]
    if edge == "transcripts":
        assert result.lines == [APOLOGY]


class FlakyTTS(ScriptedTTS):
    faults = 2

    async def synthesize(self, text, chunks, language):
        self.faults -= 1
        if self.faults >= 0:
            raise ProviderError("busy")
        await super().synthesize(text, chunks, language)


async def test_an_actor_starts_once_however_often_its_provider_is_retried(autojump_clock):
    starts = []

    def counter(edge):
        async def count(inbox, outbox):
            starts.append(edge)
            async for message in inbox:
                await outbox.send(message)

        return count

    actors = {edge: counter(edge) for edge in IN_LINE}
    result = await simulate(CALL, actors=actors, providers={"tts": FlakyTTS()})
    assert result.lines == LINES and len(result.find("error")) == 2
    assert sorted(starts) == sorted(IN_LINE)


@pytest.mark.parametrize(("edge", "kind"), [("reply_text", str), ("reply_audio", AudioFrame)])
async def test_one_actor_serves_all_of_a_speechs_segments(edge, kind, autojump_clock):
    runs = []

    async def keep(inbox, outbox):
        runs.append(set())
        async for message in inbox:
            runs[-1].add(type(message))
            await outbox.send(message)

    async def script():
        yield "One."
        yield Flush()
        yield "Two."

    async with open_simulation({}, actors={edge: keep}) as sim:
        await sim.session.say(script())
    assert runs == [{kind}] and len(sim.result.find("playback_finished")) == 2


async def test_an_actor_may_hold_a_speechs_audio_until_its_end(autojump_clock):
    async def whole(inbox, outbox):
        frames = [each async for each in inbox]
        await outbox.send(AudioFrame(np.concatenate([f.samples for f in frames])[::2], 12000))

    result = await simulate(CALL, actors={"reply_audio": [whole, whole_again]})
    assert result.lines == LINES and not result.find("error")
    assert [each.playback_position for each in result.find("playback_finished")] == [1.5]


async def whole_again(inbox, outbox):
    for frame in [each async for each in inbox]:
        await outbox.send(frame)


def test_a_text_filter_is_refused_where_the_audio_would_go_round_it():
    with pytest.raises(ConfigError, match=r"returner stands on reply_text.*speech-to-speech"):
        Graph(realtime="openai", actors={"reply_text": returner})


def test_the_models_bounds_hold_their_windows():
    bounds = EDGES["user_audio"].consumers
    assert bounds["turn_model"] * mic.WINDOW_CHUNK > turn_model.WINDOW_SECONDS
    assert bounds["overlap"] * mic.WINDOW_CHUNK > overlap.WINDOW_SECONDS


@pytest.fixture
def draw(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "async def mood(inbox, session): ...\nasync def redact(inbox, outbox): ..."
    )

    def run(text, *flags):
        (tmp_path / "g.toml").write_text(text)
        status = main(["graph", str(tmp_path / "g.toml"), *flags])
        return status, "".join(capsys.readouterr())

    return run


def test_the_drawings_show_the_users_actors(draw):
    text = (
        '[[actor]]\nuse = "mine.py:mood"\nwatch = ["voice", "transcripts"]\n'
        '[[actor]]\nuse = "mine.py:redact"\non = "transcripts"'
    )
    assert "-> [redact] -> turn detector; watched by [mood]" in draw(text)[1]
    lines = [line.strip() for line in draw(text, "--format", "mermaid")[1].splitlines()]
    assert lines[0] == "flowchart LR"
    assert [line for line in lines if "own" in line] == [
        'own1(["mood"])',
        "vad -.->|voice| own1",
        'own2(["redact"])',
        "stt -->|transcripts| own2",
        "own2 -->|transcripts| turn_detector",
        "own2 -.->|transcripts| own1",
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('use = "mine.py:mood"\nwatch = "transcript"', "Did you mean 'transcripts'?"),
        ('use = "mine.py:mood"\nwatch = []', "must name an edge"),
        ('use = "mine.py:mood"', "watch ="),
        ('use = "mine.py:mood"\nwatch = "voice"\non = "voice"', "not both"),
        ('use = "mine.py:redact"\non = "voice"', "but one can watch it"),
        ('use = "mine.py:redact"\nwatch = "voice"', "`async def name(inbox)`"),
        ('use = "mine.py:mood"\non = "transcripts"', "`async def name(inbox, outbox)`"),
    ],
)
def test_a_mistake_in_an_actors_table_is_named(draw, lines, message):
    status, output = draw(f"[[actor]]\n{lines}")
    assert status == 2 and message in output
