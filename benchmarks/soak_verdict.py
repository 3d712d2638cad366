"""Whether a turn was lost, and whether the server grew. Events are in their JSON form."""

TURNS = tuple(letters * 3 for letters in ("abcdef", "ghijkl", "mnopqr", "stuvwx"))
"""No two share a letter, so a turn is known even when a lossy line has clipped it."""
UNFINISHED = "yz" * 9
"""What a caller is saying as they vanish."""
LEAST_SAMPLES = 4
_ALLOWED_SHARE = {"memory_mb": 0.05, "heap_mb": 0.05, "objects": 0.01}
_ALLOWED_COUNT = {"threads": 2}


def _letters(text: str, turn: str) -> int:
    return sum(letter in turn for letter in text)


def user_texts(events: list[dict]) -> list[str]:
    """The caller's messages in the history that the call closed with."""
    history = events[-1].get("history", []) if events else []
    return [item["text"] for item in history if item.get("role") == "user"]


def outcome(turn: str, events: list[dict]) -> str | None:
    """What has come of a turn, given the events since it began. None while nothing has."""
    messages: dict[str, str] = {}
    for event in events:
        kind, is_stored = event["type"], _letters("".join(messages.values()), turn)
        if event.get("item", {}).get("role") == "user":
            messages[event["item"]["id"]] = event["item"]["text"]
        elif is_stored and kind == "playback_started":
            return "answered"
        elif is_stored and kind == "reply_skipped" and event["item_id"] == list(messages)[-1]:
            return f"explained: {event['reason']}"
        elif kind == "user_turn_dropped" and _letters(event["transcript"], turn):
            return f"unheard: {event['reason']}"
        elif kind == "error" and not event["recoverable"]:
            if is_stored:
                return f"explained: {event['source']} error"
            if event["source"] == "stt":
                return "unheard: stt error"
    return None


def judge(turn: str, events: list[dict], *, must_be_whole: bool) -> str:
    """The last word on a finished turn. `events` run from its beginning to the call's `close`."""
    found = outcome(turn, events)
    if found is not None and found.startswith("unheard"):
        return found
    stored = "".join(user_texts(events))
    if not _letters(stored, turn):
        is_explained = any(each["type"] == "user_not_understood" for each in events)
        return (
            "unheard: garbled" if is_explained and not must_be_whole else "lost: not in the history"
        )
    # A gap in the middle of a tone shows as a space, and can double its letter or drop it.
    slips = 1 + sum(text.count(" ") + 1 for text in user_texts(events) if _letters(text, turn))
    if must_be_whole and abs(_letters(stored, turn) - len(turn)) > slips:
        return "lost: not whole, or there twice"
    return found or "lost: no answer and no reason"


def growth(samples: list[dict[str, float]]) -> list[str]:
    """What is higher all through the last quarter than ever in the second. The first is warm-up."""
    if len(samples) < LEAST_SAMPLES:
        return []
    quarter, grown = len(samples) // 4, []
    for name in samples[0]:
        early = max(each[name] for each in samples[quarter : 2 * quarter])
        late = min(each[name] for each in samples[-quarter:])
        if late > early * (1 + _ALLOWED_SHARE.get(name, 0)) + _ALLOWED_COUNT.get(name, 0):
            grown.append(f"{name} grew from {early} to {late}")
    return grown
