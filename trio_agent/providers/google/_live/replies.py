"""Which reply each of the server's messages belongs to. None of them has an id."""

import base64
import json
import math

import trio

from ....actors.messages.chat import FunctionCall
from ...hosted.account import Account
from ...hosted.connection import Message
from ...hosted.realtime.session import ReplyBuffer

_RATE = 24000
_CLAIM_WITHIN = 5.0
"""An answer that the session has not asked for by then was to a noise."""


class LiveReply(ReplyBuffer):
    def __init__(self, account: Account) -> None:
        super().__init__(account, _RATE)
        self.began_at = math.inf
        self.generated = False
        """All of it has come, but the server ends it only once it could have been played."""
        self.superseded = False
        """The user spoke again before it began."""


class LiveReplies:
    def __init__(self, account: Account) -> None:
        self.unclaimed: LiveReply | None = None
        """The answer to the user's last turn, which the session has not asked for yet."""
        self.open_calls: dict[str, Message] = {}
        """By the session's id, the server's id and name for each call that it waits on."""
        self._account = account
        self._expected: LiveReply | None = None
        self._current: LiveReply | None = None
        self._end_is_owed = False
        """A reply was cut, or ended in calls, and its `turnComplete` may still come."""

    @property
    def is_generating(self) -> bool:
        current = self._current
        return bool(self._expected or self.open_calls or (current and not current.generated))

    @property
    def is_idle(self) -> bool:
        waiting = self.unclaimed and trio.current_time() < self.unclaimed.began_at + _CLAIM_WITHIN
        return not (self.is_generating or self._current or waiting)

    def expect(self) -> LiveReply:
        """What has just been sent will be answered."""
        self.unclaimed, self._expected = None, LiveReply(self._account)
        return self._expected

    def user_began(self) -> None:
        if self._expected is not None:
            self._expected.done = self._expected.superseded = True
        self.unclaimed = self._expected = None

    def read_content(self, content: Message) -> None:
        parts = (content.get("modelTurn") or {}).get("parts") or ()
        text = (content.get("outputTranscription") or {}).get("text")
        if parts or text:
            reply = self._receiving()
            reply.generated = False
            # A part with text is the model's thinking.
            reply.put(text or "")
            for data in filter(None, (part.get("inlineData") for part in parts)):
                if (frame := reply.audio.push(base64.b64decode(data["data"]))) is not None:
                    reply.put(frame)
        if content.get("generationComplete") and self._current is not None:
            self._current.generated = True
        if content.get("interrupted"):
            self._end(is_owed=True)
        if content.get("turnComplete") and content.get("interactionStatus") != "IN_PROGRESS":
            if self._current is None and not self._end_is_owed:
                self._receiving()
            self._end(is_owed=False)

    def read_calls(self, calls: list[Message]) -> None:
        reply = self._receiving()
        for each in calls:
            call = FunctionCall(
                each["name"], json.dumps(each.get("args") or {}, ensure_ascii=False)
            )
            self.open_calls[call.call_id] = {
                key: each[key] for key in ("id", "name") if key in each
            }
            reply.put(call)
        self._end(is_owed=True)

    def withdraw_calls(self, ids: list[str]) -> None:
        self.open_calls = {k: v for k, v in self.open_calls.items() if v.get("id") not in ids}

    def _receiving(self) -> LiveReply:
        if self._current is None:
            # What nobody expects was on its way when the user cut in.
            self._current, self._expected = self._expected or LiveReply(self._account), None
            self._current.began_at = trio.current_time()
        return self._current

    def _end(self, *, is_owed: bool) -> None:
        if self._current is not None:
            self._current.done = True
        self._current, self._end_is_owed = None, is_owed
