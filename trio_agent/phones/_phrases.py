"""What the words of an opening say about who spoke them. English only."""

import re

from attrs import frozen

_TONE = r"(?:tone|beep|bleep|signal)"
_RECORDS = re.compile(
    rf"\b(?:(?:after|at|following|hear|for) the {_TONE}|record (?:a|your) message|please leave"
    r"|(?:leave|drop) (?:(?:me|us|him|her|them) )?(?:an? |your |the )?(?:\w+ ){0,2}?"
    r"(?:message|name|number|details))"
)
_MACHINE = re.compile(
    r"\b(?:voice ?mail|voice messag\w+|mail ?box|answering machine|answer ?phone"
    r"|(?:can't|cannot|can not|unable to|not able to|not available to|(?:is|here|available) to"
    r"|no ?(?:one|body) can) (?:pick up|(?:come to|get to|take|answer) (?:the|my|your) "
    r"(?:phone|call))|missed (?:you|me|us)|return your call"
    r"|(?:i|we|some ?one|somebody)(?:'ll| will)"
    r" (?:\w+ )?(?:get back|call you back|ring you back|call back|(?:be|get) in touch)"
    r"|(?:number|person|party|subscriber|customer) (?:that )?you(?: have| are|'ve|'re)?"
    r" (?:dial+ed|called|calling|trying)|try (?:your call )?again later|call (?:\w+ ){1,2}during"
    r"|know what to do|(?:never|don't|rarely) (?:check|listen to) (?:this|these|my)"
    r"|not in service|been (?:forwarded|disconnected)|(?:switched|turned) off|how to reach you"
    r"|(?:can't|cannot|can not) be (?:reached|completed)|hang up and|leave it (?:at|after))"
)
_HINTS = re.compile(
    r"\b(?:you(?:'ve| have)? (?:reached|called)|(?:not|isn't|aren't) (?:available|here|home"
    r"|at home|in|around)\b|unavailable|(?:are|is|currently|now|we're) closed|(?:re ?)open"
    r"|open (?:again|from)|online|(?:business|office|opening) hours|hours are|monday (?:to|through)"
    r"|away from|out of (?:the office|town)|on (?:vacation|holiday|leave|(?:an|the )other line)"
    r"|no ?(?:one|body) is|as soon as|(?:right now|at the moment|at this time)|message"
    r"|(?:i'm|i am|we're|we are) (?:probably|either)|busy (?:helping|assisting|with other)"
    r"|text me|send (?:me )?a text|e ?mail|website|urgent|good ?bye|emergency|hang up"
    r"|call (?:may|will) be (?:recorded|monitored))"
)
_ABSENCE = re.compile(
    r"\b(?:not|cannot|\w+n't|unable|nobody|away|shut|travel+ing|vacation|holiday|until"
    r"|tomorrow|later|back|calls|messages?|machine|beep|tone|e ?mail|text|leave|reach|time"
    r"|closed|open|reopen\w*|gone|contact|hours?|week\w*|please|\w+'ll|try)\b"
)
_HOLD = re.compile(
    r"\b(?:(?:please|continue to) (?:hold|wait)|stay on the line|call is (?:very )?important"
    r"|(?:next|first) available|in the (?:order|queue))"
)
_KEY = r"(?:[0-9]|one|two|to|too|three|four|for|five|six|seven|eight|nine|zero|star|pound|hash)"
_MENU = re.compile(
    rf"\b(?:(?:press|dial|oprima) (?:the )?(?:number )?{_KEY}\b|(?:say or|or) press|main menu"
    r"|(?:enter|key in) (?:your|the)|menu options|following options|party's extension"
    r"|you can say|in a few words)"
)
_MESSAGE_AS_A_CHOICE = re.compile(r"\bto leave (?:\w+ ){1,5}?(?:please )?press")
_SCREENING = re.compile(
    r"\b(?:screening|screen(?:s|ed)? (?:\w+ )?calls?|call assist\w*"
    r"|(?:say|state|record) (?:your name|who you are|why you)|see if (?:this|the) person is)"
)
_OFFER = re.compile(
    r"\b(?:(?:would|do|did) you (?:like|want|care|wish) to|(?:can|may|could|shall) i)"
    r" (?:\w+ ){0,5}?(?:message|voice ?mail|back|name|number)\b"
)
_INVITES = re.compile(
    r"\b(?:(?:can|may|could|might) (?:i|we) (?:help|assist|direct|do for|get|be of|ask|take)"
    r"|who(?:'s| is| am i) (?:this|that|it|there|calling|speaking)|can you hear me"
    r"|any ?(?:one|body) there|are you (?:still )?there)"
    r"(?: \S+){0,6}$|\b(?:speaking|this is s?he)$"
)
_HELLO = re.compile(r"(?:^| )(?:hel+o+|hal+o+|hullo|hi|hey|yes|yeah|yep)(?: there)?$")


@frozen
class Cues:
    records: bool = False
    """It asks for a message."""
    machine: bool = False
    hints: int = 0
    """Phrases that recordings use, and that people sometimes do."""
    absence: int = 0
    """Single words about being away and being reached. They count only in a long greeting."""
    menu: bool = False
    hold: bool = False
    screening: bool = False
    invites: bool = False
    """It ends by giving the floor to the caller."""
    hello: bool = False

    @property
    def recorded(self) -> bool:
        return self.machine or self.menu or self.screening


def read_cues(text: str) -> Cues:
    words = " ".join(re.findall(r"[\w']+", text.lower().replace("’", "'")))
    # "Would you like to leave a message?" is a person's, and "to leave one, press 2" a menu's.
    offers = bool(_OFFER.search(words))
    plain = _MESSAGE_AS_A_CHOICE.sub("press", _OFFER.sub("", words))
    menu, records = bool(_MENU.search(plain)), bool(_RECORDS.search(plain))
    return Cues(
        records=records,
        machine=records or (bool(_MACHINE.search(plain)) and not menu and not offers),
        hints=len(set(_HINTS.findall(plain))),
        absence=len(set(_ABSENCE.findall(plain))),
        menu=menu,
        hold=bool(_HOLD.search(plain)),
        screening=bool(_SCREENING.search(plain)),
        invites=offers or bool(_INVITES.search(words)) or _is_question(text),
        hello=bool(_HELLO.search(words)),
    )


def _is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "؟"))
