"""Tells an answer from an aside: a question, a refusal, or a call for a person."""

import re

from ._words import is_number_word, keys_in, plain, words_in

_FILLERS = """
yes yeah yep yup no nope sure ok okay alright right well so oh um uh er hmm hi hello please thanks
thank you just and of course certainly actually sorry
"""
_LEAD_INS = """
it it's its is that that's thats this the my our a an i i'm i'd i'll me be would should will was
are then with for to by under as all one's here's there's have got think said meant mean like go
take want prefer let's see first last next full rest part name names surname email mail address
number numbers phone mobile cell card code pin reference booking confirmation digit digits letter
letters spelled spelt spell capital lowercase uppercase lower upper case small word
"""
_OTHERS = """
about after again agent already also am another any anybody anyone anything appointment ask asking
at available back because been before being bill billing book but bye call called calling can can't
cancel cannot change charge charged come cost could didn't different do does doesn't doing don't
done else emergency enough find forget from get give giving going goodbye had hang has haven't he
hear help her here him his hold hours how human i've idea if in information instead into isn't know
later leave let live long look manager many mind moment more much need needed never not nothing now
off on online open opening operator or other out over pay payment people person price problem put
question rather real really refund remember repeat representative safe say secure share she skip
some somebody someone something speak stop store supervisor talk tell than them there these they
things those through time today too transfer understand up us use used wait waiting wallet wanna way
we what what's when where which who who's whose why without won't wouldn't wrong you're your
"""
FILLERS = frozenset(_FILLERS.split())
LEAD_INS = FILLERS | frozenset(_LEAD_INS.split())
"""Words that come around an answer."""
COMMON = LEAD_INS | frozenset(_OTHERS.split())
"""Words that are taken as talk, and not as a name or a string of letters."""

_STAFF = "person|human|agent|operator|representative|rep|manager|supervisor|receptionist|advis[eo]r"
_OPENING = rf"^(?:(?:{'|'.join(sorted(FILLERS - {'you'}))}|but|wait|hang on|hold on)\W+)*"
_PERSON = re.compile(
    rf"\b(?:(?:an?|the|your|real|live|actual) (?:{_STAFF})|front desk|customer (?:service|support)"
    r"|(?:speak|talk) (?:to|with)(?! (?:her|him|me)\b)|transfer (?:me|the call)"
    r"|(?:put|connect) me (?:through|to|with)|(?:get me|want|need) some(?:one|body))\b"
    rf"|{_OPENING}(?:(?:{_STAFF})\W*)+(?:please|now)?\W*$"
)
_OPEN_QUESTION = re.compile(
    rf"{_OPENING}(?:why\b(?! not)|what for|(?:what|who|where|when|how)'s|how (?:much|many|long)"
    r"|(?:what|which|who|where|when|how) (?:\w+ )?(?:do|does|did|is|are|will|would|can|if))\b"
)
_QUESTION_OR_REFUSAL = re.compile(
    rf"{_OPENING}(?:can|could|do|does|did|is|are|will|would|should|may) (?:i|you|we|it|this|that)\b"
    r"|\b(?:(?:n't|not|never) (?:\w+ )?(?:have|got|want|give|giving|tell|telling|say|share|find)"
    r"|(?:don't|haven't) (?:have|got|want)|rather not|won't|never ?mind|forget (?:it|about)"
    r"|why (?:do|does|would|should|is|are)|how (?:much|long)|what (?:do|is|are))\b"
    rf"|{_OPENING}(?:help|stop|cancel|skip|emergency|goodbye|bye|billing|refund)\W*(?:please)?\W*$"
)
_PARDON = re.compile(
    r"\b(?:repeat|(?:say|come) (?:that |it )?again|pardon|what was that|what did you say"
    r"|didn't (?:hear|catch))\b"
)


def wants_a_person(text: str) -> bool:
    return bool(_PERSON.search(plain(text)))


def is_open_question(text: str) -> bool:
    """ "How much is premium?" chooses nothing, unlike "Can I have premium?"."""
    return bool(_OPEN_QUESTION.search(plain(text))) and not asks_to_repeat(text)


def is_question_or_refusal(text: str) -> bool:
    return bool(_QUESTION_OR_REFUSAL.search(plain(text))) and not asks_to_repeat(text)


def asks_to_repeat(text: str) -> bool:
    return bool(_PARDON.search(plain(text)))


def is_talk(text: str) -> bool:
    """A sentence about something, as opposed to a noise or a garbled number."""
    words = [word for word in words_in(text) if word not in FILLERS]
    numbers = sum(map(is_number_word, words))
    others = sum(word not in LEAD_INS and len(word) > 1 for word in words) - numbers
    if keys_in(text) is not None or asks_to_repeat(text):
        return False
    return others >= 2 * numbers + 1 and len(words) >= 2 + 2 * numbers


def common_words(text: str) -> str:
    """What can be shown of a private turn. Numbers, names and lone letters become a gap."""
    words = words_in(text)
    is_safe = [
        word in COMMON and word not in ("oh", "to", "too", "for", "a", "i") for word in words
    ]
    # These could be digits or letters, except beside a word that could not.
    kept = [
        word if word in COMMON and word != "oh" and any(is_safe[max(n - 1, 0) : n + 2]) else "…"
        for n, word in enumerate(words)
    ]
    return re.sub(r"…(?: …)+", "…", " ".join(kept))
