"""The carriers' credentials."""

import os
from typing import Self

from attrs import field, frozen

from ....actors.errors import ConfigError
from ..._validators import trimmed, web_address


@frozen(kw_only=True)
class TwilioAccount:
    """The auth token checks Twilio's signature, and lets calls hang up and transfer."""

    auth_token: str = field(converter=trimmed, repr=False)
    api_url: str = field(default="https://api.twilio.com", validator=web_address)

    def __attrs_post_init__(self) -> None:
        if not self.auth_token:
            raise ConfigError("Twilio's auth token is empty")

    @classmethod
    def from_environment(cls) -> Self | None:
        """Read `TWILIO_AUTH_TOKEN` and, if it is set, `TWILIO_API_URL`."""
        token, url = os.environ.get("TWILIO_AUTH_TOKEN"), os.environ.get("TWILIO_API_URL")
        if not token:
            return None
        return cls(auth_token=token, api_url=url) if url else cls(auth_token=token)
