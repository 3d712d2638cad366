"""The clinic's records. The driver needs asyncio, so every query goes through `aio.run`."""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import aiosqlite
import trio

from trio_agent import aio

SCHEMA = """
CREATE TABLE IF NOT EXISTS patients (id INTEGER PRIMARY KEY, name, born, phone UNIQUE);
CREATE TABLE IF NOT EXISTS bookings (day, time, patient, UNIQUE (day, time), UNIQUE (day, patient));
CREATE TABLE IF NOT EXISTS registrations (email PRIMARY KEY, name);
CREATE TABLE IF NOT EXISTS cards (token);
CREATE TABLE IF NOT EXISTS calls (id PRIMARY KEY, transcript);
INSERT OR IGNORE INTO patients VALUES
    (1, 'Test Patient', '1985-03-04', '2025550123'),
    (2, 'Sample Patient', '1990-11-23', '2025550145');
"""
TIMES = ("09:00", "10:00", "11:00", "14:00")


@dataclass(frozen=True)
class Patient:
    id: int
    name: str
    born: str
    phone: str


@dataclass(frozen=True)
class Clinic:
    path: Path

    async def create(self) -> None:
        for statement in SCHEMA.split(";"):
            await self.query(statement)

    async def query(self, sql: str, *values: object) -> list[tuple]:
        async def run() -> list[tuple]:
            async with aiosqlite.connect(self.path, isolation_level=None) as db:
                return await db.execute_fetchall(sql, values)

        return await aio.run(run)

    async def find_patient(self, phone: str) -> Patient | None:
        rows = await self.query("SELECT * FROM patients WHERE phone = ?", phone.removeprefix("+1"))
        return Patient(*rows[0]) if rows else None

    async def free_times(self, day: date) -> list[str]:
        taken = await self.query("SELECT time FROM bookings WHERE day = ?", str(day))
        return [time for time in TIMES if (time,) not in taken]

    async def book(self, patient: Patient, day: date, time: str) -> str | None:
        """The time that the patient now has on that day. Asking again books nothing more."""
        await self.query(
            "INSERT OR IGNORE INTO bookings VALUES (?, ?, ?)", str(day), time, patient.id
        )
        rows = await self.query(
            "SELECT time FROM bookings WHERE day = ? AND patient = ?", str(day), patient.id
        )
        return rows[0][0] if rows else None

    async def register(self, name: str, email: str) -> None:
        await self.query("INSERT OR REPLACE INTO registrations VALUES (?, ?)", email, name)

    async def save_card(self, number: str) -> None:
        """A stand-in for a payment provider, which would keep the number and give this token."""
        await self.query("INSERT INTO cards VALUES (?)", secrets.token_hex(8))

    async def check_insurance(self) -> AsyncIterator[str]:
        """A stand-in for an insurer's slow service. It reports three steps, of 10 s each."""
        for step in ("Contacting the insurer.", "Found the policy.", "Checking what it covers."):
            yield step
            await trio.sleep(10)

    async def save_call(self, call_id: str, transcript: list[dict]) -> None:
        await self.query("INSERT INTO calls VALUES (?, ?)", call_id, json.dumps(transcript))
