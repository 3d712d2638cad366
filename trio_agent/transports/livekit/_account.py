"""A LiveKit project's keys, and the tokens that they sign."""

import os
import time
from typing import Any, Self
from urllib.parse import urlsplit

from attrs import field, frozen

from ...actors.errors import ConfigError

_VARIABLES = ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET")
_TOKEN_LIFE = 600
"""Seconds. A token is checked only when it is presented, and the server renews a room's."""


def socket_url(url: str) -> str:
    """LiveKit's tools print a server's address with either kind of scheme."""
    try:
        parts = urlsplit(url.strip())
        is_address = bool(parts.hostname) and parts.port != 0
    except (ValueError, AttributeError):
        is_address = False
    if not is_address or parts.scheme not in ("ws", "wss", "http", "https"):
        # Not quoted: it may be the token, in the wrong place.
        raise ConfigError("LiveKit's URL must be like wss://example.com or ws://localhost:7880")
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc}{parts.path.rstrip('/')}"


def _trimmed(value: str | None) -> str:
    return (value or "").strip()


@frozen(kw_only=True)
class LiveKitAccount:
    url: str = field(converter=socket_url)
    api_key: str = field(converter=_trimmed)
    api_secret: str = field(converter=_trimmed, repr=False)
    agent_name: str = field(default="", converter=_trimmed)
    """A worker with a name gets only the rooms that ask for it. One without gets all the others."""
    sip_trunk_id: str = field(default="", converter=_trimmed)
    """The outbound trunk, for dialling and warm transfers."""

    def __attrs_post_init__(self) -> None:
        if not (self.api_key and self.api_secret):
            raise ConfigError("LiveKit's API key and secret must not be empty")

    @classmethod
    def from_environment(cls, *, agent_name: str | None = None) -> Self:
        """Read `LIVEKIT_URL`, `LIVEKIT_API_KEY` and `LIVEKIT_API_SECRET`.

        `LIVEKIT_AGENT_NAME` and `LIVEKIT_SIP_TRUNK_ID` are optional.
        """
        url, key, secret = values = [_trimmed(os.environ.get(name)) for name in _VARIABLES]
        if missing := [name for name, value in zip(_VARIABLES, values, strict=True) if not value]:
            raise ConfigError(f"to reach LiveKit's server, set {', '.join(missing)}")
        return cls(
            url=url,
            api_key=key,
            api_secret=secret,
            agent_name=os.environ.get("LIVEKIT_AGENT_NAME") if agent_name is None else agent_name,
            sip_trunk_id=os.environ.get("LIVEKIT_SIP_TRUNK_ID"),
        )


def sign(account: LiveKitAccount, **claims: Any) -> str:
    import jwt

    standard = {"iss": account.api_key, "exp": int(time.time()) + _TOKEN_LIFE}
    return jwt.encode(standard | claims, account.api_secret, "HS256")


def agent_token(account: LiveKitAccount, room: str, identity: str) -> str:
    grants = {"roomJoin": True, "room": room, "agent": True, "canUpdateOwnMetadata": True}
    return sign(account, sub=identity, kind="agent", video=grants)
