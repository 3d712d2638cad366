"""Stand-ins for an overlap server. Only the word "wait" sounds like an interruption to them."""

import json
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import h11
import jwt
import numpy as np
import trio
from vendor_servers import KEY, Line, Peer, Server, level, rule

SECRET = "a secret that is long enough for HS256"


def score(pcm, settings):
    samples = np.abs(np.frombuffer(pcm, "<i2"))
    frames = samples[: len(samples) // 400 * 400].reshape(-1, 400)
    scores = [0.9 if frame.max() == level("wait") else 0.1 for frame in frames]
    loud = sum(each >= float(settings["threshold"]) for each in scores)
    return scores, loud >= int(settings["min_frames"])


class Judge(Peer):
    path = "/bargein"
    settings = None
    latency = 0.02

    @classmethod
    def allows(cls, headers):
        try:
            token = headers.get("authorization", "").removeprefix("Bearer ")
            claims = jwt.decode(token, SECRET, ["HS256"], issuer=KEY)
        except jwt.InvalidTokenError:
            return False
        return claims["inference"]["perform"] and claims["exp"] - claims["nbf"] == 600

    def command(self, message):
        rule(message["type"] == "session.create", message)
        rule(self.settings is None, "other settings need another connection")
        self.settings = message["settings"]
        rule((self.settings["sample_rate"], self.settings["encoding"]) == (16000, "s16le"), "audio")
        self.send(type="session.created")

    def audio(self, request):
        rule(self.settings, "session.create comes first")
        self.nursery.start_soon(self.answer, int.from_bytes(request[:8], "little"), request[8:])

    async def answer(self, stamp, pcm):
        await trio.sleep(self.latency)
        scores, verdict = score(pcm, self.settings)
        reply = {"created_at": stamp, "probabilities": scores, "prediction_duration": 0.01}
        self.send(type="inference_done", **reply)
        if verdict:
            self.send(type="bargein_detected", **reply)


class HTTPJudge(Server):
    async def handle(self, stream):
        line, http = Line(stream), h11.Connection(h11.SERVER)
        self.lines.append(line)
        with line.scope, suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while not isinstance(event := http.next_event(), h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    http.receive_data(await line.receive_some())
                elif isinstance(event, h11.Request):
                    request, body = event, b""
                elif isinstance(event, h11.Data):
                    body += event.data
                else:
                    status, headers, reply = await self._judge(request, body)
                    head = h11.Response(status_code=status, headers=list(headers.items()))
                    parts = head, h11.Data(json.dumps(reply).encode()), h11.EndOfMessage()
                    await line.send_all(b"".join(map(http.send, parts)))
                    http.start_next_cycle()

    async def _judge(self, request, body):
        self.attempts.append(trio.current_time())
        headers = {name.decode(): value.decode() for name, value in request.headers}
        target = urlsplit(request.target.decode())
        if self.refusals:
            return *self.refusals.pop(0), {}
        if not Judge.allows(headers):
            return 401, {}, {"error": f"bad token {headers.get('authorization')}"}
        assert (request.method, target.path) == (b"POST", "/bargein")
        assert headers["content-type"] == "application/octet-stream"
        query = dict(parse_qsl(target.query))
        await trio.sleep(Judge.latency)
        scores, verdict = score(body, query)
        reply = {"created_at": int(query["created_at"]), "is_bargein": verdict}
        return 200, {}, reply | {"probabilities": scores, "novelty": 1}
