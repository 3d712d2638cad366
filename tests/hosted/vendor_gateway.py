"""Stand-ins for the sockets of LiveKit's inference gateway. No SDK publishes their types."""

import base64

import trio
from vendor_listeners import Listener, text_of, timed
from vendor_overlap import Judge
from vendor_servers import RATE, Ear, rule
from vendor_speakers import SECONDS_PER_WORD, Speaker, encoded, voiced


class GatewaySTT(Listener):
    path = "/v1/stt"
    allows = Judge.allows
    model = None

    def begin(self):
        self.ear, self.shown = Ear(), 0

    def command(self, message):
        kind = message["type"]
        rule((kind == "session.create") == (self.model is None), "session.create comes first, once")
        if kind == "session.create":
            self.model, settings = message.get("model", "auto"), message["settings"]
            rule(self.model == self.query["model"] and message.get("model") != "auto", "model")
            rule(
                (settings["sample_rate"], settings["encoding"]) == (str(RATE), "pcm_s16le"), "audio"
            )
            self.send(type="session.created")
        elif kind == "input_audio":
            rule(len(pcm := base64.b64decode(message["audio"])) == 1600, "50 ms at a time")
            self.audio(pcm)
        elif kind == "session.update":
            self.model = message["settings"].get("model", self.model)
        else:
            rule(kind == "session.finalize", message)
            self.ear.flush()
            self.tell("final", self.ear.take())
            self.send(type="session.finalized")

    def step(self):
        if self.has_new_words():
            self.tell("interim", self.ear.words)
        elif self.ear.words and self.ear.quiet >= 0.3 and "speechmatics" not in self.model:
            self.tell("final", self.ear.take())

    def tell(self, kind, words):
        said = {"type": f"{kind}_transcript", "transcript": text_of(words)}
        if self.model == "cartesia/ink-2":
            self.send(**said, words=[], start=0, duration=12.5)
        else:
            self.send(**said, words=[timed(word) for word in words] or None, confidence=0.9)


class GatewayTTS(Speaker):
    path = "/v1/tts"
    allows = Judge.allows
    session = texts = None
    flushed = False

    def command(self, message):
        kind = message["type"]
        rule(
            (kind == "session.create") == (self.session is None), "session.create comes first, once"
        )
        rule(not self.flushed, "one utterance at a time")
        if kind == "session.create":
            rule(isinstance(message["sample_rate"], str), "the rate is text")
            rule(message["model"] == self.query["model"], "model")
            self.session = message
            self.send(type="session.created")
        elif kind == "input_transcript":
            rule(message["transcript"].endswith(" "), "a space follows the text")
            if self.texts is None:
                self.texts, texts = trio.open_memory_channel(100)
                self.nursery.start_soon(self.speak, texts, message["extra"])
            self.texts.send_nowait(message["transcript"])
        else:
            rule(kind == "session.flush", message)
            self.flushed = True
            self.texts.close()

    async def speak(self, texts, extra):
        time = 0.0
        await trio.sleep(self.latency)
        async for text in texts:
            for word in text.split():
                await trio.sleep(0.05)
                span = {"start": time, "end": (time := time + SECONDS_PER_WORD)}
                if extra.get("add_timestamps"):
                    self.send(type="output_alignment", words=[{"word": word, **span}])
                elif extra.get("sync_alignment"):
                    self.send(
                        type="output_alignment", chars=[{"char": c, **span} for c in f"{word} "]
                    )
                pcm = voiced(word, int(self.session["sample_rate"])).tobytes()
                self.send(type="output_audio", audio=encoded(pcm))
        self.texts, self.flushed = None, False
        self.send(type="done")
