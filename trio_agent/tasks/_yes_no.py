"""Reads a yes or a no. In doubt it reads neither."""

import re

from ._words import keys_in, plain, words_in

_KEYS = {"1": True, "2": False}
_LETTERS = {"y": True, "n": False}
_YES = "yes|yeah|yea|yep|yup|aye|affirmative|uh huh|mm hmm?|mhm"
_NO = "no|nope|nah|negative|uh uh"
_GOOD = (
    "right|correct|sure|ok|okay|alright|fine|good|great|perfect|exactly|absolutely|definitely"
    "|certainly|of course|true|go ahead|please|think so|the one|that's it|that is it|works"
    "|got it|sure thing|guess so"
)
_BAD = "wrong|incorrect|false|a mistake"
_FILLER = (
    "that|that's|thats|it|it's|this|is|was|i|i'm|i'd|we|am|do|does|did|would|be|sounds|looks|all"
    "|quite|really|very|at|so|well|oh|u+[hm]+|er|and|thanks|thank you|said|say|afraid|rather|now"
    "|you|yet"
)
_UNSURE = re.compile(
    r"\b(?:not (?:\w+ )?(?:sure|certain)|not (?:know|remember|hear|understand)|no (?:idea|clue)"
    r"|maybe|perhaps|dunno|depends|(?<!that )(?<!it )is (?:that|it|this)"
    r"|i'm (?:good|fine|ok|okay))\b"
)
_AGREEING = re.compile(r"\b(?:no problem|no worries|why not$|why not(?=[.!?,]))")
_CHANGE_OF_MIND = re.compile(r"\b(?:wait|hold on|hang on|sorry|actually|i meant?)\b")
_THROAT_CLEARING = re.compile(r"^(?:(?:ok|okay|(?:all ?)?right)[,.] +)+(?!thank)")
"""In "Okay, what time is it?", the first word agrees to nothing."""
_OPENING = re.compile(rf"(?:(?:{_FILLER}) )*?(?:(?P<yes>{_YES})|{_NO}) ")
_SHORT_YES = re.compile(r"(?:i|it|that|we) (?:do|does|did|is|am|would) ")
_KNOWN = re.compile(rf"(?<!\S)(?:{_GOOD}|{_BAD}|{_FILLER}|not|never)(?!\S)")
_ASKS_WHO = re.compile(
    r"\b(?:is (?:this|that|it)|are you|(?:speak|talk)(?:ing)? (?:to|with)|reached|have i got"
    r"|do i have|calling for|is .+ (?:there|available|in|home)|that's you|this is .+\?)"
    r"|^(?:\w+[,.] )?\w+(?: \w+)?\?$"
)
_SELF = re.compile(
    r"\b(?:(?:this|that|it)(?: is|'s| would be|'d be) (?:she|he|her|him|me|i)|i am (?:she|he)"
    r"|(?:you(?: are|'re|'ve| have)? )?(?:(?:speaking|talking) (?:to|with)|got|reached|found)"
    r" (?:her|him|me)|(?:she|he) is speaking|(?:^|(?<=[,.] )|(?<=yes )|(?<=yeah ))speaking"
    r"|the (?:very )?same|the one and only)(?: speaking| here)?"
    r"(?= *(?:[,.!?;]|$|(?:yes|yeah|how|who|what)\b))"
)
_NAMED = re.compile(
    r"\b(?:(?:this is|it's|it is|i'm|i am|my name is|my name's|speaking (?:to|with)) "
    r"(?P<after>[\w' ]+?)"
    r"(?: speaking| here)?|(?P<before>(?!yes|yeah)\w+(?: \w+)?) (?:speaking|here))(?= *(?:[,.!]|$))"
)
_RELATIONS = (
    "husband|wife|spouse|partner|mother|mom|mum|father|dad|son|daughter|brother|sister|friend"
    "|boyfriend|girlfriend|roommate|assistant|secretary|carer|caregiver|nurse|colleague|neighbou?r"
    "|aunt|uncle|niece|nephew|cousin|grand\\w+|phone|office|voicemail"
)
_SOMEONE_ELSE = re.compile(
    rf"\b(?:this is|it's|it is|i'm|i am|speaking (?:to|with)) (?:her|his|their|\w+'s) "
    rf"(?:\w+ )?({_RELATIONS})\b"
)
_THIRD_PERSON = re.compile(
    rf"\b(?:she|he|her|him|his|(?:my|the|\w+'s) (?:{_RELATIONS})"
    r"|(?:a|one) (?:moment|minute|second|sec)|not (?:here|in|home|available))\b"
)


def answer_to(question: str, text: str) -> bool | None:
    """A yes or a no, where "Speaking" is a yes and "Yes, I'll get her" is in doubt."""
    question, text = plain(question), plain(text)
    asked = set(words_in(question))
    other = _SOMEONE_ELSE.search(text)
    is_someone_else = other is not None and other[1] not in asked
    if _ASKS_WHO.search(question) and not asked & set(_RELATIONS.split("|")):
        text = _SELF.sub(" yes ", text)
        named = _NAMED.search(text)
        name = _KNOWN.sub("", named["after"] or named["before"]).split() if named else []
        if named and name and name[0] in asked and not other:
            text = text.replace(named[0], ", yes ")
        elif named and name and _is_about_the_listener(question):
            is_someone_else |= named[0].startswith(("this is", "my name")) or bool(named["before"])
        is_someone_else |= _is_about_the_listener(question) and bool(_THIRD_PERSON.search(text))
    verdict = read_yes_no(text)
    return None if verdict and is_someone_else else verdict


def _is_about_the_listener(question: str) -> bool:
    """ "Is this Maria?" is, and "Is this a good time?" is not."""
    if "speak" in question or "talk" in question:
        return True
    about_a_thing = rf"\b(?:is (?:this|that|it)|are you) (?:{_GOOD}|a|an|the|your|for|\w+ing)\b"
    return not re.search(rf"{about_a_thing}|^\w+\?$", question)


def is_hedged(text: str) -> bool:
    """It was meant as a yes or a no, whether or not it can be read as one."""
    text = plain(text).replace("n't", " not")
    return bool(_UNSURE.search(text) or re.search(rf"\b(?:{_YES}|{_NO})\b", text))


def read_yes_no(text: str) -> bool | None:
    text = plain(text)
    if (keys := keys_in(text)) is not None:
        return _KEYS.get(keys)
    if text in _LETTERS:
        return _LETTERS[text]
    text = _THROAT_CLEARING.sub("", text)
    text = _AGREEING.sub("yes", text.replace("n't", " not").replace("-", " "))
    *earlier, last = _CHANGE_OF_MIND.split(text)
    verdict = _read_version(last)
    # "No, sorry" is still a no, but "yes, wait" is no longer a yes.
    if verdict is None and not _UNSURE.search(last) and _read_version(",".join(earlier)) is False:
        return False
    return verdict


def _read_version(text: str) -> bool | None:
    clauses = re.split(r"[,.;:!?…]|\bbut\b", text)
    verdicts = {verdict for clause in clauses for verdict in _verdicts(clause)}
    hedged = True in verdicts and re.search(r"\b(?:but|except)\b", text)
    return None if len(verdicts) != 1 or hedged or _UNSURE.search(text) else verdicts.pop()


def _verdicts(clause: str) -> list[bool]:
    """Words such as "right" count only in a clause about nothing else: not in "my right leg"."""
    rest = "".join(f"{word} " for word in re.findall(r"[\w']+", clause))
    verdicts = []
    while opening := _OPENING.match(rest):
        verdicts.append(bool(opening["yes"]))
        rest = rest[opening.end() :]
    denies = bool(re.search(r"\b(?:not|never)\b", rest))
    blames = bool(re.search(rf"\b(?:{_BAD})\b", rest))
    if _KNOWN.sub("", rest).strip():
        disputes = blames or re.search(rf"\bnot (?:\w+ )?(?:{_GOOD}|me|my|what|the|think)\b", rest)
        return [*verdicts, False] if disputes else verdicts
    if denies or blames:
        return [*verdicts, True, False] if denies and blames else [*verdicts, False]
    agrees = re.search(rf"\b(?:{_GOOD})\b", rest) or _SHORT_YES.fullmatch(rest)
    return [*verdicts, True] if agrees and rest != "please " else verdicts
