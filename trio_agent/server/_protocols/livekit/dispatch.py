"""The worker protocol of LiveKit's server, which offers each new room to one of its workers."""

import logging
import random
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import trio
from google.protobuf.message import DecodeError
from livekit.protocol import agent, models

from ...._net import websocket
from ....actors.core.channels import open_service_nursery
from ....actors.errors import ConfigError
from ....transports.livekit import LiveKitAccount
from ....transports.livekit._account import sign
from ....transports.livekit._room import DIALLED_ROOM_PREFIX
from ..._http import Refusal
from ..._logs import log
from ..._worker import Worker
from .calls import JobCall

_REPORT_EVERY, _PING_EVERY, _ANSWER_TIMEOUT = 2.5, 10.0, 15.0
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0
_START_PATIENCE = 10.0
"""A server that cannot be reached for this long at the start is a mistake in the address."""
_MAX_OFFERS = 256
_FAILURES = ("error", "no_answer")


class Registration:
    def __init__(self, worker: Worker, account: LiveKitAccount) -> None:
        self._worker, self._account = worker, account
        self._socket: websocket.WebSocket | None = None
        self._jobs: dict[str, JobCall] = {}
        self._undecided = 0

    async def keep(self, task_status: trio.TaskStatus[None]) -> None:
        """Calls go on while the socket is lost: they have connections of their own."""
        url, wait = self._account.url, _FIRST_WAIT
        give_up_at: float | None = trio.current_time() + _START_PATIENCE
        while True:
            headers = {"authorization": f"Bearer {sign(self._account, video={'agent': True})}"}
            try:
                async with websocket.connect(f"{url}/agent", headers) as socket:
                    await self._register(socket)
                    if give_up_at is not None:
                        task_status.started()
                    give_up_at, wait = None, _FIRST_WAIT
                    await self._serve(socket)
            except (websocket.SocketError, trio.TooSlowError, DecodeError) as error:
                cause = str(error) or "the server did not answer"
                if give_up_at is not None:
                    _check_start(url, error, cause, give_up_at)
                log("not registered with LiveKit", logging.WARNING, cause=cause)
            finally:
                self._socket = None
            await trio.sleep(wait * random.uniform(0.5, 1.0))
            wait = min(2 * wait, _LONGEST_WAIT)

    async def _register(self, socket: websocket.WebSocket) -> None:
        self._socket = socket
        permissions = models.ParticipantPermission(
            can_publish=True,
            can_subscribe=True,
            can_publish_data=True,
            can_update_metadata=True,
            agent=True,
        )
        name = self._account.agent_name
        self._send(
            register=agent.RegisterWorkerRequest(
                type=agent.JT_ROOM,
                agent_name=name,
                version=version("trio-agent"),
                allowed_permissions=permissions,
            )
        )
        with trio.fail_after(_ANSWER_TIMEOUT):
            reply = await _receive(socket)
        if not reply.HasField("register"):
            raise websocket.SocketError("the server did not confirm the registration")
        log("registered with LiveKit", worker_id=reply.register.worker_id, agent_name=name)
        if live := [job for job, call in self._jobs.items() if call.assigned.is_set()]:
            self._send(migrate_job=agent.MigrateJobRequest(job_ids=live))

    async def _serve(self, socket: websocket.WebSocket) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._report_load)
            nursery.start_soon(_keep_alive, socket)
            while True:
                self._handle(await _receive(socket))

    def _handle(self, message: agent.ServerMessage) -> None:
        match message.WhichOneof("message"):
            case "availability" if self._undecided < _MAX_OFFERS:
                self._undecided += 1
                self._worker.nursery.start_soon(self._take, message.availability.job)
            case "availability":
                self._decline(message.availability.job)
            case "assignment":
                job_id = message.assignment.job.id
                if (call := self._jobs.get(job_id)) and not call.life.ending:
                    call.assign(message.assignment.url, message.assignment.token)
                    self._update(job_id, agent.JS_RUNNING)
                else:
                    self._update(job_id, agent.JS_FAILED, "the assignment came too late")
            case "termination" if call := self._jobs.get(message.termination.job_id):
                call.life.end("hang_up")

    async def _take(self, job: agent.Job) -> None:
        try:
            call = await self._admit(job)
        finally:
            self._undecided -= 1
        if call is None:
            return
        await call.finished.wait()
        if self._jobs.get(job.id) is call:
            del self._jobs[job.id]
        if call.assigned.is_set():
            reason = call.life.ending.reason if call.life.ending else "error"
            if reason in _FAILURES:
                self._update(job.id, agent.JS_FAILED, f"the call ended as {reason}")
            else:
                self._update(job.id, agent.JS_SUCCESS)

    async def _admit(self, job: agent.Job) -> JobCall | None:
        if job.room.name.startswith(DIALLED_ROOM_PREFIX):
            self._decline(job, terminate=True)
            return None
        claims = {"room": job.room.name, "job_id": job.id, "metadata": job.metadata}
        call = JobCall(self._worker, self._account, claims)
        try:
            await self._worker.start_call(call, claims)
        except Refusal:
            self._decline(job)
            return None
        self._jobs[job.id] = call
        answer = agent.AvailabilityResponse(
            job_id=job.id, available=True, participant_identity=f"agent-{job.id}"
        )
        self._send(availability=answer)
        return call

    def _decline(self, job: agent.Job, *, terminate: bool = False) -> None:
        """The server then asks another worker, unless we say that the job needs none."""
        self._send(availability=agent.AvailabilityResponse(job_id=job.id, terminate=terminate))

    async def _report_load(self) -> None:
        admission = self._worker.admission
        while True:
            try:
                admission.check()
                status = agent.WS_AVAILABLE
            except Refusal:
                status = agent.WS_FULL
            report = agent.UpdateWorkerStatus(
                status=status,
                load=admission.fullness,
                job_count=len(self._jobs),
                draining=admission.draining,
            )
            self._send(update_worker=report)
            await trio.sleep(_REPORT_EVERY)

    def _update(self, job_id: str, status: agent.JobStatus, error: str = "") -> None:
        self._send(update_job=agent.UpdateJobStatus(job_id=job_id, status=status, error=error))

    def _send(self, **message: Any) -> None:
        if self._socket is not None:
            with suppress(websocket.SocketError):  # Its reader finds out too.
                self._socket.send(agent.WorkerMessage(**message).SerializeToString())


async def _receive(socket: websocket.WebSocket) -> agent.ServerMessage:
    if not isinstance(data := await socket.receive(), bytes):
        raise websocket.SocketError("the server sent text, so it is not LiveKit's")
    return agent.ServerMessage.FromString(data)


async def _keep_alive(socket: websocket.WebSocket) -> None:
    while True:
        await trio.sleep(_PING_EVERY)
        with trio.fail_after(_ANSWER_TIMEOUT), suppress(websocket.SocketClosed):
            await socket.ping()


def _check_start(url: str, error: Exception, cause: str, give_up_at: float) -> None:
    if isinstance(error, websocket.SocketRefused) and error.status in (401, 403):
        raise ConfigError(f"{url} refused LIVEKIT_API_KEY or LIVEKIT_API_SECRET") from None
    if trio.current_time() >= give_up_at:
        raise ConfigError(f"cannot register with LiveKit at {url}: {cause}") from None
