"""One response of a Realtime server: its events go in, and chunks come out."""

import base64
import math
import secrets
from collections import deque

from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.chat import FunctionCall, LLMChunk, ReplyId, Usage

from ..hosted.account import Account
from ..hosted.audio import PCMDecoder
from ..hosted.connection import Message
from ._realtime_conversation import Conversation
from ._service import RATE, reported_error

_MOST_UNREAD = 50_000
_LONGEST_SPEECH = 900.0


class Response:
    def __init__(self, account: Account, conversation: Conversation | None) -> None:
        """A response with no `conversation` is out of band: the server keeps nothing of it."""
        self.tag = secrets.token_hex(6)
        self.id: str | None = None
        self.reply_id: str | None = None
        self.conversation = conversation
        self.chunks: deque[LLMChunk] = deque()
        self.done = False
        self.failure: ProviderError | None = None
        self.cancelled_at = math.inf
        self._account = account
        self._parts: set[str] = set()
        self._decoder = PCMDecoder(RATE)

    @property
    def cancelled(self) -> bool:
        return self.cancelled_at < math.inf

    def handle(self, event: Message) -> None:
        match event["type"]:
            case "response.output_item.added" | "response.output_item.done":
                self._add_item(event["item"])
            case "response.output_audio_transcript.delta":
                self._add_speech(event["item_id"])
                self._put(str(event["delta"]))
            case "response.output_audio.delta":
                frame = self._decoder.push(base64.b64decode(event["delta"]))
                if frame is not None:
                    self._add_speech(event["item_id"], len(frame.samples))
                    self._put(frame)
            case "response.done":
                self._finish(event["response"])
            case "response.function_call_arguments.delta":
                self._put("")

    def _add_item(self, item: Message) -> None:
        if item["type"] == "message":
            self._add_speech(item["id"])
        elif item["type"] == "function_call" and self.conversation is not None:
            self.conversation.add_call(item["id"], item["call_id"])
        self._put("")

    def _add_speech(self, item_id: str, samples: int = 0) -> None:
        if self.reply_id is None:
            self.reply_id = item_id
            self._put(ReplyId(item_id))
        elif item_id not in self._parts:
            self._put(" ")
        self._parts.add(item_id)
        if self.conversation is not None:
            self.conversation.add_speech(item_id, self.reply_id, samples)

    def _finish(self, response: Message) -> None:
        self.done = True
        if response["status"] in ("failed", "cancelled"):
            error = (response.get("status_details") or {}).get("error")
            said = error or f"the response ended as {response['status']}"
            self.failure = reported_error(self._account, said)
            return
        # Calls wait until now, because the server also announces those of a response that it cut.
        for item in response.get("output") or ():
            if item["type"] == "function_call" and item.get("status") in ("completed", None):
                self._add_item(item)
                arguments = item.get("arguments") or "{}"
                self._put(FunctionCall(item["name"], arguments, item["call_id"], item["id"]))
        if usage := response.get("usage"):
            self._put(Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0))

    def _put(self, chunk: LLMChunk) -> None:
        if len(self.chunks) >= _MOST_UNREAD or self._decoder.duration > _LONGEST_SPEECH:
            self.failure = self._account.error("the response is far too long")
        elif not self.cancelled:
            self.chunks.append(chunk)
