import json
import subprocess
import sys
from xml.etree import ElementTree

import chart
import meter
import numpy as np
import pytest
import report
import workload as w
from run import summarise
from search import Search

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


@pytest.fixture
def voice(tmp_path):
    path = tmp_path / "tone.pcm"
    path.write_bytes((8000 * np.sin(np.arange(2 * w.RATE_IN) / 8)).astype("<i2").tobytes())
    return path


@pytest.mark.parametrize("flags", [[], ["--websockets"]], ids=["in_process", "websockets"])
def test_our_side_hears_and_answers(voice, flags):
    script = w.ROOT / "benchmarks/peers/ours.py"
    command = [sys.executable, script, "--calls=3", "--seconds=3", f"--voice={voice}", *flags]
    done = subprocess.run([*command, "--keep-going"], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["input"]["frames"] > 0
    assert result["output"]["frames"] > 0
    assert sum(result["turns"].values()) >= 3


def test_calls_are_spread_and_every_third_answer_is_barged_in_on():
    tables = [w.timetable(index, 12, 8000) for index in range(12)]
    assert len({table[0].start for table in tables}) > 8
    for table in tables:
        assert sum(turn.is_barged for turn in table[:27]) == 9
        assert table[0].start * w.FRAME < 6.3


class Played:
    """One call on a clock that the test moves. Its speech ends at 2.2, 8.2 and 14.2 s."""

    def __init__(self, voice, monkeypatch):
        self.time = 0.0
        monkeypatch.setattr(meter, "now", lambda: self.time)
        monkeypatch.setattr(meter.gc, "freeze", lambda: None)
        args = w.trial_parser(None).parse_args(["--seconds=12", f"--voice={voice}"])
        self.trial = meter.Trial(args)
        self.trial.begin(0.0)
        self.call = self.trial.calls[0]

    def listen(self, frames=875, late=lambda number: 0.001):
        finals = []
        for number in range(1, frames + 1):
            self.time = number * w.FRAME + late(number)
            if self.call.stt_read(w.FRAME_SAMPLES):
                finals.append(number)
        return finals

    def answer(self, at, seconds, stall=0.0):
        self.time = at - 0.004
        self.call.turn_ended()
        for index in range(round(seconds / 0.1)):
            self.time = at + index * 0.1 + (stall if index == 10 else 0)
            self.call.play(0.1)

    def result(self, answers=((2.7, 3), (8.7, 3), (14.7, 2))):
        for answer in answers:
            self.answer(*answer)
        self.time = 17.5
        return self.trial.heard() | self.trial.spoken()


@pytest.fixture
def played(voice, monkeypatch):
    return Played(voice, monkeypatch)


def test_a_good_call_holds(played):
    assert played.listen() == [120, 420, 720]
    result = played.result()
    assert result["turns"] == {"whole": 2, "cut": 1}
    assert (result["latency_ms"], result["reply_ms"]) == pytest.approx((4, 500))
    assert meter.holds(result)


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ([(2.7, 3), (14.7, 2)], "unanswered"),
        ([(2.7, 3), (9.3, 3), (14.7, 2)], "unanswered"),
        ([(2.7, 3), (8.7, 1), (14.7, 2)], "broken"),
        ([(2.7, 3), (8.7, 3), (14.7, 0.5)], "broken"),
        ([(2.7, 3), (8.7, 3), (14.7, 2.8)], "not_cut"),
        ([(1.0, 0.2), (2.7, 3), (8.7, 3), (14.7, 2)], "spoke_early"),
    ],
)
def test_one_bad_turn_fails_the_size(played, answers, verdict):
    played.listen()
    result = played.result(answers)
    assert result["turns"][verdict] == 1
    assert not meter.holds(result)


@pytest.mark.parametrize(("every", "holds"), [(200, True), (50, False)])
def test_one_frame_in_a_hundred_may_be_late(played, every, holds):
    played.listen(late=lambda number: 0.019 if number % every else 0.021)
    assert meter.holds(played.result()) == holds


def test_audio_left_in_a_queue_is_late(played):
    played.listen(frames=800)
    assert not meter.holds(played.result())


def test_a_stall_in_the_output_is_late_frame_by_frame(played):
    played.listen()
    result = played.result([(2.7, 3), (8.7, 3, 0.07), (14.7, 2)])
    assert result["output"]["late"] == pytest.approx(3 / 260)
    assert not meter.holds(result)


def find_limit(run, first, **bounds):
    search = Search(first, **bounds)
    while search.size:
        search.note(run(search.size))
    return search.result()


def machine(limit, flukes=()):
    flukes = list(flukes)

    def run(calls):
        is_fluke = calls in flukes and not flukes.remove(calls)
        holds = calls <= limit and not is_fluke
        return {"calls": calls, "holds": holds, "cpu_share": min(1, 0.8 * calls / max(limit, 0.1))}

    return run


@pytest.mark.parametrize("limit", [0, 1, 3, 8, 27, 60, 143, 400])
@pytest.mark.parametrize("first", [12, 60])
def test_the_search_brackets_the_limit(limit, first):
    found = find_limit(machine(limit), first, most_trials=9, most_calls=2000)
    assert found["held"] <= limit < found["failed"]
    assert found["failed"] - found["held"] <= max(1, 0.06 * limit)


def test_the_search_keeps_to_its_bounds():
    assert len(find_limit(machine(900), 2, most_trials=3, most_calls=2000)["trials"]) == 3
    capped = find_limit(machine(900), 60, most_trials=9, most_calls=100)
    assert (capped["held"], capped["failed"]) == (100, None)


def test_a_failure_on_an_idle_core_is_retried_only_once():
    assert find_limit(machine(100, [20]), 20, most_trials=8, most_calls=999)["held"] > 90
    assert find_limit(machine(100, [20, 20]), 20, most_trials=8, most_calls=999)["held"] < 20


def parts(energy, silero, cpu, latency, memory, seconds):
    def trial(calls):
        return {"calls": calls, "holds": True, "cpu_ms": cpu, "memory_mb": 20 + memory * calls}

    def search(held):
        overloaded = {"calls": held + 1, "holds": False, "cpu_ms": 0.1, "memory_mb": 999}
        return {"held": held, "failed": held + 1, "trials": [trial(held), overloaded]}

    return {
        "import": {"seconds": seconds},
        "one-call": trial(1) | {"latency_ms": latency},
        "energy": search(energy),
        "silero": search(silero),
        "sockets": search(silero * 4 // 5),
        "webrtc": trial(5),
        "room": trial(5),
    }


def a_round(ours=120):
    matched = {"calls": 20, "holds": True, "cpu_ms": 12}
    return {
        "ours": parts(ours, 50, 7, 2, 0.3, 0.5) | {"cpu": matched},
        "livekit": parts(30, 20, 30, 10, 0.5, 3.2),
        "pipecat": parts(40, 5, 140, 8, 0.6, 1.6),
    }


def results_of(*rounds):
    return summarise(list(rounds), "today", {"python": "3"}, {"cpu": "a CPU", "cores": 2})


def test_each_ratio_is_against_its_own_peer_or_the_better_one():
    assert results_of(a_round())["ratios"] == {
        "calls_sockets": 10.0,
        "sockets_over_in_process": 0.8,
        "cpu_webrtc": 0.05,
        "cpu_room": 0.233,
        "calls_energy": 3.0,
        "calls_silero": 2.5,
        "cpu_silero": 0.4,
        "latency": 0.25,
        "memory": 0.6,
        "import": 0.312,
    }


def test_there_is_no_ratio_without_its_peers_at_another_size_or_from_a_failed_trial():
    measured = a_round()
    del measured["pipecat"]["import"]
    measured["ours"]["cpu"]["calls"] = 19
    measured["ours"]["room"]["holds"] = False
    missing = [key for key, ratio in results_of(measured)["ratios"].items() if ratio is None]
    assert missing == ["cpu_room", "cpu_silero", "import"]


def test_the_page_shows_the_median_its_spread_and_misses():
    results = results_of(a_round(100), a_round(160), a_round(120))
    page = report.with_figures((w.ROOT / "docs/benchmarks.md").read_text("utf-8"), results)
    assert "| 120 | 30 | 40 | 3.00 (2.50 to 4.00) | at least 3: met |" in page
    assert "| 0.50 | 3.20 | 1.60 | 0.31 (0.31 to 0.31) | at most 0.25: missed |" in page
    assert report.with_figures(page, results) == page


def test_the_chart_has_a_bar_for_each_search():
    svg = ElementTree.fromstring(chart.as_svg(results_of(a_round())))
    widths = [float(bar.get("width")) for bar in svg.findall("{*}g/{*}rect")]
    assert widths == pytest.approx([250, 100, 25, 250, 100, 25])
