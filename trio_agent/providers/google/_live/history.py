"""What the server has been told of the session's history, and how to tell it the rest."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from attrs import evolve, frozen

from ....actors.messages.chat import (
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
)
from ....actors.text.words import bare
from ...hosted.connection import Message
from ...hosted.history import (
    BEGIN,
    GO_ON,
    as_instruction,
    history_entries,
    is_placeholder,
    split_system,
)
from ...hosted.realtime.turns import ServerTurn
from .._service import text_content

Input = ChatMessage | FunctionCallOutput


def inputs_of(items: Sequence[ChatItem]) -> list[Input]:
    """All that the model did not make itself, apart from its instructions."""
    count = next(
        (n for n, item in enumerate(items) if getattr(item, "role", "") != "system"), len(items)
    )
    return [
        item
        for item in items[count:]
        if (isinstance(item, ChatMessage) and item.role != "assistant")
        or (isinstance(item, FunctionCallOutput) and not is_placeholder(item))
    ]


def words_by_id(inputs: Iterable[Input]) -> dict[str, str]:
    return {i.id: bare(i.text if isinstance(i, ChatMessage) else i.output) for i in inputs}


def was_rewritten(known: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Something was edited or removed. The oldest may go: the server drops those as well."""
    kept = [item_id in now for item_id in known]
    edited = any(words and now.get(item_id, words) != words for item_id, words in known.items())
    return edited or kept != sorted(kept) or (bool(kept) and not any(kept))


def were_heard(new: Sequence[Input], turns: Sequence[ServerTurn]) -> bool:
    """These items are nothing but turns whose audio the server has, in their own words."""
    said = [item for item in new if isinstance(item, ChatMessage) and item.role == "user"]
    if not new or len(said) < len(new) or not {i.id for i in said} <= {turn.id for turn in turns}:
        return False
    heard = "".join(bare(turn.text or "") for turn in turns)
    return not all(item.text for item in said) or "".join(bare(i.text) for i in said) == heard


def are_latest(new: Sequence[Input], items: Sequence[ChatItem]) -> bool:
    """The model has said nothing since the first of these, so they can be sent as one message."""
    later = items[[item.id for item in items].index(new[0].id) :] if new else ()
    return not any(
        getattr(item, "role", "") == "assistant" or isinstance(item, FunctionCall) for item in later
    )


def as_text(new: Sequence[Input], request: LLMRequest) -> str:
    names = {i.call_id: i.name for i in request.items if isinstance(i, FunctionCall)}
    lines = []
    for item in new:
        if isinstance(item, FunctionCallOutput):
            name = names.get(item.call_id, "a tool")
            lines.append(as_instruction(f"The result of {name} has arrived: {item.output}"))
        else:
            lines.append(item.text if item.role == "user" else as_instruction(item.text))
    if request.instructions:
        lines.append(as_instruction(request.instructions))
    return "\n\n".join(lines).strip() or as_instruction(
        GO_ON if inputs_of(request.items) else BEGIN
    )


@frozen
class TextHistory:
    """A whole history for a new connection. The server answers only what comes after a seed."""

    seed: list[Message]
    prompt: str


def text_history(request: LLMRequest, turns: Collection[ServerTurn] = ()) -> TextHistory:
    """`turns` have the words of items that the session committed before their transcript."""
    words = {turn.id: turn.text for turn in turns if turn.text}
    items = tuple(
        evolve(item, text=words[item.id])
        if isinstance(item, ChatMessage) and not item.text and item.id in words
        else item
        for item in request.items
    )
    lines = list(_lines(evolve(request, items=items)))
    count = max((n + 1 for n, (role, _) in enumerate(lines) if role == "model"), default=0)
    prompt = "\n\n".join(text for _, text in lines[count:])
    return TextHistory([text_content(*line) for line in lines[:count]], prompt)


def _lines(request: LLMRequest) -> Iterator[tuple[str, str]]:
    for entry in split_system(history_entries(request))[1]:
        if entry.text:
            yield "model" if entry.role == "assistant" else "user", entry.text
        for each in entry.calls:
            # In the model's own turn, it would take to writing its calls out aloud.
            note = (
                f"You called {each.name} with {each.call.arguments}. Result: {each.result.output}"
            )
            yield "user", as_instruction(note)
