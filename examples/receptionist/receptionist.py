"""The phone receptionist of a made-up clinic. Run it with `python receptionist.py`."""

from datetime import date
from functools import partial
from pathlib import Path

import trio
from clinic import TIMES, Clinic, Patient

from trio_agent import Agent, ChatContext, Graph, RunContext, ToolError, end_call, function_tool
from trio_agent.server import Call, serve
from trio_agent.tasks import AskCode, AskDate, AskDigits, AskEmail, AskName

FRONT_DESK = "+12025550100"
MAX_TOKENS = 2000


class Receptionist(Agent):
    def __init__(self, clinic: Clinic, calling_from: str = "") -> None:
        super().__init__(
            f"You answer the phone at Example Clinic. Today is {date.today():%A %Y-%m-%d}. "
            "Identify the caller before you book. The clinic takes a new patient's name and email "
            "address to send them its forms, and a card to cover missed appointments. Give no "
            "medical advice, and offer the front desk for anything that your tools cannot do. "
            "Keep answers short.",
            tools=[end_call],
            options={"user_away_timeout": 10, "context.max_tokens": MAX_TOKENS},
        )
        self.clinic, self.calling_from = clinic, calling_from
        self.patient: Patient | None = None

    async def on_enter(self) -> None:
        # A caller's number can be forged, so it changes the greeting and no more.
        known = await self.clinic.find_patient(self.calling_from)
        self.session.say(f"Welcome {'back ' if known else ''}to Example Clinic. How can I help?")

    async def on_user_idle(self, count: int) -> None:
        if count == 1:
            self.session.say("Are you still there?")
        else:
            self.session.say("I can't hear you, so I will hang up. Goodbye.")
            self.session.close(reason="silence")

    async def on_exit(self) -> None:
        await self.clinic.save_call(self.session.id, ChatContext(self.session.history).to_list())

    @function_tool
    async def identify_caller(self) -> str:
        """Ask for the caller's date of birth and phone number. Do not ask for them yourself."""
        born = await AskDate("What is your date of birth?", when="past", order="month_first")
        phone = await AskDigits("Please say or key in your phone number.", length=10)
        patient = await self.clinic.find_patient(phone)
        if patient is None or patient.born != str(born):
            raise ToolError("No patient has those details.")
        self.patient = patient
        return f"The caller is {patient.name}."

    @function_tool
    async def register_patient(self) -> str:
        """Ask a new patient for their name and email address. Do not ask for them yourself."""
        name = await AskName("What is your full name?")
        email = await AskEmail("And your email address?")
        await self.clinic.register(name, email)
        return f"Registered {name}. The forms will go to {email}."

    @function_tool
    async def take_card(self) -> str:
        """Ask for a payment card, and keep it on file. Never ask for the number yourself."""
        number = await AskCode(
            "Please say or key in your card number.", length=16, letters=False, private=True
        )
        await self.clinic.save_card(number)
        # The model reads a tool's result, so no digit goes into it.
        return "The card is on file."

    @function_tool(on_duplicate="reject")
    async def check_insurance(self, context: RunContext) -> str:
        """Check whether the caller's insurance covers a visit. It takes half a minute."""
        async for step in self.clinic.check_insurance():
            await context.update(step)
        return "The insurance covers a visit."

    @function_tool
    async def free_times(self, day: date) -> list[str]:
        """The times that are free on a day."""
        return await self.clinic.free_times(day)

    @function_tool(filler="One moment, I am booking that.")
    async def book(self, day: date, time: str) -> str:
        """Book an appointment, at a time from free_times."""
        if self.patient is None:
            raise ToolError("Identify the caller first.")
        if day < date.today() or time not in TIMES:
            raise ToolError(f"Choose a day from today on, and one of {', '.join(TIMES)}.")
        booked = await self.clinic.book(self.patient, day, time)
        if booked is None:
            raise ToolError("That time is taken.")
        if booked != time:
            raise ToolError(f"The caller already has {booked} on that day.")
        return f"Booked for {day} at {time}."

    @function_tool
    async def transfer_to_front_desk(self) -> None:
        """Hand the caller to a person."""
        self.session.say("I will put you through.")
        await self.session.transfer(FRONT_DESK)


async def answer(clinic: Clinic, call: Call) -> None:
    await call.answer(Receptionist(clinic, call.params.get("from", "")))


async def main() -> None:
    clinic = Clinic(Path("clinic.db"))
    await clinic.create()
    await serve(partial(answer, clinic), Graph.load(Path(__file__).with_name("graph.toml")))


if __name__ == "__main__":
    trio.run(main)
