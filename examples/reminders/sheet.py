"""A list of appointments, as a spreadsheet saves it, with a column for each call's outcome."""

import csv
import io
import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import charset_normalizer
import dateutil.parser
import phonenumbers

COLUMNS = ("name", "phone", "appointment")


class SheetError(Exception):
    """The file, or one row of it, cannot be used."""


@dataclass(frozen=True)
class Appointment:
    name: str
    phone: str
    when: datetime


class Sheet:
    """Rows are numbered as the spreadsheet shows them. Saving keeps every other cell as it was."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        data = path.read_bytes()
        text = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"]
        ).best()
        if text is None:
            raise SheetError(f"{path} is not a CSV file: save it as CSV UTF-8")
        self._encoding = "utf-8-sig" if text.bom and text.encoding == "utf_8" else text.encoding
        for self._delimiter in ",;\t|":
            lines = io.StringIO(data.decode(self._encoding), newline="")
            self._rows = list(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True))
            titles = [[cell.strip().lower() for cell in row] for row in self._rows]
            if headers := [row for row in titles if set(COLUMNS) <= set(row)]:
                break
        else:
            raise SheetError(f"{path} needs a row with the titles {', '.join(COLUMNS)}")
        self._titles, self._first = headers[0], titles.index(headers[0]) + 2
        if "outcome" not in self._titles:
            width = max(map(len, self._rows))
            self._titles = [*self._titles, *[""] * (width - len(self._titles)), "outcome"]
            self._put(self._first - 1, "Outcome")

    @property
    def numbers(self) -> list[int]:
        rows = range(self._first, len(self._rows) + 1)
        return [row for row in rows if any(self.cell(row, title) for title in COLUMNS)]

    def cell(self, row: int, title: str) -> str:
        cells, column = self._rows[row - 1], self._titles.index(title)
        return " ".join(cells[column].split()) if column < len(cells) else ""

    def appointment(self, row: int, region: str, day_first: bool | None) -> Appointment:
        if not (name := self.cell(row, "name")):
            raise SheetError("the name is empty")
        phone = _phone(self.cell(row, "phone"), region)
        return Appointment(name, phone, _time(self.cell(row, "appointment"), day_first))

    def save(self, row: int, outcome: str) -> None:
        """A kill at any moment leaves either the old file or the new one, and whole."""
        self._put(row, outcome)
        draft = self._path.with_name(f"{self._path.name}.new")
        with draft.open("w", encoding=self._encoding, errors="replace", newline="") as file:
            draft.chmod(self._path.stat().st_mode)
            csv.writer(file, delimiter=self._delimiter).writerows(self._rows)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)

    def _put(self, row: int, outcome: str) -> None:
        cells, column = self._rows[row - 1], self._titles.index("outcome")
        cells += [""] * (column + 1 - len(cells))
        cells[column] = outcome


def _phone(text: str, region: str) -> str:
    if re.search(r"\dE\+?\d", text, re.IGNORECASE):
        raise SheetError(f"the phone number {text!r} has lost digits: format its column as text")
    try:
        number = phonenumbers.parse(text, region)
        verdict = phonenumbers.is_possible_number_with_reason(number)
        whole = verdict == phonenumbers.ValidationResult.IS_POSSIBLE
    except phonenumbers.NumberParseException:
        whole = False
    if not whole or number.extension:
        raise SheetError(f"{text!r} is not a whole phone number, in {region} or with a +")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def _time(text: str, day_first: bool | None) -> datetime:
    year_first = re.match(r"\d{4}", text)
    orders = [False] if year_first else [False, True] if day_first is None else [day_first]
    # What the text leaves out is taken from the default, so two defaults show whether it is whole.
    defaults = [datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 3)]
    try:
        readings = [
            {
                dateutil.parser.parse(text, default=d, dayfirst=order, ignoretz=True)
                for d in defaults
            }
            for order in orders
        ]
    except (ValueError, OverflowError):
        readings = [set()]
    if len(readings[0]) != 1:
        raise SheetError(f"{text!r} is not a date and a time, such as 2027-03-04 14:30")
    if readings[0] != readings[-1]:
        raise SheetError(
            f"{text!r} could be either of two days: pass --day-first or --no-day-first"
        )
    return readings[0].pop()
