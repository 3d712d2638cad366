"""Fits a request into a number of tokens, without the model's tokenizer."""

import json
from collections.abc import Sequence

from attrs import evolve

from ..messages.chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput, LLMRequest
from .conversation.requests import is_running, is_system

_PER_ITEM = 4
"""Tokens that a chat template puts around each item."""
_SHORTEST = 60
"""No text is cut to fewer characters than this."""


def count_text(text: str) -> int:
    """English takes about four bytes a token. Many tokenizers take digits one at a time."""
    data = text.encode(errors="replace")
    digits = len(data) - len(data.translate(None, b"0123456789"))
    return digits + (len(data) - digits + 2) // 3


def count_item(item: ChatItem) -> int:
    match item:
        case ChatMessage(_, text) | FunctionCallOutput(_, text):
            return _PER_ITEM + count_text(text)
        case FunctionCall(name, arguments):
            return 2 * _PER_ITEM + count_text(name + arguments)
    return 0


def count_request(request: LLMRequest) -> int:
    tools = (json.dumps([t.name, t.description, t.parameters], default=str) for t in request.tools)
    extras = [*tools, *filter(None, [request.instructions])]
    return sum(map(count_item, request.items)) + sum(_PER_ITEM + count_text(e) for e in extras)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, with a note in place of the middle."""
    if len(text) <= limit:
        return text
    note = f" [cut from {len(text)} characters] "
    room = max(0, limit - len(note))
    return text[: room - room // 4] + note + text[len(text) - room // 4 :]


def fit(request: LLMRequest, limit: int | None) -> LLMRequest:
    """Leave out the oldest turns. If the newest alone is too long, shorten its longest texts.

    The tools and system messages stay whole, so the result can still be over the limit.
    """
    if limit is None or (excess := count_request(request) - limit) <= 0:
        return request
    fixed = count_request(evolve(request, items=tuple(filter(is_system, request.items))))
    # Trimming in steps leaves the start unchanged for several turns, so that it stays cached.
    step = max(1, (limit - fixed) // 4)
    tokens = -(-excess // step) * step

    def trimmed(*, keeps_unanswered: bool) -> LLMRequest:
        items = _without_oldest(request.items, tokens, keeps_unanswered=keeps_unanswered)
        return _with_shorter_texts(evolve(request, items=items), limit)

    if count_request(fuller := trimmed(keeps_unanswered=True)) <= limit:
        return fuller
    barer = trimmed(keeps_unanswered=False)
    return barer if count_request(barer) <= limit else fuller


def _with_shorter_texts(request: LLMRequest, limit: int) -> LLMRequest:
    whole, length = request.items, 3 * limit
    while count_request(request) > limit and length > _SHORTEST:
        length = max(_SHORTEST, length * 4 // 5)
        request = evolve(request, items=tuple(_shortened(item, length) for item in whole))
    return request


def _without_oldest(
    items: Sequence[ChatItem], tokens: int, *, keeps_unanswered: bool
) -> tuple[ChatItem, ...]:
    """Whole turns go, and a call goes or stays with its output."""
    starts = [n for n, item in enumerate(items) if getattr(item, "role", None) == "user"]
    # An agent can talk on for long with no word from the user.
    starts = starts or [n for n, item in enumerate(items) if isinstance(item, ChatMessage)]
    cut = 0
    for start in starts:
        if tokens <= 0:
            break
        tokens -= sum(count_item(item) for item in items[cut:start] if not is_system(item))
        cut = start
    outputs = [(n, item) for n, item in enumerate(items) if isinstance(item, FunctionCallOutput)]
    kept_from = min(cut, _unanswered_from(items, starts)) if keeps_unanswered else cut
    needed = {output.call_id for n, output in outputs if n >= kept_from or is_running(output)}
    old = (i for i in items[:cut] if is_system(i) or getattr(i, "call_id", None) in needed)
    return (*old, *items[cut:])


def _unanswered_from(items: Sequence[ChatItem], starts: Sequence[int]) -> int:
    """The caller may have cut the last turn's reply before the model saw its tools' results."""
    at, first = len(items), starts[-2] if len(starts) > 1 else 0
    while at > first and not _is_whole_reply(items[at - 1]):
        at -= 1
    return at


def _is_whole_reply(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and item.role == "assistant" and not item.interrupted


def _shortened(item: ChatItem, length: int) -> ChatItem:
    if isinstance(item, FunctionCallOutput) and not is_running(item):
        return evolve(item, output=shorten(item.output, length))
    if isinstance(item, ChatMessage) and not is_system(item):
        return evolve(item, text=shorten(item.text, length))
    return item
