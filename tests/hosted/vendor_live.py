"""A stand-in for Gemini Live, with its own VAD off. It speaks each word as 0.3 s of one level."""

import base64
import json

import trio
from google.genai import types
from vendor_listeners import text_of
from vendor_servers import KEY, Ear, Peer, rule
from vendor_speakers import SECONDS_PER_WORD, encoded, voiced

from trio_agent.providers.hosted.realtime.session import READ_ALOUD

STORY = "Certainly, I can do that for you. " + "We have many fine tables by the window. " * 5


class Live(Peer):
    path = "GenerativeService.BidiGenerateContent"
    credentials = ("x-goog-api-key", KEY)
    refuses_after_handshake = True
    latency = 0.2
    setup = ear = speaking = None
    ready = seeding = False

    async def refuse(self):
        await self.socket.aclose(1007, "API key not valid. Please pass a valid API key.")

    def begin(self):
        self.history, self.calls, self.text = [], [], ""

    def tell(self, **message):
        types.LiveServerMessage.model_validate_json(json.dumps(message))
        if not self.server.stalled and self.socket.closed is None:
            self.socket.send(json.dumps(message).encode())

    def command(self, message):
        ((kind, body),) = message.items()
        # The SDK sends this field, but its type for a setup leaves it out.
        typed = {key: value for key, value in body.items() if key != "realtimeInputConfig"}
        types.LiveClientMessage.model_validate_json(json.dumps({kind: typed}))
        types.RealtimeInputConfig.model_validate(body.get("realtimeInputConfig", {}))
        rule(self.ready if kind != "setup" else not self.setup, "setup comes first, and is awaited")
        getattr(self, f"on_{kind}")(body)

    def on_setup(self, setup):
        rule(setup["realtimeInputConfig"]["automaticActivityDetection"]["disabled"], "its VAD")
        self.setup, self.seeding = setup, "historyConfig" in setup
        self.reads_aloud = READ_ALOUD in json.dumps(setup)
        self.nursery.start_soon(self.confirm, setup["sessionResumption"].get("handle"))

    async def confirm(self, handle):
        await trio.sleep(0.05)
        if handle and handle not in self.server.handles:
            return await self.socket.aclose(1008, "No such session")
        self.history, self.ready = list(self.server.handles.get(handle, ())), True
        self.tell(setupComplete={})

    def on_clientContent(self, content):
        rule(content["turnComplete"] == self.seeding, "only realtime input gets a reply")
        self.history += [turn["parts"][0]["text"] for turn in content["turns"]]
        self.seeding = False

    def on_realtimeInput(self, given):
        rule(not self.seeding and ("activityStart" in given) == (self.ear is None), given.keys())
        if "activityStart" in given:
            self.ear, self.text = Ear(), ""
            if self.calls:
                self.tell(toolCallCancellation={"ids": self.calls})
            if self.speaking:
                self.speaking.cancel()
                self.tell(serverContent={"interrupted": True})
                self.tell(serverContent={"turnComplete": True})
            self.speaking, self.calls = None, []
        elif "audio" in given:
            self.ear.push(base64.b64decode(given["audio"]["data"]))
        elif "text" in given:
            self.text = given["text"]
        else:
            self.ear.flush()
            words, self.ear = text_of(self.ear.take()), None
            for at in range(0, len(words), 5):
                self.tell(serverContent={"inputTranscription": {"text": words[at : at + 5]}})
            self.answer(self.text or words)

    def on_toolResponse(self, response):
        answers = response["functionResponses"]
        rule([each["id"] for each in answers] == self.calls, "no such call")
        self.calls = []
        self.answer(answers[0]["response"]["output"], result=True)

    def answer(self, said, result=False):
        self.history.append(said)
        self.speaking = trio.CancelScope()
        self.nursery.start_soon(self.speak, self.speaking, said, result)

    async def speak(self, scope, said, result):
        with scope:
            await trio.sleep(self.latency)
            if ("table" in said or "code word" in said) and "tools" in self.setup and not result:
                name = self.setup["tools"][0]["functionDeclarations"][0]["name"]
                self.calls, self.speaking = [f"call{len(self.history)}"], None
                return self.tell(toolCall={"functionCalls": [{"id": self.calls[0], "name": name}]})
            text = said if self.reads_aloud or result else self.server.mind(said)
            self.history.append(text)
            for count, word in enumerate(text.split()):
                data = {
                    "mimeType": "audio/pcm;rate=24000",
                    "data": encoded(voiced(word, 24000).tobytes()),
                }
                parts = [{"text": "Hmm.", "thought": True}, {"inlineData": data}]
                piece = (
                    {"turnComplete": True, "interactionStatus": "IN_PROGRESS"} if count == 1 else {}
                )
                transcript = {"text": f"{word} "}
                self.tell(
                    serverContent={
                        "modelTurn": {"parts": parts},
                        "outputTranscription": transcript,
                        **piece,
                    }
                )
            self.tell(serverContent={"generationComplete": True})
            await trio.sleep(len(text.split()) * SECONDS_PER_WORD)
            usage = {"promptTokenCount": 50, "responseTokenCount": 10}
            self.tell(
                serverContent={"turnComplete": True, "interactionStatus": "IDLE"},
                usageMetadata=usage,
            )
            handle, self.speaking = f"h{len(self.server.handles)}", None
            self.server.handles[handle] = list(self.history)
            self.tell(sessionResumptionUpdate={"newHandle": handle, "resumable": True})
            self.tell(sessionResumptionUpdate={"resumable": False})
