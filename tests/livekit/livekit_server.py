"""A stand-in for LiveKit's server, enough for its real SDKs and its real worker.

It has rooms, agent dispatch, and the requests that phone calls use. It checks tokens, grants and
request bodies, the last against LiveKit's own message types. Run as a script, it prints its URL.
"""

import asyncio
import contextlib
import random
import sys

import jwt
from aiohttp import WSMsgType, web
from google.protobuf import json_format
from livekit.protocol import agent, models, rtc, sip
from livekit.protocol import room as room_service
from livekit_media import Peer, new_id

KEY, SECRET = "stand-in", "a secret that is long enough for HS256"
_REQUESTS = {
    "CreateSIPParticipant": sip.CreateSIPParticipantRequest,
    "TransferSIPParticipant": sip.TransferSIPParticipantRequest,
    "DeleteRoom": room_service.DeleteRoomRequest,
    "ListParticipants": room_service.ListParticipantsRequest,
    "MoveParticipant": room_service.MoveParticipantRequest,
    "RemoveParticipant": room_service.RoomParticipantIdentity,
}


def _claims(request):
    token = request.query.get("access_token") or request.headers.get("authorization", "")[7:]
    try:
        return jwt.decode(token, SECRET, ["HS256"], issuer=KEY, options={"require": ["exp"]})
    except jwt.InvalidTokenError:
        raise web.HTTPUnauthorized(text="invalid token") from None


async def _allow_any_page(request, response):
    response.headers["Access-Control-Allow-Origin"] = "*"


def room_token(room, identity, **claims):
    claims = {"iss": KEY, "exp": 2**32, "sub": identity, **claims}
    return jwt.encode(claims | {"video": {"roomJoin": True, "room": room}}, SECRET)


def twirp_error(status, code, **meta):
    return web.json_response({"code": code, "msg": code, "meta": meta}, status=status)


class Room:
    def __init__(self, server, name):
        self.server, self.peers = server, {}
        self.info = models.Room(sid=new_id("RM"), name=name)

    def owner_of(self, sid):
        owners = (p for p in self.peers.values() if any(t.sid == sid for t in p.info.tracks))
        return next(owners, None)

    async def announce(self, info):
        info.version += 1
        for peer in list(self.peers.values()):
            await peer.send(update=rtc.ParticipantUpdate(participants=[info]))

    async def remove(self, peer, reason, action=rtc.LeaveRequest.DISCONNECT):
        """With `action` None the peer is not told, as when its network has gone."""
        if self.peers.get(peer.info.identity) is not peer:
            return
        del self.peers[peer.info.identity]
        if action is not None:
            await peer.send(leave=rtc.LeaveRequest(reason=reason, action=action))
        peer.info.state, peer.info.disconnect_reason = models.ParticipantInfo.DISCONNECTED, reason
        await self.announce(peer.info)
        self.server.start(peer.close())


class Worker:
    def __init__(self, socket, registration):
        self.socket, self.registration = socket, registration
        self.reports, self.migrated, self.answers = [], [], {}

    async def send(self, **message):
        with contextlib.suppress(ConnectionError):
            await self.socket.send_bytes(agent.ServerMessage(**message).SerializeToString())


class StandIn:
    def __init__(self):
        self.rooms, self.workers, self.requests = {}, [], []
        self.jobs = {}
        """Each room's job: its id, and all that became of it."""
        self.loss, self.lost, self.assigns = 0.0, 0, True
        self.ring = None
        """`await ring(request, token)` plays the phone network. It may return a SIP status."""
        self.failing = {}
        self.holds_agents, self.held_agents = False, 0
        self._random, self._tasks = random.Random(0), set()

    async def open(self):
        app = web.Application()
        app.add_routes(
            [
                web.get("/rtc", self._signal),
                web.get("/rtc/validate", self._validate),
                web.get("/agent", self._work),
                web.post("/twirp/{service}/{method}", self._request),
            ]
        )
        app.on_response_prepare.append(_allow_any_page)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"ws://127.0.0.1:{self._runner.addresses[0][1]}"

    async def close(self):
        for name in list(self.rooms):
            await self.delete_room(name)
        await self.drop_workers()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=3)
        await self._runner.cleanup()

    def start(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def loses_packet(self):
        self.lost += (is_lost := self._random.random() < self.loss)
        return is_lost

    def present(self, room):
        return sorted(self.rooms[room].peers) if room in self.rooms else []

    async def delete_room(self, name):
        room = self.rooms.pop(name)
        for peer in list(room.peers.values()):
            await room.remove(peer, models.ROOM_DELETED)
        if self.jobs.get(name, {}).get("worker") in self.workers:
            await self.terminate(name)

    async def drop(self, room, identity, action=rtc.LeaveRequest.RECONNECT):
        """Lose a participant's connection. By default their SDK then joins anew."""
        room = self.rooms[room]
        await room.remove(room.peers[identity], models.CONNECTION_TIMEOUT, action)

    async def drop_workers(self):
        for worker in list(self.workers):
            await worker.socket.close()

    async def terminate(self, room, job_id=None):
        job = self.jobs[room]
        await job["worker"].send(termination=agent.JobTermination(job_id=job_id or job["id"]))

    async def _validate(self, request):
        _claims(request)
        return web.Response(text="success")

    async def _signal(self, request):
        claims = _claims(request)
        if not claims["video"].get("roomJoin"):
            raise web.HTTPUnauthorized(text="no permission to join")
        if self.holds_agents and claims.get("kind") == "agent":
            self.held_agents += 1
            while self.holds_agents:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        if request.query.get("reconnect") == "1":  # Resuming needs an ICE restart.
            leave = rtc.LeaveRequest(reason=models.STATE_MISMATCH, action="RECONNECT")
            await socket.send_bytes(rtc.SignalResponse(leave=leave).SerializeToString())
            return socket
        name = claims["video"]["room"]
        if name not in self.rooms:
            self.rooms[name] = Room(self, name)
            for wanted in claims.get("roomConfig", {}).get("agents") or [{}]:
                self.start(self.dispatch(name, wanted.get("agentName"), wanted.get("metadata")))
        room = self.rooms[name]
        info = models.ParticipantInfo(
            sid=new_id("PA"),
            identity=claims["sub"],
            state="ACTIVE",
            kind=claims.get("kind", "standard").upper(),
            attributes=claims.get("attributes"),
            client_protocol=int(request.query.get("client_protocol", 0)),
            permission=models.ParticipantPermission(
                can_subscribe=True, can_publish=True, can_publish_data=True
            ),
        )
        peer = Peer(room, info, socket, request.query.get("auto_subscribe") in ("1", "true"))
        await room.announce(info)
        room.peers[info.identity] = peer
        await peer.welcome()
        reason = models.SIGNAL_CLOSE
        async for message in socket:
            signal = rtc.SignalRequest.FromString(message.data)
            if signal.HasField("leave"):
                reason = models.CLIENT_INITIATED
                break
            await peer.handle(signal)
        await peer.room.remove(peer, reason, None)
        return socket

    async def dispatch(self, room, agent_name=None, metadata=None):
        info = self.rooms.setdefault(room, Room(self, room)).info
        job = agent.Job(id=new_id("AJ"), room=info, agent_name=agent_name, metadata=metadata)
        self.jobs[room] = record = {"id": job.id, "history": []}
        for worker in [w for w in self.workers if w.registration.agent_name == job.agent_name]:
            worker.answers[job.id] = answer = asyncio.get_running_loop().create_future()
            await worker.send(availability=agent.AvailabilityRequest(job=job))
            answer = await asyncio.wait_for(answer, 10)
            if not answer.available:
                record["history"].append("unwanted" if answer.terminate else "refused")
                continue
            record["history"].append("accepted")
            record["worker"] = worker
            if self.assigns:
                token = room_token(room, answer.participant_identity, kind="agent")
                await worker.send(assignment=agent.JobAssignment(job=job, token=token))
            return job.id

    async def _work(self, request):
        if not _claims(request)["video"].get("agent"):
            raise web.HTTPUnauthorized(text="not an agent")
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        worker = Worker(
            socket, agent.WorkerMessage.FromString(await socket.receive_bytes()).register
        )
        self.workers.append(worker)
        await worker.send(register=agent.RegisterWorkerResponse(worker_id=new_id("AW")))
        try:
            async for frame in socket:
                if frame.type == WSMsgType.BINARY:
                    self._hear_worker(worker, agent.WorkerMessage.FromString(frame.data))
        finally:
            self.workers.remove(worker)
        return socket

    def _hear_worker(self, worker, message):
        match message.WhichOneof("message"):
            case "availability":
                worker.answers.pop(message.availability.job_id).set_result(message.availability)
            case "update_worker":
                worker.reports.append(message.update_worker)
            case "migrate_job":
                worker.migrated += message.migrate_job.job_ids
            case "update_job":
                for job in self.jobs.values():
                    if job["id"] == message.update_job.job_id:
                        job["history"].append(agent.JobStatus.Name(message.update_job.status))

    async def _request(self, request):
        method, claims = request.match_info["method"], _claims(request)
        body = json_format.Parse(await request.text(), _REQUESTS[method]())
        self.requests.append((method, body))
        name = body.room_name if "SIP" in method else body.room
        video = claims["video"]
        is_admin = video.get("roomAdmin") and video.get("room") == name
        allowed = {
            "CreateSIPParticipant": claims.get("sip", {}).get("call"),
            "TransferSIPParticipant": claims.get("sip", {}).get("call") and is_admin,
            "DeleteRoom": video.get("roomCreate"),
            "MoveParticipant": is_admin and video.get("destinationRoom") in self.rooms,
        }
        if not allowed.get(method, is_admin):
            return twirp_error(401, "unauthenticated")
        if method in self.failing:
            return self.failing[method]()
        try:
            return await self._serve(method, body, self.rooms[name]) or web.json_response({})
        except KeyError:
            return twirp_error(404, "not_found")

    async def _serve(self, method, body, room):
        match method:
            case "CreateSIPParticipant":
                return await self._dial(body)
            case "TransferSIPParticipant":
                await room.remove(room.peers[body.participant_identity], models.CLIENT_INITIATED)
                await asyncio.sleep(0.3)  # The agent sees them leave before it has this answer.
            case "DeleteRoom":
                await self.delete_room(body.room)
            case "RemoveParticipant":
                await room.remove(room.peers[body.identity], models.PARTICIPANT_REMOVED)
            case "ListParticipants":
                return web.json_response({"participants": [{"identity": p} for p in room.peers]})
            case "MoveParticipant":
                await self._move(room.peers.pop(body.identity), self.rooms[body.destination_room])

    async def _dial(self, body):
        attributes = {
            "sip.phoneNumber": body.sip_call_to,
            "sip.trunkPhoneNumber": body.sip_number,
            "sip.callStatus": "active",
        }
        identity = body.participant_identity
        token = room_token(body.room_name, identity, kind="sip", attributes=attributes)
        if status := await self.ring(body, token):
            return twirp_error(429, "resource_exhausted", sip_status_code=str(status))

    async def _move(self, peer, destination):
        gone = models.ParticipantInfo()
        gone.CopyFrom(peer.info)
        gone.state, gone.disconnect_reason = models.ParticipantInfo.DISCONNECTED, models.MIGRATION
        await peer.room.announce(gone)
        await destination.announce(peer.info)
        peer.room, destination.peers[peer.info.identity] = destination, peer


async def main():
    server = StandIn()
    await server.open()
    print(server.url, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.close()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
