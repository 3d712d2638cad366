"""Serve calls from browsers, apps, LiveKit rooms and phone carriers."""

import argparse
import gc
import logging
import sys
from functools import partial
from pathlib import Path

import trio

from .._config.reload import reload_on_change
from ..actors.core.channels import open_service_nursery
from ..actors.errors import ConfigError
from ..graph import Graph
from ..server import JSONFormatter, Limits, LiveKitAccount, Settings, serve, sign_token
from .common import add_graph_arguments, load_graph

_LIMITS = {
    "max_calls": (int, "N", "the most calls at once"),
    "max_load": (float, "SHARE", "how much of the event loop calls may fill; 0 turns this off"),
    "max_duration": (float, "SECONDS", "the longest call"),
    "idle_timeout": (float, "SECONDS", "end a call in which nothing has happened for this long"),
    "drain_timeout": (float, "SECONDS", "how long calls may go on after SIGTERM"),
    "stall_timeout": (float, "SECONDS", "how long to wait for audio that stops in mid-turn"),
    "max_message_size": (int, "BYTES", "the largest message from a client"),
    "max_audio_ahead": (
        float,
        "SECONDS",
        "limits audio rate: how far a client may outrun the clock",
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graph_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8080, help="0 picks a free one (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="record each call in a folder under DIR")
    add("--reload", action="store_true", help="give new calls the new code when a file changes")
    add("--log-level", default="info", choices=["debug", "info", "warning", "error"])
    add = parser.add_argument_group(
        "access", "The token is read from TRIO_AGENT_TOKEN."
    ).add_argument
    add("--allow-anonymous", action="store_true", help="serve other machines without a token")
    add("--origin", action="append", metavar="URL", help="let this site's pages open calls")
    add("--public-url", metavar="URL", help="the address that callers use, behind a proxy")
    add("--worker-url", metavar="URL", help="the address at which other workers reach this one")
    add("--all-events", action="store_true", help="show clients prompts, tool calls and errors")
    add("--sign", type=float, metavar="SECONDS", help="print a token that lasts so long, and exit")
    add = parser.add_argument_group("WebRTC", "It needs the extra `webrtc`.").add_argument
    add("--ice-server", action="append", metavar="URL", help="STUN or TURN; none by default")
    add("--public-ip", metavar="ADDRESS", help="this machine's address outside a one-to-one NAT")
    add = parser.add_argument_group("LiveKit", "It needs the extra `livekit`.").add_argument
    add("--livekit", action="store_true", help="take rooms from the server at LIVEKIT_URL")
    add("--agent-name", metavar="NAME", help="take only the rooms that ask for this agent")
    add = parser.add_argument_group("limits").add_argument
    for name, (kind, unit, meaning) in _LIMITS.items():
        flag, default = f"--{name.replace('_', '-')}", getattr(Limits(), name)
        add(
            flag, type=kind, metavar=unit, default=default, help=f"{meaning} (default: {default:g})"
        )


def run(args: argparse.Namespace) -> int:
    graph = load_graph(args)  # First, because it also reads `.env`.
    limits = {name: getattr(args, name) for name in _LIMITS}
    limits["max_load"] = args.max_load or None
    if args.reload and args.graph is None:
        raise ConfigError("--reload needs a graph file to watch")
    if args.agent_name is not None and not args.livekit:
        raise ConfigError("--agent-name needs --livekit")
    livekit = LiveKitAccount.from_environment(agent_name=args.agent_name) if args.livekit else None
    settings = Settings(
        livekit=livekit,
        allow_anonymous=args.allow_anonymous,
        origins=args.origin or (),
        public_url=args.public_url,
        worker_url=args.worker_url or Settings().worker_url,
        ice_servers=args.ice_server or Settings().ice_servers,
        public_ip=args.public_ip,
        limits=Limits(**limits),
        out=args.out,
        all_events=args.all_events,
    )
    if args.sign is not None:
        print(sign_token(settings.token or "", ttl=args.sign))
        return 0
    _log_as_json(args.log_level)
    trio.run(_serve, graph, args, settings)
    return 0


async def _serve(graph: Graph, args: argparse.Namespace, settings: Settings) -> None:
    stopped, host, port = trio.Event(), args.host, args.port

    async def run_server(task_status: trio.TaskStatus[object]) -> None:
        await serve(graph=graph, host=host, port=port, settings=settings, task_status=task_status)
        stopped.set()

    async with open_service_nursery() as nursery:
        server = await nursery.start(run_server)
        if args.reload:
            load = partial(load_graph, args)
            await nursery.start(
                reload_on_change, Path(args.graph), load, server._use_graph, _complain
            )
            logging.getLogger("trio_agent.server").info("watching for changes")
        # Otherwise every full collection walks the libraries and models, while audio waits.
        gc.freeze()
        if sys.stderr.isatty():
            link = f"{server.url}/" + ("#token=TOKEN, from --sign" if settings.token else "")
            print(f"To talk to the agent, open {link}", file=sys.stderr)
        await stopped.wait()


def _complain(why: str) -> None:
    logging.getLogger("trio_agent.server").error("not reloaded, so calls get the old code: %s", why)


def _log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JSONFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("trio_agent").setLevel(level.upper())
    # LiveKit's SDK logs errors for much that is normal.
    logging.getLogger("livekit").setLevel("DEBUG" if level == "debug" else "CRITICAL")
    logging.captureWarnings(True)
