"""Stand-ins for the recognition services."""

import base64
import json

from vendor_servers import KEY, RATE, Broke, Ear, Peer, rule

REQUEST = {"request_id": "r1"}


def text_of(words):
    return " ".join(word.text for word in words)


def sentence(words):
    return f"{text_of(words).capitalize()}." if words else ""


def timed(word):
    return {"word": word.text, "start": word.start, "end": word.end}


class Listener(Peer):
    """Calls `step` for each 20 ms of audio, so a burst is heard as live audio would be."""

    encoding = "pcm_s16le"

    def begin(self):
        rule(self.query["encoding"] == self.encoding, "encoding")
        rule(self.query["sample_rate"] == str(RATE), "sample_rate")
        self.ear, self.shown = Ear(), 0
        self.greet()

    def greet(self):
        pass

    def audio(self, pcm):
        rule(pcm and len(pcm) % 2 == 0, "audio must be whole samples, and not empty")
        for offset in range(0, len(pcm), 640):
            self.ear.push(pcm[offset : offset + 640])
            self.step()

    def has_new_words(self):
        shown, self.shown = self.shown, len(self.ear.words)
        return self.shown > shown


class Nova(Listener):
    path = "/v1/listen"
    credentials = ("authorization", f"Token {KEY}")
    encoding = "linear16"
    idle_limit = 10

    def greet(self):
        rule(self.query["interim_results"] == "true", "utterance_end_ms needs interim results")
        self.settled, self.last_word = 0.0, None

    def step(self):
        ear = self.ear
        if len(ear.words) == 3:
            self.result(ear.take(), is_final=True, until=ear.time - 0.02)
        elif ear.words and ear.quiet >= int(self.query["endpointing"]) / 1000:
            self.result(ear.take(), is_final=True, speech_final=True)
        elif ear.quiet >= 1 and ear.time - self.settled >= 1:
            self.result([], is_final=True)
        elif (
            self.last_word and ear.quiet >= float(self.query.get("utterance_end_ms", "inf")) / 1000
        ):
            self.send(type="UtteranceEnd", channel=[0, 1], last_word_end=self.last_word)
            self.last_word = None
        if self.has_new_words():
            self.result(ear.words, is_final=False)

    def result(self, words, until=None, **flags):
        until = until or self.ear.time
        entries = [
            timed(word) | {"confidence": 0.9, "punctuated_word": word.text} for word in words
        ]
        model = {"name": "nova", "version": "3", "arch": "nova-3"}
        self.send(
            type="Results",
            channel_index=[0, 1],
            start=self.settled,
            duration=until - self.settled,
            channel={
                "alternatives": [
                    {"transcript": text_of(words), "confidence": 0.9, "words": entries}
                ]
            },
            metadata=REQUEST | {"model_info": model, "model_uuid": "m"},
            **{"speech_final": False} | flags,
        )
        if flags["is_final"]:
            self.settled, self.last_word = until, words[-1].end if words else self.last_word

    def command(self, command):
        rule(command["type"] in ("KeepAlive", "Finalize", "CloseStream"), command)
        if command["type"] != "KeepAlive":
            self.ear.flush()
            self.result(self.ear.take(), is_final=True, from_finalize=True)
        if command["type"] == "CloseStream":
            facts = {"created": "now", "sha256": "0", "transaction_key": "", "channels": 1}
            self.send(type="Metadata", duration=self.ear.time, **facts, **REQUEST)
            return "close"


class TurnFinder(Listener):
    """Thinks a turn is probably over after 0.2 s of quiet, and is sure after 0.6 s."""

    in_turn = eager = False

    def step(self):
        ear = self.ear
        if self.eager and not ear.quiet:
            self.eager = False
            self.tell("resume")
        if self.has_new_words():
            self.tell("update" if self.in_turn else "start")
            self.in_turn = True
        elif self.in_turn and ear.quiet >= 0.6:
            self.end_turn()
        elif self.in_turn and ear.quiet >= 0.2 and not self.eager:
            self.eager = True
            self.tell("eager")

    def end_turn(self):
        self.ear.flush()
        if self.ear.words:
            self.tell("end")
        self.ear.take()
        self.in_turn, self.eager, self.shown = False, False, 0


class Flux(TurnFinder):
    path = "/v2/listen"
    credentials, encoding, idle_limit = Nova.credentials, Nova.encoding, 10

    def greet(self):
        rule(not {"language", "interim_results", "endpointing"} & set(self.query), "v1 settings")
        self.turn = self.sequence = self.window = 0
        self.send(type="Connected", sequence_id=0, **REQUEST)
        self.tell("update")

    def tell(self, what):
        if what in ("eager", "resume") and "eager_eot_threshold" not in self.query:
            return
        names = {"start": "StartOfTurn", "eager": "EagerEndOfTurn", "resume": "TurnResumed"}
        self.sequence += 1
        self.send(
            type="TurnInfo",
            event=(names | {"update": "Update", "end": "EndOfTurn"})[what],
            sequence_id=self.sequence,
            turn_index=self.turn,
            audio_window_start=self.window,
            audio_window_end=self.ear.time,
            transcript=sentence(self.ear.words),
            words=[timed(word) | {"confidence": 0.9} for word in self.ear.words],
            end_of_turn_confidence=0.5,
            **REQUEST,
        )
        if what == "eager":
            self.tell("update")
        if what == "end":
            self.turn, self.window = self.turn + 1, self.ear.time

    def command(self, command):
        rule(command["type"] in ("ForceEndTurn", "CloseStream"), command)
        self.end_turn()
        return "close" if command["type"] == "CloseStream" else None


class Assembly(TurnFinder):
    path = "/v3/ws"
    credentials = ("authorization", KEY)
    refuses_after_handshake = True

    async def refuse(self):
        await self.socket.aclose(1008, "Unauthorized Connection: Invalid API key")

    def greet(self):
        rule("speech_model" in self.query, "speech_model")
        rule(isinstance(json.loads(self.query.get("keyterms_prompt", "[]")), list), "keyterms")
        self.idle_limit = float(self.query.get("inactivity_timeout", "inf"))
        self.turn = 0
        self.send(type="Begin", id="s1", expires_at=2_000_000_000)

    def audio(self, pcm):
        rule(50 <= len(pcm) / 32 <= 1000, f"3007: a chunk of {len(pcm) / 32} ms")
        super().audio(pcm)

    def tell(self, what):
        words = self.ear.words
        settled = words if what in ("eager", "end") else words[:-1]
        turn = {
            "type": "Turn",
            "turn_order": self.turn,
            "turn_is_formatted": False,
            "end_of_turn": what == "end",
            "end_of_turn_confidence": 0.5,
            "transcript": text_of(settled),
            "utterance": text_of(words) if what == "eager" else "",
            "words": [
                {"text": w.text, "start": round(w.start * 1000), "end": round(w.end * 1000)}
                | {"confidence": 0.9, "word_is_final": w in settled}
                for w in words
            ],
        }
        self.send(**turn)
        if what == "end":
            self.turn += 1
            if self.query.get("format_turns") == "true":
                self.send(**turn | {"turn_is_formatted": True, "transcript": sentence(words)})

    def command(self, command):
        rule(command["type"] in ("ForceEndpoint", "Terminate", "KeepAlive"), command)
        if command["type"] != "KeepAlive":
            self.end_turn()
        if command["type"] == "Terminate":
            self.send(type="Termination", audio_duration_seconds=round(self.ear.time))
            return "close"


class Ink2(TurnFinder):
    path = "/stt/turns/websocket"
    idle_limit = 180

    def greet(self):
        rule("cartesia-version" in self.headers, "Cartesia-Version")
        self.send(type="connected", **REQUEST)

    def tell(self, what):
        if what in ("start", "resume"):
            self.send(type=f"turn.{what}", **REQUEST)
        kind = {"eager": "eager_end", "end": "end"}.get(what, "update")
        self.send(type=f"turn.{kind}", transcript=sentence(self.ear.words), **REQUEST)

    def command(self, command):
        rule(command == {"type": "close"}, command)
        self.end_turn()
        return "close"


class InkWhisper(Listener):
    path = "/stt/websocket"
    idle_limit = 180
    parallel_arrays = True

    def greet(self):
        rule("cartesia-version" in self.headers, "Cartesia-Version")

    def step(self):
        if self.ear.words and self.ear.quiet >= 1:
            self.deltas()

    def deltas(self):
        """In two pieces, cut inside a word."""
        words = self.ear.take()
        text = f" {text_of(words)}"
        entries = [timed(word) for word in words]
        if self.parallel_arrays:
            entries = [{"words": [w.text], "start": [w.start], "end": [w.end]} for w in words]
        for piece, times in ((text[:3], entries[:1]), (text[3:], entries[1:])) if words else ():
            self.send(type="transcript", is_final=True, text=piece, words=times, **REQUEST)

    def command(self, command):
        if command not in ("finalize", "close"):
            raise Broke(f"commands are bare text: {command}")
        self.ear.flush()
        self.deltas()
        self.send(type="flush_done" if command == "finalize" else "done", **REQUEST)
        return command


class Scribe(Listener):
    path = "/v1/speech-to-text/realtime"
    credentials = ("xi-api-key", KEY)
    refuses_after_handshake = True
    idle_limit = 15

    async def refuse(self):
        self.send(message_type="auth_error", error="You must be authenticated")
        await self.socket.aclose(1008)

    def begin(self):
        rule(self.query["audio_format"] == "pcm_16000", "audio_format")
        self.ear, self.shown, self.committed = Ear(), 0, 0.0

    def step(self):
        if self.has_new_words():
            self.send(message_type="partial_transcript", text=text_of(self.ear.words))

    def command(self, chunk):
        rule(chunk["message_type"] == "input_audio_chunk" and chunk["sample_rate"] == RATE, chunk)
        if pcm := base64.b64decode(chunk["audio_base_64"]):
            self.audio(pcm)
        if chunk["commit"]:
            rule(self.ear.time - self.committed >= 0.3, "commit_throttled")
            self.ear.flush()
            words, self.committed, self.shown = self.ear.take(), self.ear.time, 0
            entries = []
            for word in words:
                entries.append(
                    {"text": word.text, "start": word.start, "end": word.end, "type": "word"}
                )
                entries.append({"text": " ", "start": word.end, "end": word.end, "type": "spacing"})
            self.send(message_type="committed_transcript", text=text_of(words))
            if words:
                kind = "committed_transcript_with_timestamps"
                self.send(message_type=kind, text=text_of(words), words=entries)
