"""Tags that direct a voice: SSML such as `<break/>`, and sounds such as `[laughter]`."""

import re
from collections.abc import Iterator

from attrs import frozen

_ELEMENTS = (
    r"speak|spell|say-as|prosody|emphasis|phoneme|voice|lang|audio|sub(?=\s+alias)|[a-z]+:[a-z-]+"
)
_EMPTY = (
    "break|mark|emotion|speed|volume|pause|p|s|laugh|chuckle|sigh|cough|sniffle|groan|yawn|gasp"
)
_ATTRIBUTES = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[\w.%+-]+))*\s*"""
_KNOWN = rf"</?(?!mailto:)(?:{_ELEMENTS}|{_EMPTY}){_ATTRIBUTES}/?>"
# A vendor's own element, such as <whisper>. HTML's emphasis is Markdown's business.
_OTHER_NAME = r"(?!(?:b|i|u|em|strong|code|su[bp]|br|del|strike)\b)[a-z][\w-]*"
_OTHER_OPENING = re.compile(rf"(?<!\w)<(?!(?:{_EMPTY})\b)({_OTHER_NAME}){_ATTRIBUTES}>")
_TAG = re.compile(
    rf"(?P<code>`[^`\n]+`)|(?P<known>{_KNOWN})|(?P<sub></sub>)"
    rf"|</?(?P<other>{_OTHER_NAME}){_ATTRIBUTES}>"
    rf"|(?P<empty><(?!br\b)[a-z][\w-]*{_ATTRIBUTES}/>)"
    r"|(?<![A-Za-z0-9\\])\[(?P<bracket>[^\W\d_][\w' ,:.-]{1,38})\](?![(:])",
    re.IGNORECASE,
)
_SOUND = re.compile(
    r"\b(?:laugh|chuckl|giggl|sigh|whisper|shout|gasp|cough|clears? throat|breath|[ie][nx]hal|pause"
    r"|hesitat|sob|crie|crying|sniff|snort|groan|yawn|gulp|smil|applau|music\b|silence|excited"
    r"|sarcas|nervous|cheerful|softly|warmly|curious|angr|sad\b|sadly|happ[yi]|surprised)",
    re.IGNORECASE,
)
_SENTENCE_START = re.compile(r"(?:^|[.!?…。！？>\]\n])[\s\"”*_]*$")
_OPENING = re.compile(rf"<(?!mailto:)(?:{_ELEMENTS}){_ATTRIBUTES}>", re.IGNORECASE)
_UNFINISHED = re.compile(r"<[a-z][\w:-]*\s+[\w:-]+\s*=[^<>]*$", re.IGNORECASE)
_SPELT = re.compile(
    r"<(spell|say-as(?=[^<>]*(?:characters|spell-out|digits)))\b[^<>]*>([^<>]*)</\1>", re.IGNORECASE
)
_ALIASED = re.compile(r"""<sub\s+alias=["']([^<>]*?)["']\s*>[^<>]*</sub>""", re.IGNORECASE)


@frozen
class Tag:
    start: int
    end: int
    is_ssml: bool


def find_tags(text: str, before: str, *, only_known: bool) -> Iterator[Tag]:
    """`before` is the text that led up to `text`. What stands in backticks is never a tag."""
    for found in _TAG.finditer(text):
        if words := found["bracket"]:
            lead = before + text[: found.start()]
            # In mid-sentence, as in "say [yes] or [no]", unknown words are meant to be said.
            is_direction = words[0].islower() and _SENTENCE_START.search(lead[-8:])
            is_link = text[found.end() : found.end() + 1] == "[" or lead.endswith("]")
            if _SOUND.search(words) or (is_direction and not is_link and not only_known):
                yield Tag(*found.span(), is_ssml=False)
        elif (
            found["known"]
            or (found["empty"] and not only_known)
            or (found["other"] and not only_known and f"</{found['other']}>" in text)
            or (found["sub"] and "<sub alias" in text)
        ):
            yield Tag(*found.span(), is_ssml=True)


def is_inside_element(text: str) -> bool:
    """Whether `text` stops within a tag, or between an opening tag and its closing one."""
    if "<" not in text:
        return False
    names = [re.split(r"[\s>]", tag)[0][1:] for tag in _OPENING.findall(text)]
    return bool(_UNFINISHED.search(text)) or any(
        names.count(name) > text.count(f"</{name}>") for name in names
    )


def may_be_inside_element(text: str) -> bool:
    """An unknown tag is open. Only its closing tag can show that it is not text, like "<name>"."""
    return any(f"</{name}>" not in text for name in _OTHER_OPENING.findall(text))


def is_read_as_written(text: str) -> bool:
    """Whether `text` stops inside an element that itself says how its content is pronounced."""
    return bool(re.search(r"<(?:spell|say-as|phoneme|sub)\b[^<>]*(?<!/)>$", text, re.IGNORECASE))


def without_ssml(text: str) -> str:
    """For a voice that would read tags aloud. Spelling and aliases are done for it."""
    text = _SPELT.sub(lambda found: " ".join(found[2].replace(" ", "")).replace(" ,", ","), text)
    text = _ALIASED.sub(r"\1", text)
    for tag in reversed(list(find_tags(text, "", only_known=False))):
        if tag.is_ssml:
            text = f"{text[: tag.start]} {text[tag.end :]}"
    return text
