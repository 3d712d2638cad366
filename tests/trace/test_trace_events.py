import json

import pytest
from traced_calls import BARGE_IN, record

from trio_agent import Agent
from trio_agent.events import Custom
from trio_agent.trace import export_scenario, replay

DATA = {"mood": "<b>cross</b>", "scores": [1e-9, None], "text": 1}


class Emitter(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.session._parts.supervisor.post(Custom("mood", DATA))


@pytest.mark.parametrize("private", [False, True])
def test_a_custom_event_is_traced_replayed_and_reported(private, tmp_path):
    result, trace = record(BARGE_IN, tmp_path, Emitter(), options={"recording.private": private})
    assert [(e.t, e.name, e.data) for e in result.find("custom")] == [
        (2.0, "mood", DATA),
        (4.5, "mood", DATA),
    ]
    kept = [(t, "mood", None if private else DATA) for t in (2.0, 4.5)]
    again = replay(trace)
    assert again.same
    assert [(e.t, e.name, e.data) for e in again.events if e.type == "custom"] == kept
    written = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert [(e["t"], e["name"], e["data"]) for e in written if e["type"] == "custom"] == kept
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('<li class="custom"') == 2
    assert ("&lt;b&gt;cross" in page) != private
    assert all("cross" not in each.read_text() for each in tmp_path.iterdir() if private)
    assert export_scenario(trace, tmp_path / "exported.toml") == []
