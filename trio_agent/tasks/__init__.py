"""Ready-made sub-dialogues. They read English answers themselves, so they need no LLM."""

from ._ask import AskDate, AskDigits, AskYesNo
from ._prompts import Prompts
from ._question import NoAnswer

__all__ = ["AskDate", "AskDigits", "AskYesNo", "NoAnswer", "Prompts"]
