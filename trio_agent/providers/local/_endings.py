"""What the last words of a turn say about whether more is coming."""

import re
from typing import Literal, TypeAlias

from trio_agent.actors.text.backchannels import language_code
from trio_agent.actors.text.words import split_words

Ending: TypeAlias = Literal["handover", "brief", "statement", "introduction", "dangling"]

_MOST_BRIEF_WORDS = 3
QUESTION_MARKS = ("?", "？", "؟")
_OPEN_MARKS = (",", "，", "、", "،", ":", "...", "…", "-", "–", "—")
_HESITATION = re.compile(r"u+h+m*|u+m+|e+r+m+|ä+h+m*|e+u+h+")

# Words on which a sentence hardly ever ends. Recognisers put a full stop after them all the same.
_DANGLING = {
    "en": "a an the and but or because if my your our their i'm i'd i'll i've",
    "de": "und aber oder weil dass wenn der den dem einen einem mein meine",
    "es": "y pero o porque que el la los las un una mi de con para",
    "fr": "et mais ou que le la les une mon ma mes de pour",
}
_FAREWELLS = {
    "en": r"(good ?)?bye|good night|(thanks|thank you)( (very|so) much| a lot)?"
    r"|(good|great|nice) (day|one|evening|weekend)",
    "de": r"tschüss|auf wieder(sehen|hören)|danke( schön)?|vielen dank",
    "es": r"adiós|hasta luego|gracias",
    "fr": r"au revoir|bonne (journée|soirée)|merci( beaucoup)?",
}
# A caller who has only said who they are has yet to say what they want.
_INTRODUCTION = re.compile(
    r"(hi|hello|hey|good (morning|afternoon|evening))( \w+)? (my name is|my name's|this is)"
    r"( \w+){1,3}"
)


def ending_of(text: str, language: str | None) -> Ending:
    """A `handover` is a question, thanks or a farewell. Marks and length serve any language."""
    code, marked = language_code(language), text.rstrip(" \"'”’»)」』")
    words = re.findall(r"[\w']+", text.lower().replace("’", "'"))
    last = words[-1] if words else ""
    # A capital is a name or a spelled letter, as in "plan A".
    is_letter = len(last) == 1 and marked.rstrip(".?!").endswith(last.upper())
    if marked.endswith(_OPEN_MARKS) or _HESITATION.fullmatch(last):
        return "dangling"
    if last in _DANGLING.get(code, "").split() and not is_letter:
        return "dangling"
    farewell = code in _FAREWELLS and re.search(rf"\b({_FAREWELLS[code]})$", " ".join(words))
    # A first word before a pause, such as "what", is written as a question too.
    if farewell or (marked.endswith(QUESTION_MARKS) and len(split_words(text)) > 1):
        return "handover"
    if _INTRODUCTION.fullmatch(" ".join(words)):
        return "introduction"
    return "brief" if 0 < len(split_words(text)) <= _MOST_BRIEF_WORDS else "statement"
