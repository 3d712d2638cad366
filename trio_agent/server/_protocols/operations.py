"""The routes for operators and load balancers."""

from .._http import Request, Response
from .._worker import Worker


async def health(worker: Worker, request: Request) -> Response:
    return Response.text(200, "ok")


async def readiness(worker: Worker, request: Request) -> Response:
    worker.admission.check()
    return Response.text(200, "ready")


async def metrics(worker: Worker, request: Request) -> Response:
    return worker.metrics.render()
