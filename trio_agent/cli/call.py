"""Ring a number, and talk to whoever answers."""

import argparse
import signal
import sys
from pathlib import Path

import trio

from ..actors.core.channels import open_service_nursery
from ..actors.errors import ConfigError
from ..actors.messages.chat import ChatMessage
from ..graph import Graph
from ..phones import DialRequest, DialResult
from ..server import Call, Limits, Settings, open_server
from ..server._protocols.carriers.dial import check_account
from .common import add_graph_arguments, load_graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("number", metavar="NUMBER", help="with its country code, as in +15555550100")
    add_graph_arguments(parser)
    add("--from", dest="from_number", metavar="NUMBER", help="default: TWILIO_FROM_NUMBER")
    add("--via", choices=["twilio", "livekit"], help="default: the one that has an account")
    add("--param", action="append", default=[], metavar="KEY=VALUE", help="for session.userdata")
    add("--ring-timeout", type=float, default=30.0, metavar="SECONDS", help="default: 30")
    add("--public-url", metavar="URL", help="the https address at which Twilio reaches --port")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, help="default: 8080 with --public-url, and otherwise a free one")
    add("--out", type=Path, metavar="DIR", help="record the call in a folder under DIR")


def run(args: argparse.Namespace) -> int:
    """Exits with 0 if the call was answered, and with 1 if not."""
    if malformed := [pair for pair in args.param if "=" not in pair]:
        raise ConfigError(f"--param: {malformed[0]!r} must be KEY=VALUE, as in name=Maria")
    params = dict(pair.split("=", 1) for pair in args.param)
    request = DialRequest(args.number, args.from_number, args.ring_timeout, params)
    graph = load_graph(args)  # Before the settings, because it also reads `.env`.
    settings = Settings(public_url=args.public_url, out=args.out, limits=Limits(max_load=None))
    check_account(settings, request, args.via)  # Before the models load.
    if (result := trio.run(_call, args, graph, settings, request)) is None:
        print("hung up", file=sys.stderr)
        return 130
    who = f" by {result.answered_by}" if result.answered_by else ""
    detail = f"ended as {result.session.close_reason}" if result.session else result.detail
    print(f"{result.status}{who}" + (f": {detail}" if detail else ""))
    return int(result.status != "answered")


async def _call(
    args: argparse.Namespace, graph: Graph, settings: Settings, request: DialRequest
) -> DialResult | None:
    port = args.port if args.port is not None else 8080 if args.public_url else 0
    async with (
        open_server(None, graph, host=args.host, port=port, settings=settings) as server,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(_hang_up_on_signal, nursery.cancel_scope)
        print(f"Ringing {request.to}", file=sys.stderr)
        return await server.dial(
            request.to,
            handler=_talk,
            from_number=request.from_number,
            params=request.params,
            userdata=request.params,
            ring_timeout=request.ring_timeout,
            via=args.via,
        )
    return None


async def _hang_up_on_signal(scope: trio.CancelScope) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        await anext(signals)
    scope.cancel()


async def _talk(call: Call) -> None:
    async with call.open_session() as session:
        async for event in session.events():
            if isinstance(item := getattr(event, "item", None), ChatMessage) and item.text:
                text = "".join(each if each.isprintable() else " " for each in item.text)
                print(f"{item.role}: {text}", flush=True)
