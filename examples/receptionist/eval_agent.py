"""The receptionist as `eval.toml` runs it: each call gets a database of its own."""

from pathlib import Path
from tempfile import TemporaryDirectory

from clinic import Clinic
from receptionist import Receptionist


class ReceptionistUnderTest(Receptionist):
    def __init__(self) -> None:
        self.folder = TemporaryDirectory()
        super().__init__(Clinic(Path(self.folder.name) / "clinic.db"))

    async def on_enter(self) -> None:
        await self.clinic.create()
        await super().on_enter()

    async def on_exit(self) -> None:
        await super().on_exit()
        self.folder.cleanup()
