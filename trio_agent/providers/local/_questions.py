"""What kind of answer the agent asked for, and whether the user is still in the middle of it."""

import re

from trio_agent.actors.text.backchannels import Phrases, language_code, shipped

from ._endings import QUESTION_MARKS

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|(?<=[。！？])")
# The lists serve all languages at once: a false match only costs a longer wait.
_ASKS_FOR_DIGITS = re.compile(
    r"\b(numbers?|digits?|(tele|cell)?phone|mobile|card|(zip|post|pass)? ?code|zip|pin|account|id"
    r"|reference|iban|serial|plate|birth(day)?|born|expir\w+|\w*nummer|postleitzahl|geburts\w+"
    r"|n[uú]m[eé]ro|tel[eé]fono|téléphone|telefone|c[oó]digo|codice|tarjeta|carte|nacimiento"
    r"|naissance|номер\w*)\b|号码|號碼|番号|번호|नंबर|رقم"
)
_ASKS_FOR_TEXT = re.compile(
    r"\b(spell\w*|letter by letter|e-?mail|address|street|where do you live|buchstab\w+|\w*adresse"
    r"|anschrift|deletre\w+|direcci[oó]n|correo|[ée]pel\w+|courriel|indirizzo|endereço|адрес\w*)\b"
    r"|地址|住所|주소|पता|عنوان"
)
_DIGIT_WORDS = {
    "en": "zero one two three four five six seven eight nine oh",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun zwo",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
}
_OTHER_NUMBER_WORDS = re.compile(
    r"ten|eleven|twelve|\w+teen(th)?|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand"
    r"|double|triple|dash|first|second|third|\w+th"
    # A recogniser writes a lone digit as the commoner word that sounds like it.
    r"|to|too|for|won|ate"
)
_ASKS_YES_OR_NO = re.compile(
    r"(^|[,;:—] *)((and|so|but) )?(is|are|was|were|do|does|did|have|has|can|could|may|shall|should"
    r"|will|would|right|correct|okay|ok|anything else)\b"
)
_ASKS_TO_BE_TOLD = re.compile(
    r"\b(can|could|may|would|will) (i|you) (please )?"
    r"(have|get|take|give|tell|read|spell|say|repeat)"
)
_ENDS_AN_EMAIL = re.compile(r"(\.|\bdot )(com|org|net|edu|gov|io)\W*$")
_CLOCK = ("am", "pm")
_SHORTEST_NUMBER, _SHORTEST_PHONE_NUMBER = 5, 7
_FEW_WORDS = 3


def agrees_to_question(agent_said: str, text: str, language: str | None) -> bool:
    """A plain yes to a yes-or-no question. A no is left out, since a correction often follows."""
    question = "".join(_last_sentences(agent_said, 1))
    if not question.endswith(QUESTION_MARKS):
        return False
    # "Sure" to "Can I have your number?" is only the start of the answer.
    if _ASKS_TO_BE_TOLD.search(question):
        return False
    if language_code(language) == "en" and not _ASKS_YES_OR_NO.search(question):
        return False
    return _agrees(text, language)


def _agrees(text: str, language: str | None) -> bool:
    return Phrases(shipped(language, "agreeing")).cover(text)


def is_dictating(agent_said: str, text: str, language: str | None) -> bool:
    """Whether these words may be the first groups of a number, a spelling or an address."""
    asked, text = _request(agent_said), text.lower().rstrip()
    words = re.findall(r"[\w']+", text)
    digit_words = _DIGIT_WORDS.get(language_code(language), "").split()
    digits = sum(word in digit_words or sum(map(str.isdigit, word)) for word in words)
    last = words[-1] if words else ""
    ends_in_digit = last in digit_words or any(map(str.isnumeric, last))
    ends_in_letters = len(words) > 1 and all(len(word) == 1 for word in words[-2:])
    ends_in_group = ends_in_digit or ends_in_letters or bool(_OTHER_NUMBER_WORDS.fullmatch(last))
    if ends_in_letters and last.isascii() and last.isalpha() and "".join(words[-2:]) not in _CLOCK:
        return True
    if _ASKS_FOR_TEXT.search(asked):
        # A group said with a rising tone is written with a question mark too.
        asks_back = text.endswith(QUESTION_MARKS) and len(words) > _FEW_WORDS
        return ends_in_group or not (asks_back or _ENDS_AN_EMAIL.search(text))
    if _ASKS_FOR_DIGITS.search(asked):
        has_a_group = ends_in_group or (len(words) <= _FEW_WORDS and digits > 0) or len(last) == 1
        if _agrees(text, language):
            return True
        return has_a_group and digits != _digits_asked_for(asked, digit_words)
    if ends_in_digit and _ASKS_FOR_DIGITS.search(text) and not text.endswith(QUESTION_MARKS):
        return digits < (_SHORTEST_PHONE_NUMBER if "phone" in text else _SHORTEST_NUMBER)
    return False


def _request(agent_said: str) -> str:
    """What the agent last asked for. "I have your address. Anything else?" asks for no address."""
    *before, last = _last_sentences(agent_said, 2) or [""]
    if not last.endswith(QUESTION_MARKS):
        return " ".join([*before, last])
    if _ASKS_YES_OR_NO.search(last) and not _ASKS_TO_BE_TOLD.search(last):
        return last if "you have" in last else ""
    return " ".join([*before, last]) if re.search(r"\b(it|that|them)\b", last) else last


def _digits_asked_for(asked: str, digit_words: list[str]) -> int | None:
    """As in "the last four digits", or "your 6-digit code"."""
    count = match[1] if (match := re.search(r"(\w+)[ -]digit", asked)) else ""
    if count in digit_words:
        return digit_words.index(count)
    return int(count) if count.isdecimal() else None


def _last_sentences(text: str, count: int) -> list[str]:
    return [each for each in _SENTENCE_END.split(text.strip().lower()) if each][-count:]
