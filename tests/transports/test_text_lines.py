import io
import os
import signal
import subprocess
import sys

import pytest
import trio

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.caller import EndOfInput, TypedText
from trio_agent.transports import TextLines


async def texts(transport):
    found = []
    while (item := await transport.receive()) != EndOfInput():
        assert item.when_idle
        found.append(item.text)
    return found


@pytest.fixture
def stdin_holds(tmp_path, monkeypatch):
    with open(tmp_path / "input", "w+b", buffering=0) as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield (tmp_path / "input").write_bytes


async def test_lines_from_python(autojump_clock):
    sender, receiver = trio.open_memory_channel(1)
    with sender:
        sender.send_nowait("one")
    assert await texts(TextLines(receiver)) == ["one"]
    assert await texts(TextLines("one\ntwo")) == ["one", "two"]
    transport = TextLines(["one\n", " ", "two"])
    assert await texts(transport) == ["one", "two"]
    with pytest.raises(trio.TooSlowError), trio.fail_after(60):
        await transport.receive()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", []),
        (b"\xef\xbb\xbfone\r\n\r\ntwo\rcaf\xe9", ["one", "two", "caf\ufffd"]),
        ("one\r\nzwölf\r\n".encode("utf-16"), ["one", "zwölf"]),
        (("x" + "é" * 40000).encode(), ["x" + "é" * 40000]),
    ],
    ids=["empty", "windows", "wide", "across reads"],
)
async def test_standard_input(stdin_holds, data, expected):
    stdin_holds(data)
    assert await texts(TextLines()) == expected


async def test_a_replaced_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("one\n"))
    assert await texts(TextLines()) == ["one"]


async def test_an_endless_line_is_refused_early(stdin_holds):
    stdin_holds(b"one\n" + b"x" * 1_000_000)
    with pytest.raises(ConfigError, match="line 2 is longer than the limit of 100,000"):
        await texts(TextLines())
    assert sys.stdin.tell() < 200_000


async def test_typing_at_a_terminal_does_not_wait(monkeypatch):
    keyboard, terminal = os.openpty()
    with io.FileIO(keyboard, "w") as keys, io.FileIO(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"stop\n\x04")
        transport = TextLines()
        assert await transport.receive() == TypedText("stop", when_idle=False)
        assert await transport.receive() == EndOfInput()


WAITS_FOR_A_LINE = """
import signal, trio, trio.testing
from trio_agent.transports import TextLines

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(TextLines().receive)
        await trio.testing.wait_all_tasks_blocked()
        print("waiting", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    trio.run(main)
except* KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_ends_a_blocked_read():
    command, pipe = [sys.executable, "-c", WAITS_FOR_A_LINE], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert process.stdout.read() == "stopped\n"
