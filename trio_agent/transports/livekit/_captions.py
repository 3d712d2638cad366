"""Turns a session's events into the utterances that LiveKit's frontends show."""

import secrets
from collections.abc import Callable

from attrs import evolve

from ...actors.messages import events
from ...actors.messages.chat import ChatMessage
from ._messages import Caption


class Captions:
    def __init__(self, send: Callable[[Caption], None]) -> None:
        self._send = send
        self._open: dict[bool, Caption] = {}
        """The unfinished utterance of each side, by `Caption.by_agent`."""
        self._speech_id = ""

    def show(self, event: events.Event) -> None:
        match event:
            case events.AgentTranscript():
                if event.speech_id != self._speech_id:
                    self._finish(by_agent=True)
                self._speech_id = event.speech_id
                before = self._open[True].text if True in self._open else ""
                self._revise((before + event.text).lstrip(), by_agent=True)
            case events.UserInputTranscribed():
                self._revise(event.transcript.strip(), by_agent=False, final=event.is_final)
            case events.PlaybackFinished():
                self._finish(by_agent=True)
            case events.ConversationItemAdded(item=ChatMessage(role="user" | "assistant" as role)):
                self._finish(by_agent=role == "assistant")
            case events.UserTurnDropped():
                self._finish(by_agent=False)
            case events.Closed():
                self._finish(by_agent=True)
                self._finish(by_agent=False)

    def _revise(self, text: str, *, by_agent: bool, final: bool = False) -> None:
        last = self._open.pop(by_agent, None)
        if text or last:
            segment_id = last.segment_id if last else f"SG_{secrets.token_hex(6)}"
            caption = Caption(segment_id, by_agent, text, final)
            if not final:
                self._open[by_agent] = caption
            if caption != last:
                self._send(caption)

    def _finish(self, *, by_agent: bool) -> None:
        if last := self._open.pop(by_agent, None):
            self._send(evolve(last, final=True))
