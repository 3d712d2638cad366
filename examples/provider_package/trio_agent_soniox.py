"""Soniox's streaming recognition. It has been tested only against a stand-in for the service."""

from trio_agent import Transcript
from trio_agent.providers.hosted import (
    Service,
    SocketProtocol,
    StreamingSTT,
    STTCommands,
    TranscriptReader,
)


def fault(message):
    """An HTTP status and a reason, if the message is an error."""
    if message.get("error_code"):
        return message["error_code"], message.get("error_message", "")


class SonioxSTT(StreamingSTT):
    service = Service("Soniox", "wss://stt-rt.soniox.com", "SONIOX_API_KEY")
    default_model = "stt-rt-v6"
    timed = True
    protocol = SocketProtocol(fault=fault, keep_alive={"type": "keepalive"}, keep_alive_interval=5)
    commands = STTCommands(close="", flush={"type": "finalize"})

    def url(self, language):
        return self.account.socket_url("/transcribe-websocket")

    def begin(self, connection, language):
        audio = {"audio_format": "pcm_s16le", "sample_rate": 16000, "num_channels": 1}
        hints = {"language_hints": [language]} if language else {}
        connection.send({"model": self.model, "enable_endpoint_detection": True, **audio, **hints})

    def reader(self):
        return TokenReader()


class TokenReader(TranscriptReader):
    """A final token is sent once. The others are sent again until they are final."""

    def __init__(self):
        self.settled = []

    def read(self, message):
        self.finished = bool(message.get("finished"))
        unsettled = []
        for token in message.get("tokens", ()):
            if token["text"] in ("<end>", "<fin>"):
                yield transcript(self.settled, is_final=True)
                self.settled = []
            else:
                (self.settled if token["is_final"] else unsettled).append(token)
        if self.settled or unsettled:
            yield transcript(self.settled + unsettled, is_final=False)


def transcript(tokens, is_final):
    """Times are in seconds of the audio sent. The base class moves them to the session's clock."""
    if not tokens:
        return Transcript("")
    text = "".join(token["text"] for token in tokens)
    return Transcript(text, is_final, tokens[0]["start_ms"] / 1000, tokens[-1]["end_ms"] / 1000)
