import json
from typing import Annotated, Literal, get_args

import attrs
import pytest

from trio_agent.actors.messages import commands as c
from trio_agent.actors.messages import events as e
from trio_agent.actors.messages.chat import ChatMessage, FunctionCall
from trio_agent.actors.messages.options import Options, flatten
from trio_agent.actors.messages.reasons import Reason
from trio_agent.trace._fields import RecordType, event_fields, fits
from trio_agent.trace._format import RECORDS, row_for
from trio_agent.trace._privacy import Redactor
from trio_agent.trace._reasons import SENTENCES, because


@attrs.frozen
class Overheard(e.Event):
    type = "overheard"
    who: Literal["human", "machine"]
    said: e.Words
    pin: Annotated[str | None, e.Private.KEYS] = None
    score: float | None = None


def test_every_request_has_a_row():
    rows = {row.message for row in RECORDS.values() if row.group == "request"}
    # That one changes no decision.
    assert set(get_args(c.Request)) - rows == {c.TellWhenIdle}


@pytest.mark.parametrize(
    "request_",
    [
        c.Speak("a", "Hello.", allow_interruptions=False, add_to_history=False, origin="tool"),
        c.Speak("b", None, "a question", "Be brief."),
        c.Interrupt(True, "a", True),
        c.Close("done", drain=True),
        e.Custom("mood", {"scores": [1, None]}),
        e.Custom("scores", [1, 2]),
    ],
)
def test_a_request_comes_back_from_its_record(request_):
    row = row_for(request_, "request")
    assert row.read(json.loads(json.dumps(row.write(request_, None)))) == request_


def test_an_events_class_gives_its_record_and_its_privacy():
    event = Overheard("human", "My name is Ada.", "12#")
    row = RecordType("overheard", "request", event_fields(Overheard), Overheard)
    record = row.write(event, None)
    assert fits(record, row.fields) and row.read(record) == event
    assert not fits({**record, "said": None}, row.fields)
    assert Redactor(for_good=True).event(event) == Overheard("human", "x x x x.", "xx#")


def test_an_event_stays_on_the_server_unless_its_class_says_otherwise():
    assert Overheard("human", "Hello").public_view() is None
    assert e.Custom("mood").public_view() is None
    assert e.ConversationItemAdded(FunctionCall("pay")).public_view() is None
    assert e.ConversationItemAdded(ChatMessage("user", "Hi")).public_view()["item"]["text"] == "Hi"
    assert "key" not in e.ErrorOccurred("llm", "bad key", True).public_view()["message"]


def test_every_reason_has_a_plain_sentence():
    defaults = flatten(attrs.asdict(Options()))
    for reason in Reason:
        assert reason in SENTENCES, f"add a sentence for {reason!r} to trace/_reasons.py"
        sentence, _, option = because(reason, defaults).partition(" (")
        assert not set(sentence) & set("_{?") and (not option or option[:-1] in defaults)
