"""Pressing keys on the line."""

import re
from typing import TYPE_CHECKING

from ..actors.errors import ConfigError

if TYPE_CHECKING:
    from ..session._session import Session

_MAX_KEYS = 64


def check_keys(keys: str) -> str:
    """Spaces, commas and hyphens only group the keys, as in an account number."""
    bare = re.sub(r"[\s,-]", "", keys) if isinstance(keys, str) else ""
    if not re.fullmatch(rf"[0-9A-D*#wW]{{1,{_MAX_KEYS}}}", bare):
        raise ConfigError(
            f"keys must be text with 1 to {_MAX_KEYS} of 0-9, *, # and A-D, or w for a pause"
        )
    return bare


async def send_dtmf(session: "Session", keys: str) -> None:
    keys = check_keys(keys)
    if (await session.say("")).reason != "closed":
        await session.transport.send_dtmf(keys)
