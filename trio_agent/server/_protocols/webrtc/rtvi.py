"""RTVI, the messages of Pipecat's clients. They are made only from what any caller may see."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from ....actors.messages.caller import CallerInput, Keypress, TypedText
from ..messages import BadMessage, field_of, keypad_digit, typed_text

VERSION = "2.1.0"
GOODBYE = {"type": "signalling", "message": {"type": "peerLeft"}}

_MAX_KEYS = 30
_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’)]*\s*$")


def message(kind: str, data: object = None, answers: object = None) -> dict[str, Any]:
    whole = {"label": "rtvi-ai", "type": kind, "id": answers, "data": data}
    return {name: value for name, value in whole.items() if value is not None}


def caller_input(request: Mapping[str, Any]) -> list[CallerInput]:
    """For `send-text` and `dtmf`."""
    data = field_of(request, "data", dict)
    if request["type"] == "dtmf":
        keys = data.get("buttons", [data.get("button")])
        if not isinstance(keys, list) or len(keys) > _MAX_KEYS:
            raise BadMessage(f"'buttons' must be a list of at most {_MAX_KEYS} keys")
        return [Keypress(keypad_digit({"digit": key})) for key in keys]
    if isinstance(options := data.get("options"), dict) and options.get("run_immediately") is False:
        raise BadMessage("'run_immediately' must be true: all text is answered")
    return [TypedText(typed_text(field_of(data, "content", str)))]


class EventTranslator:
    def __init__(self) -> None:
        self._sentence = ""
        self._sent = ""
        """The sentences of this message that have gone out."""
        self._sentences = 0
        self._is_replying = False

    def translate(self, event: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        match event:
            case {"type": "user_state_changed", "new_state": "speaking"}:
                yield message("user-started-speaking")
            case {"type": "user_state_changed", "old_state": "speaking"}:
                yield message("user-stopped-speaking")
            case {"type": "user_input_transcribed", "transcript": text} if text:
                when = datetime.now(UTC).isoformat(timespec="milliseconds")
                data = {"text": text, "final": event["is_final"], "timestamp": when, "user_id": ""}
                yield message("user-transcription", data)
            case {"type": "agent_state_changed", "old_state": old, "new_state": new}:
                yield from self._change_state(old, new)
            case {"type": "agent_transcript", "text": text}:
                yield message("bot-tts-text", {"text": text.strip()})
                if _SENTENCE_END.search(self._sentence):
                    yield from self._end_sentence()
                self._sentence += text
            case {"type": "playback_finished", "interrupted": True}:
                # A word comes as it begins, so the last may not count as heard. History will say.
                self._sentence = re.sub(r"\S*$", "", self._sentence)
            case {"type": "playback_finished"}:
                yield from self._end_sentence()
            case {"type": "playback_started", "reason": reason} if reason != "next_segment":
                yield from self._end_sentence()
                self._sent = ""
            case {"type": "conversation_item_added", "item": {"role": "assistant", "text": text}}:
                if text.startswith(self._sent):
                    self._sentence = text.removeprefix(self._sent)
                yield from self._end_sentence()
                self._sent = ""
            case {"type": "tool_started", "name": name}:
                yield message("llm-function-call-started", {"function_name": name})
            case {"type": "error", "message": text, "recoverable": recoverable}:
                yield message("error", {"error": text, "fatal": not recoverable})

    def _change_state(self, old: str, new: str) -> Iterator[dict[str, Any]]:
        if old == "speaking":
            yield from map(message, ("bot-tts-stopped", "bot-stopped-speaking"))
        if (is_replying := new in ("thinking", "speaking")) != self._is_replying:
            self._is_replying = is_replying
            yield message("bot-llm-started" if is_replying else "bot-llm-stopped")
        if new == "speaking":
            yield from map(message, ("bot-tts-started", "bot-started-speaking"))

    def _end_sentence(self) -> Iterator[dict[str, Any]]:
        """A sentence is sent once it has been heard, so no client shows words that were cut."""
        raw, self._sentence = self._sentence, ""
        if not (text := raw.strip()):
            return
        self._sentences += 1
        self._sent += raw
        output = {
            "text": text,
            "aggregated_by": "sentence",
            "segment_id": self._sentences,
            "will_be_spoken": True,
        }
        progress = {"accumulated_text": text, "remaining_text": ""}
        yield message("bot-llm-text", {"text": raw})
        yield message("bot-transcription", {"text": text})
        # Version 2 clients take the text from the first of these, and mark it spoken at the second.
        yield message("bot-output", output | {"spoken_status": "new"})
        done = {"spoken": True, "spoken_status": "completed", "spoken_progress": progress}
        yield message("bot-output", output | done)
