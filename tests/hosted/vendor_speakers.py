"""Stand-ins for the speech services. Each word is 0.3 s of one level, which its length sets."""

import base64
from contextlib import suppress

import numpy as np
import trio
from vendor_servers import KEY, Peer, rule

from trio_agent._net.websocket import SocketClosed

SECONDS_PER_WORD = 0.3


def voiced(text, rate):
    # 257 puts something in both bytes, so that a slip of one byte shows.
    levels = [257 * len(word) + 1 for word in text.split()]
    return np.repeat(np.int16(levels), round(SECONDS_PER_WORD * rate))


def encoded(pcm):
    return base64.b64encode(pcm).decode()


class Speaker(Peer):
    idling_is_allowed = True
    latency = 0.1

    def begin(self):
        self.contexts = {}
        self.ended = set()

    def open(self, name):
        sender, receiver = trio.open_memory_channel(100)
        self.contexts[name] = sender
        self.nursery.start_soon(self.speak, name, receiver)


class Sonic(Speaker):
    path = "/tts/websocket"
    idle_limit = 300

    def begin(self):
        super().begin()
        rule(self.headers["cartesia-version"] == "2026-03-01", "Cartesia-Version")
        self.settings = {}

    def command(self, request):
        request = dict(request)
        name = request.pop("context_id")
        if request.get("cancel"):
            # What is already being generated still arrives.
            self.contexts[name].close()
            return
        text, more = request.pop("transcript"), request.pop("continue")
        rule(name not in self.ended, "the context has expired or was finished")
        rule(self.settings.setdefault(name, request) == request, "settings changed in a context")
        rule(request["voice"]["mode"] == "id", "voice")
        rule(request["max_buffer_delay_ms"] == 0, "whole sentences would be held back")
        rule(not more or text.endswith(" "), "transcripts are joined verbatim")
        if name not in self.contexts:
            self.open(name)
        self.contexts[name].send_nowait(text)
        if not more:
            self.ended.add(name)
            self.contexts[name].close()

    async def speak(self, name, texts):
        rate, time = self.settings[name]["output_format"]["sample_rate"], 0.0
        reply = {"context_id": name, "status_code": 206, "done": False}
        await trio.sleep(self.latency)
        with trio.move_on_after(1) as expiry:
            async for text in texts:
                for word in text.split():
                    expiry.relative_deadline = 1.05
                    await trio.sleep(0.05)
                    pcm = voiced(word, rate).tobytes()
                    for piece in (pcm[:1001], pcm[1001:]):
                        self.send(type="chunk", data=encoded(piece), step_time=5.0, **reply)
                    times = {"words": [word], "start": [time], "end": [time + SECONDS_PER_WORD]}
                    self.send(type="timestamps", word_timestamps=times, **reply)
                    time += SECONDS_PER_WORD
        self.ended.add(name)
        self.send(type="done", **reply | {"done": True})


class Eleven(Speaker):
    path = "/multi-stream-input"
    credentials = ("xi-api-key", KEY)
    refuses_after_handshake = True

    async def refuse(self):
        self.send(error="invalid_api_key", message="Invalid API key", code=1008)
        await self.socket.aclose(1008)

    def begin(self):
        super().begin()
        self.idle_limit = int(self.query.get("inactivity_timeout", 20))
        self.begun, self.lost = set(), set()
        self.rate = int(self.query["output_format"].removeprefix("pcm_"))
        rule(self.query["auto_mode"] == self.query["sync_alignment"] == "true", "alignment")

    def command(self, message):
        name = message["context_id"]
        rule(name not in self.ended, "the context was closed")
        if name not in self.contexts:
            rule(message["text"] == " ", "a context opens with a space")
            rule(len(self.contexts) < 5, "max_active_conversations")
            return self.open(name)
        rule("voice_settings" not in message, "settings belong in the first message")
        if message.get("close_context"):
            self.ended.add(name)
            # A busy server drops the text that it has not begun on.
            if name not in self.begun:
                self.lost.add(name)
            self.contexts[name].close()
        elif message["text"]:
            rule(message["text"].endswith(" "), "text ends in a space")
            self.contexts[name].send_nowait(message["text"])

    async def speak(self, name, texts):
        await trio.sleep(self.latency)
        async for text in texts:
            if name in self.lost:
                break
            self.begun.add(name)
            pcm, letters = voiced(text, self.rate).tobytes(), []
            for index, word in enumerate(text.split()):
                step = 1000 * SECONDS_PER_WORD / len(word)
                start = 1000 * SECONDS_PER_WORD * index
                letters += [(c, start + n * step, step) for n, c in enumerate(word)]
                letters.append((" ", start + step * len(word) - 1, 0))
            # Chunks end inside words and inside samples.
            size = 2 * round(0.25 * self.rate) + 1
            for offset in range(0, len(pcm), size):
                await trio.sleep(0.05)
                since, until = (500 * at / self.rate for at in (offset, offset + size))
                inside = [each for each in letters if since <= each[1] < until]
                alignment = {
                    "chars": [letter for letter, _, _ in inside],
                    "charStartTimesMs": [round(start - since) for _, start, _ in inside],
                    "charDurationsMs": [round(length) for _, _, length in inside],
                }
                audio = encoded(pcm[offset : offset + size])
                self.send(audio=audio, contextId=name, alignment=alignment, isFinal=None)
        del self.contexts[name]
        self.send(isFinal=True, contextId=name, audio=None)


class Aura(Speaker):
    """It speaks only once it is flushed, and a little audio still follows a `Clear`."""

    path = "/v1/speak"
    credentials = ("authorization", f"Token {KEY}")
    noise = Speaker.noise[:2]

    def begin(self):
        rule(self.query["encoding"] == "linear16", "encoding")
        rule(self.query["model"].startswith("aura"), "model")
        self.rate, self.text, self.clears = int(self.query["sample_rate"]), "", 0
        self.jobs, jobs = trio.open_memory_channel(100)
        self.nursery.start_soon(self.work, jobs)

    def command(self, message):
        rule(message["type"] in ("Speak", "Flush", "Clear"), message)
        if message["type"] == "Speak":
            self.text += message["text"]
            return
        self.clears += message["type"] == "Clear"
        self.jobs.send_nowait((message["type"], self.text, self.clears))
        self.text = ""

    async def work(self, jobs):
        async for kind, text, clears in jobs:
            await trio.sleep(self.latency * (kind == "Flush"))
            for word in text.split() if kind == "Flush" else ():
                await trio.sleep(0.05)
                pcm = voiced(word, self.rate).tobytes()
                with suppress(SocketClosed):
                    self.socket.send(pcm[:1001])
                    self.socket.send(pcm[1001:])
                if self.clears > clears:
                    break
            self.send(type=f"{kind}ed", sequence_id=0)
