"""One response of a Realtime server: its events go in, and chunks come out."""

import base64
import secrets

from trio_agent.actors.messages.chat import FunctionCall, ReplyId

from ...hosted.account import Account
from ...hosted.connection import Message
from ...hosted.realtime.session import ReplyBuffer
from .._service import RATE, reported_error
from .history import ServerHistory


class RealtimeResponse(ReplyBuffer):
    def __init__(self, account: Account, history: ServerHistory | None) -> None:
        """A response with no `history` is out of band: the server keeps nothing of it."""
        super().__init__(account, RATE)
        self.tag = secrets.token_hex(6)
        self.id: str | None = None
        self.reply_id: str | None = None
        self.history = history
        self._parts: set[str] = set()

    def handle(self, event: Message) -> None:
        match event["type"]:
            case "response.output_item.added" | "response.output_item.done":
                self._add_item(event["item"])
            case "response.output_audio_transcript.delta":
                self._add_speech(event["item_id"])
                self.put(str(event["delta"]))
            case "response.output_audio.delta":
                frame = self.audio.push(base64.b64decode(event["delta"]))
                if frame is not None:
                    self._add_speech(event["item_id"], len(frame.samples))
                    self.put(frame)
            case "response.done":
                self._finish(event["response"])
            case "response.function_call_arguments.delta":
                self.put("")

    def _add_item(self, item: Message) -> None:
        if item["type"] == "message":
            self._add_speech(item["id"])
        elif item["type"] == "function_call" and self.history is not None:
            self.history.add_call(item["id"], item["call_id"])
        self.put("")

    def _add_speech(self, item_id: str, samples: int = 0) -> None:
        if self.reply_id is None:
            self.reply_id = item_id
            self.put(ReplyId(item_id))
        elif item_id not in self._parts:
            self.put(" ")
        self._parts.add(item_id)
        if self.history is not None:
            self.history.add_speech(item_id, self.reply_id, samples)

    def _finish(self, response: Message) -> None:
        self.done = True
        details = response.get("status_details") or {}
        if details.get("reason") == "content_filter":
            self.failure = self._account.error(
                "a content filter stopped the answer", retryable=False
            )
            return
        if response["status"] in ("failed", "cancelled"):
            said = details.get("error") or f"the response ended as {response['status']}"
            self.failure = reported_error(self._account, said)
            return
        has_calls = False
        # Calls wait until now, because the server also announces those of a response that it cut.
        for item in response.get("output") or ():
            if item["type"] == "function_call" and item.get("status") in ("completed", None):
                self._add_item(item)
                arguments = item.get("arguments") or "{}"
                self.put(FunctionCall(item["name"], arguments, item["call_id"], item["id"]))
                has_calls = True
        if not (has_calls or self.audio.duration):
            self.failure = self._account.error("the answer had no speech and no tool call")
