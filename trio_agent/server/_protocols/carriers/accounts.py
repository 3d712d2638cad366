"""The carriers' credentials."""

import os
from typing import Any, Self

from attrs import Attribute, field, frozen

from ....actors.errors import ConfigError
from ..._validators import trimmed, web_address

TWILIO_API = "https://api.twilio.com"


def _given(account: object, attribute: "Attribute[Any]", value: str) -> None:
    if not value:
        carrier = type(account).__name__.removesuffix("Account")
        raise ConfigError(f"{carrier}'s {attribute.name.replace('_', ' ')} is empty")


def _from_environment(prefix: str, *names: str) -> dict[str, str]:
    values = {name: trimmed(os.environ.get(f"{prefix}_{name.upper()}")) for name in names}
    return {name: value for name, value in values.items() if value}


@frozen(kw_only=True)
class TwilioAccount:
    """The auth token checks Twilio's signature, and lets calls hang up and transfer."""

    auth_token: str = field(converter=trimmed, validator=_given, repr=False)
    api_url: str = field(default=TWILIO_API, validator=web_address)
    account_sid: str = field(default="", converter=trimmed)
    """Needed only to dial out."""
    from_number: str = field(default="", converter=trimmed)
    """The number that dialled calls come from, unless another is given."""
    signing_key: str = field(default="", converter=trimmed, repr=False)
    """The secret of a shared key, if the account signs its requests with one."""

    @classmethod
    def from_environment(cls) -> Self | None:
        """Read each field from `TWILIO_` and its name in capitals. None without an auth token."""
        names = ("auth_token", "api_url", "account_sid", "from_number", "signing_key")
        values = _from_environment("TWILIO", *names)
        return cls(**values) if "auth_token" in values else None


@frozen(kw_only=True)
class TelnyxAccount:
    api_key: str = field(default="", converter=trimmed, repr=False)
    """Lets calls hang up."""
    stream_token: str = field(default="", converter=trimmed, repr=False)
    """What Telnyx was given as `stream_auth_token`. Without it, the server's own token applies."""
    api_url: str = field(default="https://api.telnyx.com", validator=web_address)

    @classmethod
    def from_environment(cls) -> Self | None:
        """Read each field from `TELNYX_` and its name in capitals. None if none is set."""
        values = _from_environment("TELNYX", "api_key", "stream_token", "api_url")
        return cls(**values) if values else None


@frozen(kw_only=True)
class PlivoAccount:
    """The auth token checks Plivo's signature, and lets calls hang up."""

    auth_token: str = field(converter=trimmed, validator=_given, repr=False)
    auth_id: str = field(default="", converter=trimmed)
    """By default, the account that each stream names."""
    api_url: str = field(default="https://api.plivo.com", validator=web_address)

    @classmethod
    def from_environment(cls) -> Self | None:
        """Read each field from `PLIVO_` and its name in capitals. None without an auth token."""
        values = _from_environment("PLIVO", "auth_token", "auth_id", "api_url")
        return cls(**values) if "auth_token" in values else None
