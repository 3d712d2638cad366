"""The tasks for a name, an email address and a street address."""

import re
from typing import Unpack

from . import _addresses as addresses
from . import _emails as emails
from ._names import MOST_WORDS, corrected_name, read_name
from ._question import Manner, Question
from ._readings import Answer, Partial, Reading, Unusable
from ._spelling import closest
from ._words import CORRECTION, is_number_word, tidy, words_in
from ._yes_no import read_yes_no

_SYMBOL_NAMES = {".": "dot", "_": "underscore", "-": "dash", "+": "plus", "'": "apostrophe"}
_WELL_KNOWN = ("gmail", "yahoo", "hotmail", "outlook", "icloud", "example", "com", "org", "net")


def _spelled(word: str) -> str:
    return " ".join(_SYMBOL_NAMES.get(letter, letter.upper()) for letter in word)


def _objects(text: str) -> bool:
    return read_yes_no(text) is False or bool(CORRECTION.search(text) or "not" in words_in(text))


class _TextQuestion(Question[str, str]):
    def __init__(self, question: str, *, read_back: bool = True, **manner: Unpack[Manner]) -> None:
        super().__init__(question, read_back=read_back, **manner)


class AskName(_TextQuestion):
    """Gives a name, with capitals. The read-back spells it."""

    _form = "the name alone"

    def spoken(self, value: str) -> str:
        return f"{value}, spelled {', '.join(map(_spelled, value.split()))}"

    def _in_any_language(self, value: str) -> str:
        return ", ".join([value, *(" ".join(word.upper()) for word in value.split())])

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        name = read_name(text)
        return Answer(name) if len(name) > 1 and name.lower() not in ("eh", "huh") else None

    def _read_written(self, text: str) -> Reading[str, str]:
        words = tidy(text).split()
        return Answer(" ".join(words)) if 0 < len(words) <= MOST_WORDS else None

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        if value is None:
            # After a yes, only a respelling is another answer: "Yes, perfect" is not.
            offered = self._state.offered
            name = corrected_name(offered.value, text) if offered else ""
            is_near = offered and name and closest([offered.value], name, 0.7)
            return Answer(name) if is_near else None
        if not (name := corrected_name(value, text)) or not self._read(name, None):
            return None
        is_surname = "last name" in text.lower() or "surname" in text.lower()
        is_new = not closest(value.split(), name) and not _objects(text)
        if len(value.split()) == 1 == len(name.split()) and (is_new or is_surname):
            return Answer(f"{value} {name}", goes_on=True)
        return None if is_new and len(name.split()) == 1 else Answer(name)


class AskEmail(_TextQuestion):
    """Gives an email address, in lower case. The read-back spells it."""

    _form = "an email address, or as much of one as was said"

    def spoken(self, value: str) -> str:
        local, _, domain = value.partition("@")
        labels = (each if each in _WELL_KNOWN else _spelled(each) for each in domain.split("."))
        return f"{_spelled(local)}, at {' dot '.join(labels)}"

    def _in_any_language(self, value: str) -> str:
        return f"{value}, {' '.join(value.partition('@')[0].upper())}"

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        if draft and _objects(text):
            address = emails.corrected_email(draft, text)
            return self._checked(address, draft) or Unusable(self._prompts.try_again)
        if text.strip(" .!?").lower() in ("eh", "huh", "pardon"):
            return None
        return self._checked(emails.read_email(text, draft or ""), draft)

    def _read_written(self, text: str) -> Reading[str, str]:
        return self._checked("".join(text.lower().split()), self._state.draft)

    def _checked(self, address: str, draft: str | None) -> Reading[str, str]:
        if emails.is_email(address):
            return Answer(address)
        if not address:
            return None
        if address.count("@") > 1 or address.startswith("@") or len(address) > emails.LONGEST:
            return Unusable(self._prompts.not_understood)
        # A few turns of words with no "at" are more likely to be something else.
        is_progress = len(address) > len(draft or "") and ("@" in address or len(address) < 24)
        return Partial(address, self._prompts.go_on, is_progress)

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        if value is None:
            address = emails.read_email(re.sub(r"(?i)^.*?\b(?:right|correct)\b", "", text))
        elif not _objects(text) and re.fullmatch(r"\.\w\w", more := emails.read_email(text)):
            return Answer(value + more, goes_on=True)
        elif _objects(text) or len(words_in(text)) > 1 or any(map(is_number_word, words_in(text))):
            address = emails.corrected_email(value, text)
        else:
            return None
        return Answer(address) if emails.is_email(address) else None


class AskAddress(_TextQuestion):
    """Gives a street address on one line. It asks for the town if that was left out."""

    _form = "an address on one line, with numbers in digits"

    def spoken(self, value: str) -> str:
        return value

    def _in_any_language(self, value: str) -> str:
        return value

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        if draft and _objects(text):
            address = addresses.corrected_address(draft, text)
            return self._checked(address, draft) if address else Unusable(self._prompts.try_again)
        part = addresses.read_address(text)
        if not part or not (draft or re.search(r"\d", part) or len(part.split()) > 1):
            return None
        return self._checked(addresses.extended(draft or "", part), draft)

    def _read_written(self, text: str) -> Reading[str, str]:
        address = " ".join(text.split())
        return Answer(address) if 0 < len(address) <= addresses.LONGEST else None

    def _checked(self, address: str, draft: str | None) -> Reading[str, str]:
        if len(address) > addresses.LONGEST:
            return Unusable(self._prompts.not_understood)
        is_progress = len(address) > len(draft or "")
        if address.isdigit():
            return Partial(address, self._prompts.go_on, is_progress)
        # A house may have a name and no number.
        if addresses.has_town(address) or (
            draft and address.startswith(f"{draft},") and not addresses.has_street(address)
        ):
            return Answer(address)
        return Partial(address, self._prompts.which_town, is_progress)

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        part = addresses.read_address(re.sub(r"(?i)\b(?:right|correct)\b", "", text))
        if value is None:
            is_whole = addresses.has_street(part) and addresses.has_town(part)
            return Answer(part) if is_whole else None
        address = addresses.corrected_address(value, text)
        if not address and part and not _objects(text):
            address = addresses.extended(value, part)
        if not address or len(address) > addresses.LONGEST:
            return None
        return Answer(address, goes_on=address.startswith(value) and not _objects(text))
