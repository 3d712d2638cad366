"""A local server for chat, transcription and speech, which holds clients to the API's rules."""

import email
import io
import json
import wave
from contextlib import asynccontextmanager, suppress

import h11
import numpy as np
import trio
from openai.types.audio import SpeechCreateParams, Transcription, TranscriptionVerbose
from openai.types.audio.transcription_create_params import TranscriptionCreateParamsNonStreaming
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter
from tone_speech import recognise

from trio_agent.actors.core.channels import open_service_nursery

DROP, HANG = object(), object()
DONE = b"data: [DONE]\n\n"
SECONDS_PER_WORD = 0.25
_CHAT, _SPEECH = TypeAdapter(CompletionCreateParamsStreaming), TypeAdapter(SpeechCreateParams)


def sse(message):
    return f"data: {json.dumps(message, ensure_ascii=False)}\n\n".encode()


def chunk(finish=None, usage=None, **delta):
    choices = [] if usage else [{"index": 0, "delta": delta, "finish_reason": finish}]
    message = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    message |= {"choices": choices, "usage": usage}
    ChatCompletionChunk.model_validate(message)
    return sse(message)


def answer(text):
    words = [chunk(content=f"{word} ") for word in text.split()]
    usage = {"prompt_tokens": 7, "completion_tokens": len(words), "total_tokens": 7 + len(words)}
    return [chunk(role="assistant", content=""), *words, chunk("stop"), chunk(usage=usage), DONE]


def refusal(status, message, code=None, **headers):
    body = json.dumps({"error": {"message": message, "type": "error", "code": code}}).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"content-type": "application/json", **headers}, [body]


def stream(*pieces, kind="text/event-stream"):
    return 200, {"content-type": kind}, list(pieces)


def hum(text):
    length = round(len(text.split()) * SECONDS_PER_WORD * 24000)
    return (np.sin(np.arange(length) / 9) * 8000).astype("<i2")


def check_tool_rule(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a tool message answers no open call"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "tool_calls must be followed by a tool message for each"
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.add(call["id"])
    assert not waiting, "tool_calls must be followed by a tool message for each"


def check_strict_template(messages):
    """The rules of the strictest chat templates, taken together."""
    turns = messages[1:] if messages[0]["role"] == "system" else messages
    roles = [m["role"] for m in turns if m["role"] != "tool" and "tool_calls" not in m]
    assert roles == (["user", "assistant"] * len(roles))[: len(roles)], "roles must alternate"
    assert turns[0]["role"] == "user" and turns[-1]["role"] != "assistant"


class HTTPServer:
    """`script[path]` holds responses to give first; None there is the usual response."""

    def __init__(self, url, replies):
        self.url, self.replies = url, list(replies)
        self.script = {"chat/completions": [], "audio/speech": [], "audio/transcriptions": []}
        self.requests = {path: [] for path in (*self.script, "models")}
        self.headers, self.connections, self.open_connections = [], 0, 0

    async def serve(self, socket):
        self.connections += 1
        self.open_connections += 1
        peer = h11.Connection(h11.SERVER)
        with suppress(trio.BrokenResourceError):
            while (request := await _read(socket, peer)) is not None:
                if not await _write(socket, peer, *self._respond(*request)):
                    break
                peer.start_next_cycle()
        self.open_connections -= 1

    def _respond(self, head, body):
        path = head.target.decode().partition("?")[0].removeprefix("/v1/")
        headers = {name.decode(): value.decode() for name, value in head.headers}
        self.headers.append(headers | {":target": head.target.decode()})
        if path == "models":
            self.requests[path].append(None)
            return stream(kind="application/json")
        if path not in self.script:
            return refusal(404, "File Not Found")
        request = _form(headers, body) if path == "audio/transcriptions" else json.loads(body)
        self.requests[path].append(request)
        scripted = self.script[path].pop(0) if self.script[path] else None
        return getattr(self, f"_{path.partition('/')[2]}")(request, scripted)

    def _completions(self, request, scripted):
        checked = _CHAT.validate_python(request)
        for message in checked["messages"]:  # Pydantic checks an iterable only as it is read.
            list(message.get("tool_calls", ()))
        assert list(checked.get("tools", [None])), "tools must not be empty"
        check_tool_rule(request["messages"])
        return scripted or stream(*answer(self.replies.pop(0) if self.replies else "Hello there."))

    def _speech(self, request, scripted):
        _SPEECH.validate_python(request)
        assert 0 < len(request["input"]) <= 4096 and request["response_format"] == "pcm"
        pcm = hum(request["input"]).tobytes()
        pieces = [pcm[at : at + 4801] for at in range(0, len(pcm), 4801)]
        return scripted or stream(*pieces, kind="audio/pcm")

    def _transcriptions(self, form, scripted):
        known = TranscriptionCreateParamsNonStreaming.__annotations__
        assert all(name.removesuffix("[]") in known for name in form)
        verbose = form["response_format"] == ["verbose_json"]
        assert form["model"] != ["gpt-transcribe"] or not (verbose or "language" in form)
        with wave.open(io.BytesIO(form["file"])) as file:
            samples, rate = np.frombuffer(file.readframes(-1), "<i2"), file.getframerate()
        assert len(samples) >= rate / 10, "audio must be at least 0.1 s long"
        words = recognise(samples, rate)
        result = {"text": " ".join(word for word, _, _ in words)}
        if verbose:
            result |= {"duration": len(samples) / rate, "language": "english"}
            result["words"] = [{"word": w, "start": start, "end": end} for w, start, end in words]
        (TranscriptionVerbose if verbose else Transcription).model_validate(result)
        return scripted or stream(json.dumps(result).encode(), kind="application/json")


def _form(headers, body):
    head = f"Content-Type: {headers['content-type']}\r\n\r\n".encode()
    form = {}
    for part in email.message_from_bytes(head + body).get_payload():
        name, value = (
            part.get_param("name", header="content-disposition"),
            part.get_payload(None, 1),
        )
        if name == "file":
            assert part.get_filename().endswith(".wav")
            form[name] = value
        else:
            form.setdefault(name, []).append(value.decode())
    return form


async def _read(socket, peer):
    head, body = None, b""
    with suppress(h11.RemoteProtocolError):
        while not isinstance(event := peer.next_event(), h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                peer.receive_data(await socket.receive_some())
            elif isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                return head, body
    return None


async def _write(socket, peer, status, headers, pieces):
    """A piece is bytes, DROP, HANG (until the client leaves) or an event to wait for."""
    await socket.send_all(peer.send(h11.Response(status_code=status, headers=[*headers.items()])))
    for piece in pieces:
        if piece is HANG:
            await socket.receive_some()
        if piece in (DROP, HANG):
            return False
        if isinstance(piece, trio.Event):
            await piece.wait()
        else:
            await socket.send_all(peer.send(h11.Data(data=piece)))
    await socket.send_all(peer.send(h11.EndOfMessage()))
    return True


@asynccontextmanager
async def open_http_server(replies=(), tls=None, kind=HTTPServer):
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    port = listeners[0].socket.getsockname()[1]
    server = kind(f"{'https' if tls else 'http'}://127.0.0.1:{port}/v1", replies)
    if tls:
        listeners = [trio.SSLListener(listeners[0], tls, https_compatible=True)]
    async with open_service_nursery() as nursery:
        await nursery.start(trio.serve_listeners, server.serve, listeners)
        yield server
