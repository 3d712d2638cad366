"""Reads a choice: by its words, by a part that only it has, or by its place."""

import re
from collections.abc import Iterable, Mapping

from attrs import frozen

from ..actors.errors import ConfigError
from ._asides import COMMON, LEAD_INS
from ._readings import Answer
from ._spelling import likeness, pieces_of
from ._words import CORRECTION, keys_in, plain
from ._yes_no import read_yes_no

_DENIED = re.compile(
    r"(?:\bnot|n't|\banything but|\bexcept|\binstead of|\brather than|^no(?= \w+\W*$))\b"
    r".*?(?=[,.;!?]|\bbut\b|\bi(?:'d| want)\b|$)"
)
_AROUND = LEAD_INS | {"option", "choice", "plan", "one", "choose", "pick", "do", "can", "could"}
_PLACE = re.compile(r"([0-9]+)(?:st|nd|rd|th)?")


def _words(text: str) -> list[str]:
    text = re.sub(r":00\b|\bo'clock\b", "", plain(text).replace("&", " and "))
    text = re.sub(
        r"(?<=[a-z]) one\b(?= *(?:[,.!?]|please|$))(?<!number one)(?<!option one)", "", text
    )
    words: list[str] = []
    for piece in pieces_of(text.replace(":", "")):
        if piece.kind == "number" and piece.tight and words and words[-1].isdigit():
            words[-1] += piece.text
        elif piece.kind != "mark":
            words.append(piece.lower.lstrip("0") or "0")
    return words


def _holds(words: list[str], phrase: list[str]) -> bool:
    return any(words[n : n + len(phrase)] == phrase for n in range(len(words)))


@frozen
class ChoiceReader:
    names: Mapping[str, tuple[str, ...]]
    """Each choice, and the ways to say it."""

    @classmethod
    def of(cls, choices: Iterable[str] | Mapping[str, Iterable[str]]) -> "ChoiceReader":
        rule = f"choices must be two or more different texts, not {choices!r}"
        if isinstance(choices, str) or not isinstance(choices, Iterable):
            raise ConfigError(rule)
        names = {}
        for choice in choices:
            others = choices[choice] if isinstance(choices, Mapping) else ()
            is_list = isinstance(others, Iterable) and not isinstance(others, str)
            phrases = (choice, *(others if is_list else [others]))
            if not all(isinstance(each, str) and re.search(r"\w", each) for each in phrases):
                raise ConfigError(rule)
            names[choice] = tuple(map(str, phrases))
        if len(names) < 2 or len({plain(name) for name in names}) < len(names):
            raise ConfigError(rule)
        return cls(names)

    def read(self, text: str) -> Answer[str] | None:
        if (keys := keys_in(text)) is not None:
            return self._only([n for n in self.names if n == keys]) or self._by_place([keys])
        text = plain(text)
        if exact := self._matching(_words(text), whole=True):
            return self._only(exact)
        for version in reversed(CORRECTION.split(_DENIED.sub(" ", text))):
            words = _words(version)
            if found := self._matching(words, whole=False):
                return self._only(found)
            if answer := self._by_part(words) or self._by_place(words) or self._by_sound(words):
                return answer
        verdict = read_yes_no(text)
        return self._only([n for n in self.names if verdict is read_yes_no(n) is not None])

    def _phrases(self) -> list[tuple[str, list[str]]]:
        return [(name, _words(each)) for name, phrases in self.names.items() for each in phrases]

    def _matching(self, words: list[str], *, whole: bool) -> list[str]:
        found = []
        for name, phrase in self._phrases():
            # The "a" of "I have a question" is no choice.
            is_faint = len("".join(phrase)) == 1 and not phrase[0].isdigit()
            is_alone = all(word in _AROUND or word in phrase for word in words)
            if is_faint and (not is_alone or words[-1:] != phrase):
                is_held = (
                    is_alone and [w for w in words if w not in _AROUND - set(phrase)] == phrase
                )
            else:
                is_held = _holds(words, phrase) and read_yes_no(name) is None
            if phrase and (words == phrase or (is_held and not whole)):
                found.append((name, phrase))
        # "Premium plus" is not also "premium".
        longest = [n for n, p in found if not any(p != q and _holds(q, p) for _, q in found)]
        return list(dict.fromkeys(longest))

    def _by_part(self, words: list[str]) -> Answer[str] | None:
        said = {word for word in words if word not in COMMON and (len(word) > 2 or word.isdigit())}
        said &= {word for _, phrase in self._phrases() for word in phrase}
        return self._only([name for name, phrase in self._phrases() if said and said <= {*phrase}])

    def _by_place(self, words: list[str]) -> Answer[str] | None:
        names = list(self.names)
        match [word for word in words if word not in _AROUND - {"last"}]:
            case ["last" | "latter"]:
                return Answer(names[-1])
            case ["former"]:
                return Answer(names[0])
            case [word] if (place := _PLACE.fullmatch(word)) and 0 < int(place[1]) <= len(names):
                # Among times or sizes, a bare "two" is no place.
                is_unclear = word.isdigit() and any(re.search(r"\d", name) for name in names)
                return Answer(names[int(place[1]) - 1], guessed=is_unclear)
        return None

    def _by_sound(self, words: list[str]) -> Answer[str] | None:
        said = "".join(word for word in words if word not in _AROUND)
        near = [
            n for n, p in self._phrases() if said.isalpha() and likeness(said, "".join(p)) > 0.7
        ]
        return self._only(near, guessed=True)

    @staticmethod
    def _only(names: list[str], *, guessed: bool = False) -> Answer[str] | None:
        return Answer(names[0], guessed) if len(set(names)) == 1 else None
