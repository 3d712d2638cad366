"""What a service's refusal says: why, when to retry, and whether the prompt was too long."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from ...actors.errors import ProviderError

# No status sets this fault apart, and most servers have no code for it either.
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|prompt is too long"
    r"|maximum (context|prompt|model) length"
    r"|exceeds? (the )?(\w+ )?context (size|window|length|limit)"
    r"|exceeds the maximum number of tokens|longer than the model's context"
    r"|reduce the length of the messages|`max_new_tokens` must be <=",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:length (?:is|of)|tokens >|allowed \(|"n_ctx":|must be <=|limit is|model with) ?(\d{3,})'
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


class ServiceError(ProviderError):
    """A refusal with an HTTP status, or with the status that is nearest in meaning."""

    def __init__(
        self, message: str, status: int, *, retryable: bool, retry_after: float | None = None
    ) -> None:
        super().__init__(message, retryable=retryable, retry_after=retry_after)
        self.status = status


def says_too_long(body: str) -> bool:
    return _TOO_LONG.search(body) is not None


def context_window(body: str) -> int | None:
    return int(found[1]) if (found := _WINDOW.search(body)) else None


def explanation(body: str) -> str:
    try:
        said = json.loads(body)
    except ValueError:
        return body
    # Google's OpenAI-compatible address wraps its error in a list.
    said = said[0] if isinstance(said, list) and said else said
    while isinstance(said, dict):
        names = ("message", "err_msg", "error", "detail")
        said = next((said[name] for name in names if said.get(name)), body)
    return str(said)


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    in_body = _RETRY_DELAY.search(body)
    return _seconds(headers.get("retry-after") or (in_body[1] if in_body else None))


def _seconds(value: str | None) -> float | None:
    if value is None:
        return None
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
