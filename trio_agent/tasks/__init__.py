"""Ready-made sub-dialogues. They read English answers themselves, and others through the LLM."""

from ._ask import AskChoice, AskDate, AskYesNo
from ._ask_contact import AskAddress, AskEmail, AskName
from ._ask_digits import AskCode, AskDigits, AskPhone
from ._prompts import Prompts
from ._question import NoAnswer

__all__ = [
    "AskAddress",
    "AskChoice",
    "AskCode",
    "AskDate",
    "AskDigits",
    "AskEmail",
    "AskName",
    "AskPhone",
    "AskYesNo",
    "NoAnswer",
    "Prompts",
]
