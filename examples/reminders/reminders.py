"""Rings everyone in a CSV file about their appointment, and writes back how each call went."""

import argparse
import csv
import signal
import sys
from pathlib import Path

import trio
from sheet import Appointment, Sheet, SheetError

from trio_agent import Agent, ConfigError, Graph
from trio_agent.phones import DialResult
from trio_agent.server import Limits, Server, Settings, open_server
from trio_agent.tasks import AskYesNo, NoAnswer

CLINIC = "Riverside Dental"
CALLING, BAD_ROW = "calling", "bad row"
INTERRUPTED = "interrupted: the phone may have rung"


class Reminder(Agent):
    def __init__(self, appointment: Appointment) -> None:
        when = appointment.when
        self.when = f"{when:%A, %B} {when.day} at {when.hour % 12 or 12}:{when:%M %p}"
        self.confirmed: bool | None = None
        # Anyone may hear a machine's messages, so this one does not say when or what for.
        super().__init__(
            greeting=f"This is {CLINIC}, for {appointment.name}.",
            voicemail=f"This is {CLINIC}, for {appointment.name}. Please call us back.",
        )

    async def on_enter(self) -> None:
        if self.session.answered_by != "menu":
            self.session.say(self.greeting)
            try:
                self.confirmed = await AskYesNo(f"Can you still come on {self.when}?")
            except NoAnswer:
                self.session.say("Please call us back.")
            else:
                self.session.say("See you then." if self.confirmed else "We will cancel it.")
        self.session.close(reason="agent_hang_up")


def outcome_of(result: DialResult, agent: Reminder) -> str:
    if result.status != "answered":
        failed = result.status == "failed"
        return f"failed: {result.detail}" if failed else result.status.replace("_", " ")
    if agent.confirmed is not None:
        return "confirmed" if agent.confirmed else "cancelled"
    if result.session is not None and result.session.close_reason == "voicemail":
        return "left a message"
    return f"not confirmed: answered by {result.answered_by or 'someone who hung up'}"


def read_due(
    sheet: Sheet, args: argparse.Namespace
) -> tuple[dict[int, Appointment], dict[int, str]]:
    """The rows to ring, and the outcomes of those that cannot be rung."""
    due, outcomes, seen = {}, {}, {}
    for row in sheet.numbers:
        earlier = sheet.cell(row, "outcome")
        is_open = not earlier or earlier.startswith(BAD_ROW)
        if earlier == CALLING:
            outcomes[row] = INTERRUPTED
        try:
            appointment = sheet.appointment(row, args.region, args.day_first)
        except SheetError as error:
            outcomes |= {row: f"{BAD_ROW}: {error}"} if is_open else {}
            continue
        if is_open and appointment in seen:
            outcomes[row] = f"{BAD_ROW}: it repeats row {seen[appointment]}"
        elif is_open:
            due[row] = appointment
        seen.setdefault(appointment, row)
    return due, outcomes


async def ring_all(server: Server, sheet: Sheet, due: dict[int, Appointment], args) -> None:
    rows = iter(due.items())

    async def work() -> None:
        for row, appointment in rows:
            # Saved before the phone can ring, so that no later run rings it again.
            sheet.save(row, CALLING)
            agent = Reminder(appointment)
            try:
                result = await server.dial(appointment.phone, agent, ring_timeout=args.ring_timeout)
            except ConfigError:
                sheet.save(row, "")
                raise
            sheet.save(row, outcome := outcome_of(result, agent))
            print(f"row {row}, {appointment.name}: {outcome}", flush=True)

    async with trio.open_nursery() as nursery:
        for _ in range(args.at_once):
            nursery.start_soon(work)


async def run(sheet: Sheet, due: dict[int, Appointment], args: argparse.Namespace) -> None:
    graph = Graph.load(args.graph)
    settings = Settings(public_url=args.public_url, limits=Limits(max_load=None))

    async def hang_up_on_signal() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            await anext(signals)
        nursery.cancel_scope.cancel()

    async with (
        open_server(None, graph, port=args.port, settings=settings) as server,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(hang_up_on_signal)
        await ring_all(server, sheet, due, args)
        nursery.cancel_scope.cancel()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="a CSV file with the columns name, phone and appointment")
    add("--check", action="store_true", help="show who would be rung, and change nothing")
    add("--public-url", help="the https address at which Twilio reaches --port")
    add("--port", type=int, default=8080)
    add("--graph", default=Path(__file__).with_name("graph.toml"))
    add("--at-once", type=int, choices=range(1, 51), default=3, metavar="N", help="default: 3")
    add("--ring-timeout", type=float, default=30.0, metavar="SECONDS")
    add("--region", type=str.upper, default="US", help="of numbers with no + (default: US)")
    add("--day-first", action=argparse.BooleanOptionalAction, help="how to read 04/03/2027")
    return parser.parse_args()


def main() -> int:
    args, status = parse_arguments(), 0
    sys.stdout.reconfigure(errors="replace")
    try:
        sheet = Sheet(args.file)
        due, outcomes = read_due(sheet, args)
        for row, outcome in outcomes.items():
            print(f"row {row}: {outcome}", file=sys.stderr)
            status = 1
            if not args.check:
                sheet.save(row, outcome)
        if args.check:
            for each in due.values():
                print(f"{each.name}, {each.phone}, {each.when:%Y-%m-%d %H:%M}")
        elif due:
            trio.run(run, sheet, due, args)
    except* (ConfigError, SheetError, OSError, csv.Error) as errors:
        error = errors
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        print(f"error: {error}", file=sys.stderr)
        status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
