"""A push-to-talk kiosk that needs no network. Run `python kiosk.py`."""

import argparse
import os
import struct
import sys
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

import trio

from trio_agent import Agent, Graph, LocalAudio, Session, Transport, open_session

GRAPH = Path(__file__).with_name("graph.toml")
LINUX_INPUT_EVENT, KEY_EVENT, KEY_REPEAT = struct.Struct("llHHi"), 1, 2


class Guide(Agent):
    instructions = (
        "You are the information kiosk of Example Museum. It is open from nine to five. "
        "The cafe is on the first floor. Answer in one sentence."
    )
    greeting = "Hold the button down, and ask me about the museum."

    async def on_enter(self) -> None:
        self.session.set_input_enabled(False)
        await super().on_enter()


async def push_to_talk(session: Session, key: AsyncIterable[bool]) -> None:
    async for is_down in key:
        session.set_input_enabled(is_down)
        if is_down:
            session.interrupt()
            session.clear_user_turn()
        else:
            session.commit_user_turn()
    session.close()


async def run(
    transport: Transport, key: AsyncIterable[bool], record: Path | None = None
) -> Session:
    async with open_session(Guide(), transport, Graph.load(GRAPH), record=record) as session:
        session.start_soon(push_to_talk, session, key)
        await session.wait_closed()
    return session


async def button(device: Path) -> AsyncIterator[bool]:
    """Any key of a Linux input device."""
    async with trio.lowlevel.FdStream(os.open(device, os.O_RDONLY | os.O_NONBLOCK)) as stream:
        while event := await stream.receive_some(LINUX_INPUT_EVENT.size):
            *_, kind, _, value = LINUX_INPUT_EVENT.unpack(event)
            if kind == KEY_EVENT and value != KEY_REPEAT:
                yield bool(value)


async def enter_key() -> AsyncIterator[bool]:
    """A terminal cannot tell when a key comes up, so each Enter switches."""
    is_down = False
    while await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True):
        is_down = not is_down
        print("Listening. Press Enter when done." if is_down else "Press Enter to talk.")
        yield is_down


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--button", type=Path, help="such as /dev/input/event3; otherwise Enter")
    device = parser.parse_args().button
    if device and not os.access(device, os.R_OK):
        parser.error(f"cannot read {device}")
    trio.run(run, LocalAudio(), button(device) if device else enter_key())
