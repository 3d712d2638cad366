"""Compares what happened with what was expected."""

import json
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..actors.messages.chat import ChatMessage, FunctionCall, LLMRequest
from ..actors.messages.events import Event
from ..providers.scripted._script import matches
from ..providers.scripted._speaking import newest_input
from ._expect import Expect, ExpectedRequest
from ._timeline import history_lines

_MOST_SHOWN = 8


def fits(want: Any, got: Any, within: float = 0.0) -> bool:
    """Tables may have more keys, numbers may be `within` off, and `*` matches any text."""
    if isinstance(want, Mapping):
        return isinstance(got, Mapping) and all(
            key in got and fits(value, got[key], within) for key, value in want.items()
        )
    if isinstance(want, list | tuple):
        is_alike = isinstance(got, list | tuple) and len(want) == len(got)
        return is_alike and all(fits(w, g, within) for w, g in zip(want, got, strict=True))
    if isinstance(want, str):
        return isinstance(got, str) and matches(want, got)
    if isinstance(want, bool | None) or isinstance(got, bool):
        return want is got
    if isinstance(want, int | float) and isinstance(got, int | float):
        return abs(want - got) <= within + 1e-6
    return bool(want == got)


def event_fits(pattern: Mapping[str, Any], event: Event, within: float) -> bool:
    fields = {key: value for key, value in pattern.items() if key != "within"}
    return event.type == fields["type"] and fits(
        fields, event.to_dict(), pattern.get("within", within)
    )


def _unmatched(wants: Sequence[Any], fitting: Callable[[Any], list[int]]) -> list[Any]:
    """Gives each want a different got, so that a loose one never takes what a strict one needs."""
    options = [fitting(want) for want in wants]
    owners: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        for got in sorted(options[want], key=owners.__contains__):
            if got not in tried:
                tried.add(got)
                if got not in owners or place(owners[got], tried):
                    owners[got] = want
                    return True
        return False

    return [want for index, want in enumerate(wants) if not place(index, set())]


def _show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _listed(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_SHOWN} more"] if len(lines) > _MOST_SHOWN else []
    return "".join(f"\n    {line}" for line in [*lines[:_MOST_SHOWN], *more]) or " none"


def sequence_differences(key: str, want: Sequence[str] | None, got: Sequence[str]) -> Iterator[str]:
    if want is not None and not fits(want, got):
        pairs = zip(want, got, strict=False)
        first = next((n for n, pair in enumerate(pairs) if not fits(*pair)), None)
        number = (min(len(want), len(got)) if first is None else first) + 1
        yield f"{key} differs at entry {number}\n    wanted {_show(want)}\n    got    {_show(got)}"


def event_differences(expect: Expect, events: Sequence[Event]) -> Iterator[str]:
    def fit(pattern: Mapping[str, Any], event: Event) -> bool:
        return event_fits(pattern, event, expect.within)

    by_time = sorted(range(len(events)), key=lambda index: events[index].t)
    instants = [events[index].t for index in by_time]

    def fitting(pattern: Mapping[str, Any]) -> list[int]:
        near = by_time
        if isinstance(t := pattern.get("t"), int | float):
            slack = pattern.get("within", expect.within) + 1e-3
            near = by_time[bisect(instants, t - slack) : bisect(instants, t + slack)]
        return [index for index in near if fit(pattern, events[index])]

    for pattern in _unmatched(expect.events, fitting):
        keys = ["t", *(key for key in pattern if key not in ("t", "type", "within"))]
        alike = [event.to_dict() for event in events if event.type == pattern["type"]]
        shown = [_show({key: each.get(key) for key in keys}) for each in alike]
        yield f"no event {_show(pattern)}. Of that type:{_listed(shown)}"
    for pattern in expect.no_events:
        if times := [event.t for event in events if fit(pattern, event)]:
            yield f"unwanted event {_show(pattern)} came at {times}"
    for kind, count in expect.counts.items():
        if len(times := [event.t for event in events if event.type == kind]) != count:
            yield f"{kind}: wanted {count}, got {len(times)}" + (f", at {times}" if times else "")


def _view(request: LLMRequest) -> dict[str, Any]:
    system = [i.text for i in request.items if isinstance(i, ChatMessage) and i.role == "system"]
    return {
        "input": newest_input(request),
        "history": history_lines(request.items),
        "system": "\n".join(system),
        "instructions": request.instructions or "",
        "tools": sorted(tool.name for tool in request.tools),
    }


def _wanted(want: ExpectedRequest) -> dict[str, Any]:
    fields = {key: getattr(want, key) for key in ("input", "history", "system", "instructions")}
    fields["tools"] = want.tools and sorted(want.tools)
    return {key: value for key, value in fields.items() if value is not None}


def _request_fits(want: ExpectedRequest, request: LLMRequest) -> bool:
    view = _view(request)
    arguments = [item.arguments for item in request.items if isinstance(item, FunctionCall)]
    text = "\n".join([view["system"], *view["history"], *arguments, view["instructions"]])
    return (
        fits(_wanted(want), view)
        and all(matches(f"*{part}*", text) for part in want.contains)
        and not any(matches(f"*{part}*", text) for part in want.lacks)
    )


def request_differences(expect: Expect, requests: Sequence[LLMRequest]) -> Iterator[str]:
    def fitting(want: ExpectedRequest) -> list[int]:
        return [index for index, each in enumerate(requests) if _request_fits(want, each)]

    for want in _unmatched(expect.requests, fitting):
        parts = {key: value for key in ("contains", "lacks") if (value := getattr(want, key))}
        sent = [_show(_view(request)) for request in requests]
        yield f"no LLM request {_show(_wanted(want) | parts)}. Sent:{_listed(sent)}"
