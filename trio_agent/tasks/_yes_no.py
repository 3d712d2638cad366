"""Reads a yes or a no. In doubt it reads neither."""

import re

from ._words import keys_in, plain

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
        disputes = blames or re.search(rf"\bnot (?:\w+ )?(?:{_GOOD}|my|what|the|think)\b", rest)
        return [*verdicts, False] if disputes else verdicts
    if denies or blames:
        return [*verdicts, True, False] if denies and blames else [*verdicts, False]
    agrees = re.search(rf"\b(?:{_GOOD})\b", rest) or _SHORT_YES.fullmatch(rest)
    return [*verdicts, True] if agrees and rest != "please " else verdicts
