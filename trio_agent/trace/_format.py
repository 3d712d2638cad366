"""The records of `trace.jsonl`, version 1: one row for each type.

A row gives the reader its schema, and the log what to hide in a private call. If it names a
message, the tracer writes the record from that message, and a replay makes the message again.

A version is a promise: its records and fields keep their meaning for good. New ones may be added,
if they are optional, because readers pass over what they do not know.
"""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from operator import not_
from typing import Any

from ..actors.messages import audio as a
from ..actors.messages import commands as c
from ..actors.messages import events as e
from ..actors.messages import speech as s
from ..actors.messages import turns as t
from ..actors.messages.caller import AudioLate, CommitTurn, EndOfInput, Keypress, TypedText
from ..actors.messages.events import Private
from ._fields import Field, Group, Record, RecordType, event_fields, fits

FORMAT = "trio-agent-trace"
VERSION = 1
RELEASE = version("trio-agent")
STAGES = ("vad", "stt", "turn_model", "overlap", "llm", "tts")

RECORDS: dict[str, RecordType] = {}
_BY_MESSAGE: dict[type, list[RecordType]] = {}

NAME = Field(str)
"""An id, a name or a reason: never what somebody said."""
WORDS = Field(str, Private.WORDS)
KEYS = Field(str, Private.KEYS)
SECRET = Field(str, Private.SECRET)
MASKED = Field(str)
"""How to hide it depends on the rest of the record, so its tracer does that."""
FLAG, COUNT, NUMBER = Field(bool), Field(int), Field(float)
AGENT = Field(int, attribute="behaviour", refers_to="agent")
SPEC = Field(int, refers_to="spec")
OPTIONS = Field(dict, refers_to="options")
SPEECH, HANDLE = NAME.of("speech_id"), NAME.of("handle_id")

_STREAMED = "…"
"""Stands for a stream of text or audio. A replay takes what it gave from the speech's records."""
_RECORDING = Field(
    bool, write=lambda audio: audio is not None, read=lambda given: _STREAMED if given else None
).maybe
_PROTECTED = Field(bool, attribute="allow_interruptions", write=not_, read=not_)
_SCRIPT = Field(
    str,
    Private.WORDS,
    attribute="script",
    write=lambda script: script if isinstance(script, str) else None,
    read=lambda text: _STREAMED if text is None else text,
).maybe
_PROVIDER = Field(
    str, write=lambda provider: getattr(provider, "label", None), read=lambda label: None
).maybe
_TIMED_WORDS = Field([(MASKED, float, float)])
_ITEM = {"kind": NAME, "text": MASKED, "metrics": Field(dict).maybe}
_TOOL = {"name": NAME, "timeout": NUMBER.maybe, "cancellable": FLAG, "ignore_on_enter": FLAG}
_CAUSE = {"job": COUNT.maybe, "after": NAME.maybe}
"""Every request has these too."""


def _rows_of(group: Group) -> Callable[..., None]:
    def add(
        name: str,
        message: type | None = None,
        only_if: Callable[[Any], bool] = lambda message: True,
        /,
        **fields: Field,
    ) -> None:
        assert name not in RECORDS, name
        RECORDS[name] = RecordType(name, group, fields, message, only_if)
        if message is not None:
            _BY_MESSAGE.setdefault(message, []).append(RECORDS[name])

    return add


setup, hearing, speaking = _rows_of("setup"), _rows_of("hearing"), _rows_of("speaking")
job, request, decision = _rows_of("job"), _rows_of("request"), _rows_of("decision")

# fmt: off
setup("trace", call_id=NAME, started_at=NAME, sample_rate=COUNT, lead=NUMBER, retracts=FLAG,
      hears_itself=FLAG, options=OPTIONS, release=NAME.maybe, simulated=FLAG.maybe,
      events=Field([str]).maybe)
setup("agent", spec=SPEC, agent=AGENT, name=NAME, options=OPTIONS, stages=Field(dict), timed=FLAG,
      detects_turns=FLAG, realtime=FLAG, overlap_uses_words=FLAG, overlap_deadline=NUMBER.maybe,
      language=NAME.maybe, own_splitter=FLAG, turn_hook=FLAG, hold_audio=FLAG,
      tools=Field([_TOOL]), instructions=SECRET.maybe, private=FLAG.maybe,
      background_audio=FLAG.maybe, revision=COUNT.maybe)
setup("private")
setup("alive")
setup("lost", count=COUNT)

hearing("sound_started", a.SpeechStarted, start=NUMBER)
hearing("sound_paused", a.SpeechPaused, end=NUMBER)
hearing("sound_continued", a.SpeechContinued, start=NUMBER)
hearing("sound_ended", a.SpeechEnded, start=NUMBER, end=NUMBER)
hearing("transcript", text=MASKED, final=FLAG, start=NUMBER.maybe, end=NUMBER.maybe,
        words=_TIMED_WORDS, confidence=NUMBER.maybe, language=NAME.maybe, more=FLAG,
        end_of_turn=FLAG, eager=FLAG, item_id=NAME.maybe, backchannels=Field([MASKED]),
        split=Field([str], Private.SECRET).maybe)
hearing("key", Keypress, digit=KEYS)
hearing("audio_late", AudioLate, heard_until=NUMBER.maybe)
hearing("turn_answer", asked=NUMBER, end=NUMBER, probability=NUMBER.maybe, patience=NUMBER.maybe)
hearing("overlap_answer", asked=NUMBER, start=NUMBER, last=FLAG, answer=NAME, probability=NUMBER)
hearing("retracted", seamless=FLAG, kept=NUMBER, left=NUMBER)
hearing("latency", seconds=NUMBER)

speaking("fault", s.StageFailed, stage=NAME, message=SECRET, final=FLAG, speech=SPEECH.maybe,
         provider=_PROVIDER)
speaking("stage_worked", s.StageWorked, lambda m: m.stage in ("vad", "stt"), stage=NAME)
speaking("llm_request", e.LLMRequested, speech=SPEECH, tools=Field([str]))
speaking("milestone", s.Milestone, speech=SPEECH, name=NAME)
speaking("speech_text", speech=SPEECH, text=MASKED)
speaking("llm_finished", speech=SPEECH, cancelled=FLAG, prompt_tokens=COUNT,
         completion_tokens=COUNT, provider=NAME.maybe)
speaking("tts_finished", speech=SPEECH, provider=NAME, characters=COUNT)
speaking("tool_calls", speech=SPEECH,
         calls=Field([{"name": NAME, "arguments": MASKED, "call_id": NAME}]))
speaking("reply_named", s.ReplyNamed, speech=SPEECH, item_id=NAME)
speaking("tts_text", speech=SPEECH, text=MASKED, silent=FLAG)
speaking("tts_audio", speech=SPEECH, samples=COUNT)
speaking("tts_words", speech=SPEECH, words=_TIMED_WORDS)
speaking("segment_end", speech=SPEECH)
speaking("speech_generated", speech=SPEECH)

job("hook_started", job=COUNT, agent=AGENT, hook=NAME, text=WORDS.maybe, successor=AGENT.maybe)
job("hook_finished", job=COUNT, after=NAME.maybe, text=MASKED.maybe, reply=FLAG.maybe,
    changed_context=FLAG.maybe, spec=SPEC.maybe)
job("tool_called", job=COUNT, agent=AGENT, name=NAME, arguments=SECRET, call_id=NAME)
job("tool_started", job=COUNT)
job("tool_finished", job=COUNT, after=NAME.maybe, outcome=NAME, output=SECRET.maybe,
    handoff=AGENT.maybe)

request("say", c.Speak, lambda m: m.script is not None, handle=HANDLE, text=_SCRIPT,
        protected=_PROTECTED, stored=FLAG.of("add_to_history"), origin=NAME, private=FLAG.maybe,
        recording=_RECORDING)
request("reply", c.Speak, lambda m: m.script is None, handle=HANDLE, user_input=WORDS.maybe,
        instructions=WORDS.maybe, protected=_PROTECTED, origin=NAME, private=FLAG.maybe,
        tool_choice=NAME.maybe)
request("interrupt", c.Interrupt, force=FLAG, handle=HANDLE.maybe, only_if_unheard=FLAG)
request("typed_text", TypedText, text=WORDS)
request("commit_turn", CommitTurn, timeout=NUMBER)
request("clear_turn", t.ClearTurn)
request("input_enabled", a.InputEnabled, enabled=FLAG)
request("update_options", c.UpdateOptions, options=OPTIONS.of("values"))
request("update_agent", c.UpdateSpec, spec=SPEC)
request("hand_off", c.HandOff, agent=AGENT, call_id=NAME.maybe)
request("begin_task", c.BeginTask, spec=SPEC)
request("end_task", c.EndTask, agent=AGENT)
request("end_of_input", EndOfInput, linger=NUMBER)
request("close", c.Close, reason=NAME, drain=FLAG)

decision("turn_committed", t.TurnCommitted, text=WORDS, source=NAME, start=NUMBER.maybe,
         end=NUMBER.maybe)
decision("turn_amended", t.TurnAmended, text=WORDS.of("tail"))
decision("turn_dropped", e.UserTurnDropped, text=WORDS.of("transcript"), reason=NAME)
decision("overlap_decided", start=NUMBER, verdict=NAME, probability=NUMBER)
decision("speech_started", speech=SPEECH, kind=NAME, prompt=MASKED, preemptive=FLAG)
decision("synthesis_started", s.StartSynthesis, speech=SPEECH)
decision("gate", s.SetGate, speech=SPEECH, state=NAME.of("gate"), reason=NAME)
decision("cut", s.CutSpeech, speech=SPEECH, reason=NAME)
decision("volume", s.SetVolume, volume=NUMBER)
decision("playback", speech=SPEECH, state=NAME, reason=NAME, position=NUMBER.maybe,
         interrupted=FLAG.maybe)
decision("speech_played", s.SpeechPlayed, speech=SPEECH, heard=WORDS, complete=FLAG)
decision("speech_done", c.SpeechDone, handle=HANDLE, outcome=NAME, reason=NAME)
decision("task_over", c.TaskOver, agent=AGENT, reason=NAME)
decision("agent_state", e.AgentStateChanged, state=NAME.of("new_state"))
decision("item", **_ITEM, speech=SPEECH.maybe)
decision("stalled", s.Stalled, speech=SPEECH, stalled=FLAG)
decision("usage", totals=Field(dict))
decision("closed", reason=NAME, history=Field([_ITEM]))
# fmt: on

TRACED_EVENTS = {name: event for name, event in e.EVENTS.items() if event.traced is not None}
for _name, _event in TRACED_EVENTS.items():
    (request if _event.traced == "input" else decision)(_name, _event, **event_fields(_event))


def _names(group: Group) -> frozenset[str]:
    return frozenset(name for name, row in RECORDS.items() if row.group == group)


SPEAKING, JOBS, REQUESTS = _names("speaking"), _names("job"), _names("request")
_SCHEMAS: Mapping[str, Mapping[str, Field]] = {
    name: {"t": NUMBER, **(_CAUSE if name in REQUESTS else {}), **row.fields}
    for name, row in RECORDS.items()
}


def row_for(message: object, group: Group) -> RecordType | None:
    """The type of record that `message` is written as, if it has one in this group."""
    for row in _BY_MESSAGE.get(type(message), ()):
        if row.group == group and row.only_if(message):
            return row
    return None


def misfit(record: Record) -> str | None:
    """The first field of a known record that is not as it must be. Missing ones become None."""
    for name, kind in _SCHEMAS[record["type"]].items():
        if not fits(record.setdefault(name, None), kind):
            return name
    return None
