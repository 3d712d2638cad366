"""A local Realtime server: it hears tones, hums its answers, and holds clients to the rules."""

import base64
import itertools
import json
from contextlib import asynccontextmanager, suppress

import numpy as np
import trio
from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent
from openai_http_server import hum
from pydantic import TypeAdapter
from tone_speech import is_loud, recognise

from trio_agent._net import websocket as _websocket
from trio_agent.actors.core.channels import open_service_nursery

_CLIENT, _SERVER = TypeAdapter(RealtimeClientEvent), TypeAdapter(RealtimeServerEvent)
_WINDOW = 480
_PER_MS = 24


class RealtimeServer:
    """A reply is text, or a list of parts: text, (name, arguments), an error, or an event to await.

    A broken rule raises in the server, and so fails the test.
    """

    def __init__(self, url, replies):
        self.url, self.replies = url, list(replies)
        self.sessions, self.refusals, self.handshakes = [], [], []
        self.prompts, self.read_aloud = [], []
        self.hold_transcripts = self.fail_transcripts = False
        self.hold_creation = None
        self.refuse_once = {}
        """The error code for the next event of each type."""
        self.ids = itertools.count(1)

    @property
    def session(self):
        return self.sessions[-1]

    async def serve(self, stream):
        valve = _Valve(stream)
        with suppress(_websocket.SocketError):
            async with _websocket.upgrade(valve) as request:
                self.handshakes.append(request)
                assert request.target.startswith("/v1/realtime?model=")
                assert "openai-beta" not in request.headers
                if self.refusals:
                    status, headers, body = self.refusals.pop(0)
                    return await request.reject(status, headers, b"".join(body))
                self.sessions.append(_Session(self, await request.accept(), valve))
                await self.session.run()


class _Valve(trio.abc.Stream):
    """Once shut, it swallows bytes both ways, as a dead network does."""

    def __init__(self, stream):
        self.stream, self.shut = stream, False

    async def send_all(self, data):
        if not self.shut:
            await self.stream.send_all(data)

    async def receive_some(self, max_bytes=None):
        while (data := await self.stream.receive_some(max_bytes)) and self.shut:
            pass
        return data

    async def wait_send_all_might_not_block(self):
        await self.stream.wait_send_all_might_not_block()

    async def aclose(self):
        await self.stream.aclose()


class _Session:
    def __init__(self, server, socket, valve):
        self.server, self.socket, self.valve = server, socket, valve
        self.settings, self.items, self.received, self.held = {}, [], [], []
        self.audio, self.speech, self.has_spoken = bytearray(), None, False
        self._heard = self._last_loud = self._committed = 0
        self._active = {}

    async def run(self):
        self.emit("session.created", session={"type": "realtime"})
        async with open_service_nursery() as self._nursery:
            async for data in self.socket:
                event = json.loads(data)
                _CLIENT.validate_python(event)
                self.received.append(event)
                if event["type"] in self.server.refuse_once:
                    self.error(self.server.refuse_once.pop(event["type"]), "Refused.", event)
                    continue
                getattr(self, "_" + event["type"].rpartition(".")[2])(event)

    def emit(self, kind, **fields):
        event = {"type": kind, "event_id": self._id("event"), **fields}
        _SERVER.validate_python(event)
        self.send(json.dumps(event))

    def send(self, data):
        with suppress(_websocket.SocketClosed):
            self.socket.send(data)

    def drop(self):
        self.valve.shut = True
        self._nursery.start_soon(trio.aclose_forcefully, self.valve)

    def error(self, code, message, event=None, kind="invalid_request_error"):
        event_id = (event or {}).get("event_id")
        self.emit(
            "error", error={"type": kind, "code": code, "message": message, "event_id": event_id}
        )

    def sent(self, kind):
        return [event for event in self.received if event["type"] == kind]

    def release(self, index):
        item = self.held.pop(index)
        kind, about = "conversation.item.input_audio_transcription", {"item_id": item["id"]}
        if self.server.fail_transcripts:
            self.emit(f"{kind}.failed", content_index=0, error={"message": "no"}, **about)
            return
        self.emit(f"{kind}.delta", delta=item["shown"][:3], **about)
        usage = {"type": "duration", "seconds": 1}
        self.emit(
            f"{kind}.completed", content_index=0, transcript=item["shown"], usage=usage, **about
        )

    def conversation(self):
        """What the model would be shown, as "who: what"."""
        return [f"{item['who']}: {item['shown']}" for item in self.items]

    def _id(self, kind):
        return f"{kind}_{next(self.server.ids)}"

    def _find(self, item_id):
        (item,) = [item for item in self.items if item["id"] == item_id]
        return item

    def _update(self, event):
        old = self.settings.get("audio", {}).get("output", {}).get("voice")
        self.settings |= event["session"]
        assert not self.has_spoken or self.settings["audio"]["output"]["voice"] == old
        self.emit("session.updated", session=self.settings)

    def _append(self, event):
        heard = self.settings["audio"]["input"]
        vad = heard["turn_detection"]
        assert heard["format"] == {"type": "audio/pcm", "rate": 24000}
        assert vad["create_response"] is False and vad["interrupt_response"] is False
        self.audio += base64.b64decode(event["audio"])
        assert len(self.audio) % 2 == 0
        while self._heard + _WINDOW <= len(self.audio) // 2:
            self._listen(vad.get("prefix_padding_ms", 300), vad.get("silence_duration_ms", 500))

    def _samples(self, start, end):
        return np.frombuffer(bytes(self.audio[2 * start : 2 * end]), "<i2")

    def _listen(self, padding, silence):
        at, self._heard = self._heard, self._heard + _WINDOW
        if is_loud(self._samples(at, self._heard)):
            self._last_loud = self._heard
            if self.speech is None:
                self.speech = item_id, start = self._id("item"), max(0, at - padding * _PER_MS)
                started = {"item_id": item_id, "audio_start_ms": start // _PER_MS}
                self.emit("input_audio_buffer.speech_started", **started)
        elif self.speech and self._heard - self._last_loud >= silence * _PER_MS:
            (item_id, start), self.speech = self.speech, None
            words = recognise(self._samples(max(start, self._committed), self._heard), 24000)
            item = {"id": item_id, "who": "user audio", "shown": " ".join(w for w, _, _ in words)}
            self._committed = self._heard
            end = self._heard // _PER_MS
            self.emit("input_audio_buffer.speech_stopped", item_id=item_id, audio_end_ms=end)
            self.emit("input_audio_buffer.committed", item_id=item_id)
            self.items.append(item)
            self.held.append(item)
            if not self.server.hold_transcripts:
                self.release(-1)

    def _create(self, event):
        if event["type"] == "response.create":
            return self._respond(event["response"])
        item, ids = event["item"], [item["id"] for item in self.items]
        assert item["id"] not in ids and len(item["id"]) <= 32
        if item["type"] == "function_call_output":
            assert item["call_id"] in self._call_ids("call"), "an output needs its call"
            assert item["call_id"] not in self._call_ids("output"), "a call has one output"
            stored = {"who": "output", "shown": item["output"]}
        elif item["type"] == "function_call":
            stored = {"who": "call", "shown": item["name"]}
        else:
            stored = {"who": item["role"], "shown": item["content"][0]["text"]}
        previous = event["previous_item_id"]
        self.items.insert(0 if previous == "root" else ids.index(previous) + 1, item | stored)
        self.emit("conversation.item.added", item=item)

    def _call_ids(self, who):
        return {item["call_id"] for item in self.items if item["who"] == who}

    def _delete(self, event):
        if not any(item["id"] == event["item_id"] for item in self.items):
            return self.error("item_delete_invalid_item_id", "no such item", event)
        self.items.remove(self._find(event["item_id"]))
        self.emit("conversation.item.deleted", item_id=event["item_id"])

    def _truncate(self, event):
        item, end = self._find(event["item_id"]), event["audio_end_ms"]
        assert item["who"] == "assistant audio" and event["content_index"] == 0
        assert 0 < end * _PER_MS <= item["samples"], "truncated past the end of the audio"
        item |= {"samples": end * _PER_MS, "shown": f"{end} ms"}
        self.emit("conversation.item.truncated", **{k: event[k] for k in event.keys() - {"type"}})

    def _cancel(self, event):
        if event["response_id"] not in self._active:
            return self.error("response_cancel_not_active", "no active response", event)
        self._active[event["response_id"]][0].cancel()

    def _respond(self, settings):
        in_band = settings.get("conversation") != "none"
        if in_band:
            assert not any(busy for _, busy in self._active.values()), "one response at a time"
            assert self._call_ids("call") == self._call_ids("output"), "a call is unanswered"
            self.server.prompts.append(self.conversation())
            reply = self.server.replies.pop(0) if self.server.replies else "Hello there."
        else:
            reply = settings["input"][0]["content"][0]["text"]
            self.server.read_aloud.append(reply)
        response = {"id": self._id("resp"), "metadata": settings.get("metadata"), "output": []}
        self._active[response["id"]] = (trio.CancelScope(), in_band)
        parts = [reply] if isinstance(reply, str) else reply
        self._nursery.start_soon(self._answer, response, parts, self.items if in_band else [])

    async def _answer(self, response, parts, items):
        if self.server.hold_creation is not None:
            await self.server.hold_creation.wait()
        self.emit("response.created", response=response | {"status": "in_progress"})
        outcome = {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 3}}
        with self._active[response["id"]][0] as scope:
            for part in parts:
                if isinstance(part, trio.Event):
                    await part.wait()
                elif isinstance(part, dict):
                    outcome = {"status": "failed", "status_details": {"error": part}}
                else:
                    (self._say if isinstance(part, str) else self._call)(response, part, items)
        if scope.cancelled_caught:
            # What was on its way still arrives, and the end comes later yet.
            self._say(response, "too late", items)
            self._call(response, ("too_late", "{}"), items)
            await trio.sleep(0.03)
            outcome = {"status": "cancelled"}
        del self._active[response["id"]]
        self.emit("response.done", response=response | outcome)

    def _add(self, response, item):
        where = {"response_id": response["id"], "output_index": len(response["output"])}
        self.emit("response.output_item.added", item=item | {"status": "in_progress"}, **where)
        response["output"].append(item | {"status": "completed"})
        return where | {"item_id": item["id"]}

    def _say(self, response, text, items):
        item = {"id": self._id("item"), "type": "message", "role": "assistant", "content": []}
        where, pcm = self._add(response, item) | {"content_index": 0}, hum(text).tobytes()
        items.append(item | {"who": "assistant audio", "shown": text, "samples": len(pcm) // 2})
        self.has_spoken = True
        for index, word in enumerate(text.split()):
            delta = f" {word}" if index else word
            self.emit("response.output_audio_transcript.delta", delta=delta, **where)
        for at in range(0, len(pcm), 9601):
            delta = base64.b64encode(pcm[at : at + 9601]).decode()
            self.emit("response.output_audio.delta", delta=delta, **where)
        self.emit("response.output_audio.done", **where)

    def _call(self, response, call, items):
        fields = {"call_id": self._id("call"), "name": call[0], "arguments": call[1]}
        item = {"id": self._id("item"), "type": "function_call", **fields}
        where = self._add(response, item)
        items.append(item | {"who": "call", "shown": call[0]})
        self.emit("response.function_call_arguments.done", **fields, **where)


@asynccontextmanager
async def open_realtime_server(replies=()):
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server = RealtimeServer(f"ws://127.0.0.1:{listeners[0].socket.getsockname()[1]}/v1", replies)
    async with open_service_nursery() as nursery:
        await nursery.start(trio.serve_listeners, server.serve, listeners)
        yield server
