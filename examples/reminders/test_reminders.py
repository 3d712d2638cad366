"""The program runs in its own process, against a stand-in for Twilio."""

import csv
import os
import signal
import sys
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest
import trio
from sheet import Appointment, Sheet, SheetError

from trio_agent.testing.carrier import open_carrier

PROGRAM = Path(__file__).with_name("reminders.py")
ROWS = """Name;Phone;Appointment;Notes
José;(202) 555-0101;2027-03-04 14:30;"first; of two"
Machine;202 555 0102;2027-03-04 15:00;
Nobody;1,20256E+10;2027-03-04 15:30;
Busy;12025550103;2027-03-04 16:00;
Away;+12025550104;2027-03-04 16:30;
"""


def command(folder, carrier, *more):
    graph = folder / "graph.py"
    graph.write_text("from trio_agent.testing.carrier import tone_graph\ngraph = tone_graph()\n")
    arguments = [folder / "list.csv", "--graph", graph, "--port", "0", "--ring-timeout", "2"]
    return partial(
        trio.run_process,
        [sys.executable, PROGRAM, *arguments, *more],
        env=os.environ | carrier.environment,
        capture_stderr=True,
        check=False,
    )


def read(folder):
    with (folder / "list.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=";"))


async def person(phone):
    await phone.say("Hello?")
    await phone.listen("come on")
    await phone.say("Yes.")


async def machine(phone):
    await phone.say("Leave a message after the tone.")
    await phone.beep()


async def test_a_person_a_machine_a_bad_row_a_busy_line_and_no_answer_in_real_time(tmp_path):
    (tmp_path / "list.csv").write_text(ROWS, encoding="utf-8-sig", newline="\r\n")
    async with open_carrier() as carrier:
        scripts = [person, machine, "busy", "no_answer"]
        carrier.numbers = {f"+1202555010{n}": each for n, each in enumerate(scripts, 1)}
        done = await command(tmp_path, carrier)()
        assert (len(carrier.phones), carrier.live) == (4, [])
    assert (done.returncode, done.stderr[:15]) == (1, b"row 4: bad row:")
    outcomes = [row["Outcome"].partition(":")[0] for row in read(tmp_path)]
    assert outcomes == ["confirmed", "left a message", "bad row", "busy", "no answer"]
    assert (read(tmp_path)[0]["Name"], read(tmp_path)[0]["Notes"]) == ("José", "first; of two")


async def test_after_a_kill_nobody_is_rung_again_in_real_time(tmp_path):
    (tmp_path / "list.csv").write_text(ROWS, encoding="utf-8")
    async with open_carrier() as carrier:
        carrier.numbers = {f"+1202555010{n}": "no_answer" if n < 3 else "busy" for n in range(1, 5)}
        async with trio.open_nursery() as nursery:
            process = await nursery.start(command(tmp_path, carrier, "--at-once", "2"))
            with trio.fail_after(60):
                while len(carrier.phones) < 2:  # noqa: ASYNC110
                    await trio.sleep(0.02)
            process.send_signal(signal.SIGKILL)
        await command(tmp_path, carrier)()
    assert sorted(phone.number for phone in carrier.phones) == sorted(carrier.numbers)
    outcomes = [row["Outcome"].partition(":")[0] for row in read(tmp_path)]
    assert outcomes == ["interrupted", "interrupted", "bad row", "busy", "busy"]


def sheet_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    return Sheet(tmp_path / "list.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("gap", [",", ";", "\t"])
def test_a_file_as_spreadsheets_save_it_is_read_and_kept(tmp_path, encoding, gap):
    text = "March,,\r\n,,\r\n PHONE ,name,Appointment\r\n2025550101,José,15/3/27 2:30 PM\r\n,,\r\n"
    sheet = sheet_of(tmp_path, text.replace(",", gap), encoding)
    wanted = Appointment("José", "+12025550101", datetime(2027, 3, 15, 14, 30))
    assert (sheet.numbers, sheet.appointment(4, "US", None)) == ([4], wanted)
    sheet.save(4, "busy")
    assert f"José{gap}15/3/27 2:30 PM{gap}busy" in (tmp_path / "list.csv").read_text(encoding)
    assert Sheet(tmp_path / "list.csv").cell(4, "outcome") == "busy"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",2025550101,2027-03-04 14:30", "name is empty"),
        ("Jo,555-0101,2027-03-04 14:30", "not a whole phone number"),
        ("Jo,2.02556E+09,2027-03-04 14:30", "lost digits"),
        ("Jo,2025550101,2027-03-04", "not a date and a time"),
        ("Jo,2025550101", "not a date and a time"),
        ("Jo,2025550101,04/03/2027 14:30", "--day-first"),
    ],
)
def test_a_bad_row_says_what_is_wrong(tmp_path, row, cause):
    with pytest.raises(SheetError, match=cause):
        sheet_of(tmp_path, f"name,phone,appointment\n{row}\n").appointment(2, "US", None)
