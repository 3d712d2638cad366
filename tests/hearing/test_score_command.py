import json

import numpy as np
import pytest
import soundfile

from trio_agent.cli import main
from trio_agent.scoring.figures import edit_distance
from trio_agent.scoring.mixing import Sound, mix

RATE = 8000
GRAPH = """
vad = "energy"
turn_model = false
[stt]
use = "scripted"
aligned = true
says = {says}
"""


def tone(*spans):
    time = np.arange(round(spans[-1][1] * RATE)) / RATE
    return 0.3 * np.sin(2 * np.pi * 220 * time) * sum((a <= time) & (time < b) for a, b in spans)


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    soundfile.write("short.wav", tone((0, 0.4)), RATE)
    soundfile.write("pause.wav", tone((0, 1), (2.2, 3)), RATE)

    def score(labels, *more, says=("Hello there.",), name="labels.csv", encoding="utf-8"):
        (tmp_path / name).write_text(labels, encoding)
        (tmp_path / "graph.toml").write_text(GRAPH.format(says=json.dumps(says)))
        status = main(["score", name, "graph.toml", *more])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in more else out + err

    return score


TURNS = "file,text\nshort.wav,hello you\npause.wav,hello there hello there\n"


def test_turns_are_scored_and_a_setting_changes_the_figures(score):
    turns = score(TURNS, "--json")[1]["turn"]
    assert (turns["cut_off"], turns["unanswered"], turns["wrong"]) == (0.5, 0, ["pause.wav"])
    assert (turns["words"], turns["word_errors"]) == (6, 1 / 6)
    patient = score(TURNS, "--json", "--set", "endpointing.min_delay=2.5")[1]["turn"]
    assert patient["cut_off"] == 0
    assert patient["mean_wait"] > 2.4


@pytest.mark.parametrize(("says", "stops"), [("Stop.", True), ("Yeah.", False)])
def test_an_overlap_is_right_or_wrong_by_its_kind(score, says, stops):
    labels = "file,kind\nshort.wav,command\nshort.wav,backchannel\n"
    result = score(labels, "--json", says=[says])[1]
    assert (result["command"]["right"], result["backchannel"]["right"]) == (stops, not stops)
    assert result["backchannel"]["never_paused"] == (not stops)
    assert (result["command"]["silent_in"] is not None) == stops


def test_timed_words_need_no_audio(score):
    cases = [
        {"kind": "backchannel", "words": [["Yeah.", 0, 0.4]]},
        {"kind": "backchannel", "words": [["Yeah.", 0, 0.9], ["Yeah.", 0.9, 1.8]]},
        {"kind": "takeover", "words": [["But", 0, 0.3], ["why?", 0.3, 0.7]]},
    ]
    _, shown = score("\n".join(map(json.dumps, cases)), name="words.jsonl")
    assert shown.splitlines() == [
        "backchannel (2): 100.0% right, 50.0% never paused it",
        "takeover (1): 100.0% right, silent in 0.45 s",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_as_a_spreadsheet_saves_them(score, encoding):
    labels = "File; Speech_End; Text; Asked\r\nshort.wav;0,4;Hello, there!;Who is it?\r\n;;;\r\n"
    turns = score(labels, "--json", encoding=encoding)[1]["turn"]
    assert (turns["clips"], turns["word_errors"], turns["cut_off"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("labels", "more", "message"),
    [
        ("short.wav,command", [], "must name the columns"),
        ("file,kind\n", [], "nothing to score"),
        ("file,kind\nshort.wav,comand", [], "line 2: unknown kind 'comand'. Did you mean"),
        ("file\nshort.wav\nlong.wav", [], "line 3: there is no recording long.wav"),
        ("file\ngraph.toml", [], "is not audio"),
        ("file,text\nshort.wav,yes, please", [], "too many cells"),
        ('file,text\nshort.wav,"yes\nshort.wav,no', [], "not CSV"),
        ("file,speech_end\nshort.wav,soon", [], "speech_end must be"),
        ("file,speech_end\nshort.wav,400", [], "less than its speech_end"),
        (TURNS, ["--snr", "10"], "needs --noise"),
        (TURNS, ["--every", "0"], "--every"),
    ],
)
def test_bad_input_is_named(score, labels, more, message):
    status, shown = score(labels, *more)
    assert status == 2
    assert message in shown


def test_noise_is_mixed_in_at_the_ratio_asked_for():
    clip = Sound(tone((0, 1)).astype(np.float32), RATE)
    noise = Sound(np.random.default_rng(1).normal(0, 0.5, 4000).astype(np.float32), 16000)
    line = mix(clip, 2.0, 0.25, noise, 10).samples
    ratio = 20 * np.log10(0.25 * clip.samples.std() / line[: 2 * RATE].std())
    assert (len(line), ratio) == (6 * RATE, pytest.approx(10, abs=0.1))


def test_word_errors_count_additions_losses_and_swaps():
    assert edit_distance(list("abcdef"), list("xabdeg")) == 3
    assert (edit_distance([], ["a"]), edit_distance(["a", "b"], [])) == (1, 2)
