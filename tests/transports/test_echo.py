import pytest

pytestmark = pytest.mark.models

BARGE_IN_AT = 12


def of_type(events, *types):
    return [event for event in events if event["type"] in types]


def first_stop(events):
    """Seconds from the agent's first audio to its first pause or end."""
    started = of_type(events, "playback_started")[0]
    return of_type(events, "playback_paused", "playback_finished")[0]["t"] - started["t"]


def users_words(events):
    items = [event["item"] for event in of_type(events, "conversation_item_added")]
    return " ".join(item["text"] for item in items if item.get("role") == "user").lower()


def test_the_agent_talks_through_its_echo_but_stops_for_a_person(room):
    events = room.run("echo_call.py", "on", BARGE_IN_AT)
    assert BARGE_IN_AT < first_stop(events) < BARGE_IN_AT + 6
    assert of_type(events, "playback_finished")[0]["interrupted"]
    assert any(word in users_words(events) for word in ("stop", "moment", "question", "weather"))
    assert "lighthouse" not in users_words(events)


def test_without_cancellation_the_agent_stops_for_its_own_echo(room):
    events = room.run("echo_call.py", "off", BARGE_IN_AT)
    assert first_stop(events) < BARGE_IN_AT
