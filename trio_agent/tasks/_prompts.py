"""Everything that the ready-made tasks say."""

from typing import Any

import attrs

from ..actors.errors import ConfigError


def _prompt(default: str, *more_names: str) -> Any:
    names = ("question", *more_names)

    def check(_: object, prompt: "attrs.Attribute[str]", text: str) -> None:
        try:
            usable = bool(text.format(**dict.fromkeys(names, "x")).strip())
        except (AttributeError, LookupError, TypeError, ValueError):
            usable = False
        if not usable:
            allowed = " and ".join(f"{{{name}}}" for name in names)
            raise ConfigError(f"the prompt {prompt.name!r} must be text with only {allowed}")

    return attrs.field(default=default, validator=check)


@attrs.frozen(kw_only=True)
class Prompts:
    """Each may use `{question}`, the question that is open.

    `read_back` also has `{answer}`, and `which_choice` has `{choices}`.
    """

    read_back: str = _prompt("I have {answer}. Is that right?", "answer")
    try_again: str = _prompt("Let's try again. {question}")
    silence: str = _prompt("I didn't hear anything. {question}")
    not_understood: str = _prompt("Sorry, I didn't get that. {question}")
    yes_or_no: str = _prompt("Please say yes or no. {question}")
    go_on: str = _prompt("Go on.")
    too_many_digits: str = _prompt("That was too many digits. {question}")
    impossible_date: str = _prompt("That date can't be right. {question}")
    which_day: str = _prompt("Which day of the month?")
    which_month: str = _prompt("Which month is that, by name?")
    which_year: str = _prompt("Which year, in full?")
    which_town: str = _prompt("And which town or city?")
    which_choice: str = _prompt("Please choose {choices}.", "choices")
