"""Each vendor's default models and voices, and the dates on which models end.

The dates are those in the vendors' SDKs: openai 3.76 and anthropic 2.25.
"""

import logging
import re
from collections.abc import Mapping
from datetime import date, timedelta

logger = logging.getLogger("trio_agent")

DEFAULTS: Mapping[str, Mapping[str, str]] = {
    "anthropic": {"llm": "claude-haiku-4-5"},
    "assemblyai": {"stt": "universal-streaming-english"},
    "cartesia": {
        "stt": "ink-2",
        "tts": "sonic-3.5",
        "voice": "f786b574-daa5-4673-aa0c-cbe3e8534c02",
    },
    "deepgram": {"stt": "nova-3", "flux": "flux-general-en", "tts": "aura-2-helena-en"},
    "elevenlabs": {
        "stt": "scribe_v2_realtime",
        "tts": "eleven_flash_v2_5",
        "voice": "hpp4J3VqNfWAUOO0d1Us",
    },
    "google": {"llm": "gemini-3.6-flash", "realtime": "gemini-live-1", "voice": "Puck"},
    "livekit": {
        "stt": "deepgram/nova-3",
        "llm": "openai/gpt-5.4-mini",
        "tts": "cartesia/sonic-3.5",
    },
    "openai": {
        "stt": "gpt-transcribe",
        "llm": "gpt-5.4-mini",
        "tts": "gpt-realtime-2.1-mini",
        "realtime": "gpt-realtime-2.1",
        "voice": "marin",
    },
}

# The vendor, the role of the default that replaces them, the last day, and the names.
_ENDINGS = (
    ("anthropic", "llm", "2027-01-22", "claude-opus-4-5"),
    ("elevenlabs", "voice", "2026-12-31", "JBFqnCBsd6RMkjVDRZzb"),
    ("openai", "llm", "2025-07-28", "o1-preview"),
    ("openai", "llm", "2025-10-27", "o1-mini"),
    ("openai", "llm", "2026-03-26", "gpt-4-turbo-preview"),
    ("openai", "llm", "2026-07-23", "gpt-5-chat-latest gpt-5.1-chat-latest"),
    ("openai", "llm", "2026-08-10", "gpt-5.2-chat-latest gpt-5.3-chat-latest"),
    ("openai", "llm", "2026-10-23", "gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4o-2024-05-13"),
    ("openai", "llm", "2026-10-23", "gpt-4.1-nano o1 o3-mini o4-mini"),
    ("openai", "llm", "2026-12-11", "gpt-5 gpt-5-mini gpt-5-nano o3"),
    ("openai", "llm", "2027-01-14", "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini"),
    ("openai", "llm", "2027-04-01", "gpt-5.1 gpt-5.4-nano"),
    ("openai", "realtime", "2026-05-07", "gpt-4o-realtime-preview gpt-4o-mini-realtime-preview"),
    ("openai", "realtime", "2027-01-20", "gpt-realtime gpt-realtime-mini"),
    ("openai", "realtime", "2027-06-01", "gpt-realtime-2"),
    ("openai", "stt", "2027-02-26", "whisper-1 gpt-4o-transcribe gpt-4o-mini-transcribe"),
    ("openai", "tts", "2027-01-06", "tts-1 tts-1-hd gpt-4o-mini-tts"),
)
END_DATES = {
    (vendor, name): (date.fromisoformat(day), DEFAULTS[vendor][role])
    for vendor, role, day, names in _ENDINGS
    for name in names.split()
}
"""By vendor and name: when it ends, and what to use instead."""

_NOTICE = timedelta(days=90)
_SNAPSHOT = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def end_notice(vendor: str, name: str, today: date) -> str | None:
    """A sentence, if this model or voice has ended or soon will."""
    found = END_DATES.get((vendor, name)) or END_DATES.get((vendor, _SNAPSHOT.sub("", name)))
    if found is None or today < found[0] - _NOTICE:
        return None
    verb = "ends" if today < found[0] else "ended"
    return f"{vendor}'s {name} {verb} on {found[0]}; use another, such as {found[1]}"


def warn_if_ending(vendor: str, name: str) -> None:
    """Only a warning, since a vendor can move a date."""
    if notice := end_notice(vendor, name, date.today()):
        logger.warning("%s", notice)
