"""Typed chat, data messages, keys and remote calls."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from livekit import rtc

from ....actors.messages.caller import Keypress, TypedText
from .._messages import KEYS, DataMessage, Report, RpcCall, RpcError, RpcRequest

logger = logging.getLogger("trio_agent.livekit")

CHAT_TOPIC = "lk.chat"
_MAX_CHAT, _MAX_TEXT = 4000, 1 << 18
_MAX_STREAMS, _STREAM_TIMEOUT = 32, 10.0
_TURNS, _TURNS_WINDOW = 30, 6.0
"""Each typed turn or key can cost a request to the LLM, so only so many count in so long."""


class DataChannel:
    def __init__(
        self,
        room: rtc.Room,
        report: Callable[[Report], None],
        is_caller: Callable[[str], bool],
        start: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self._room, self._report, self._is_caller, self._start = room, report, is_caller, start
        self._streams = 0
        self._turns = deque[float](maxlen=_TURNS)
        room.on("data_received", self._on_packet)
        room.on("sip_dtmf_received", self._on_key)
        self.subscribe_text(CHAT_TOPIC)

    def subscribe_text(self, topic: str) -> None:
        self._room.unregister_text_stream_handler(topic)
        self._room.register_text_stream_handler(topic, self._on_stream)

    def register_rpc_method(self, method: str) -> None:
        self._room.local_participant.register_rpc_method(method, self._answer)

    async def perform_rpc(self, to: str, method: str, payload: str, timeout: float) -> str:
        try:
            return await self._room.local_participant.perform_rpc(
                destination_identity=to, method=method, payload=payload, response_timeout=timeout
            )
        except rtc.RpcError as error:
            raise RpcError(error.code, error.message) from None

    async def _answer(self, call: rtc.RpcInvocationData) -> str:
        request, response = RpcRequest(call.caller_identity, call.payload), Future[str]()
        self._report(RpcCall(call.method, request, call.response_timeout, response))
        try:
            return await asyncio.wrap_future(response)
        except RpcError as error:
            raise rtc.RpcError(error.code, error.message) from None

    def _on_packet(self, packet: rtc.DataPacket) -> None:
        sender = packet.participant.identity if packet.participant else None
        self._report(DataMessage(sender, packet.topic or "", packet.data))

    def _on_key(self, key: rtc.SipDTMF) -> None:
        digit = key.digit.upper() or KEYS[key.code : key.code + 1]
        if key.participant and len(digit) == 1 and digit in KEYS:
            self._take_turn(key.participant.identity, Keypress(digit))

    def _on_stream(self, reader: rtc.TextStreamReader, sender: str) -> None:
        if self._streams >= _MAX_STREAMS:
            logger.warning("a text was ignored, as too many were unfinished")
            return reader.close()
        self._streams += 1
        self._start(self._read(reader, sender))

    async def _read(self, reader: rtc.TextStreamReader, sender: str) -> None:
        topic, text = reader.info.topic, ""
        limit = _MAX_CHAT if topic == CHAT_TOPIC else _MAX_TEXT
        try:
            async with asyncio.timeout(_STREAM_TIMEOUT):
                async for piece in reader:
                    if len(text := text + piece) > limit:
                        return logger.warning("a text of over %d characters was ignored", limit)
        except (TimeoutError, ConnectionError):
            return logger.warning("a text was ignored, as it was never finished")
        finally:
            self._streams -= 1
            reader.close()
        if topic != CHAT_TOPIC:
            self._report(DataMessage(sender, topic, text.encode()))
        elif text.strip():
            self._take_turn(sender, TypedText(text))

    def _take_turn(self, sender: str, turn: TypedText | Keypress) -> None:
        if not self._is_caller(sender):
            return
        now = asyncio.get_running_loop().time()
        if len(self._turns) == _TURNS and now - self._turns[0] < _TURNS_WINDOW:
            return logger.warning("a typed turn or a key was ignored, as they came too fast")
        self._turns.append(now)
        self._report(turn)
