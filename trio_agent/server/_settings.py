"""What an operator can set."""

import ipaddress
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from attrs import Attribute, field, frozen
from attrs.converters import optional as optional_converter
from attrs.validators import optional

from ..actors.errors import ConfigError
from ..transports.livekit import LiveKitAccount
from ._protocols.carriers.accounts import PlivoAccount, TelnyxAccount, TwilioAccount
from ._protocols.webrtc.ice import parse_ice_server
from ._validators import trimmed, web_address


def _at_least(least: float, *, or_equal: bool = True) -> Any:
    def check(_self: object, attribute: "Attribute[Any]", value: Any) -> None:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and least <= value < math.inf and (or_equal or value > least)):
            rule = f", {least} or more" if or_equal else f" above {least}"
            raise ConfigError(f"{attribute.name} must be a number{rule}, not {value!r}")

    return check


_positive = _at_least(0, or_equal=False)


def _share(_self: object, attribute: "Attribute[Any]", value: Any) -> None:
    if not (value is None or (isinstance(value, int | float) and 0 < value <= 1)):
        raise ConfigError(f"{attribute.name} must be above 0 and at most 1, not {value!r}")


@frozen(kw_only=True)
class Limits:
    """Times are in seconds, and sizes in bytes."""

    max_calls: int = field(default=1000, validator=_at_least(1))
    max_load: float | None = field(default=0.9, validator=_share)
    """The share of the event loop's time that calls may fill. None turns load shedding off."""
    max_duration: float = field(default=3600.0, validator=_positive)
    idle_timeout: float = field(default=120.0, validator=_positive)
    """Ends a call whose client has sent nothing, or in which nobody has spoken or typed."""
    answer_timeout: float = field(default=30.0, validator=_positive)
    """How long a handler may take to open the session."""
    drain_timeout: float = field(default=600.0, validator=_at_least(0))
    max_message_size: int = field(default=1 << 18, validator=_at_least(1024))
    max_audio_ahead: float = field(default=10.0, validator=_positive)
    """The limit on audio rate: how far a client may get ahead of real time."""
    stall_timeout: float = field(default=5.5, validator=_positive)
    """How long audio that stops in mid-turn is taken to be late, before the gap is silence."""
    send_buffer: int = field(default=1 << 20, validator=_at_least(1024))
    """What may wait for a client that has stopped reading."""


def _origins(values: Iterable[str]) -> tuple[str, ...]:
    listed = [values] if isinstance(values, str) else values
    return tuple(each.lower().rstrip("/") for each in listed)


def _ice_servers(urls: Iterable[str]) -> tuple[str, ...]:
    listed = tuple(urls.split() if isinstance(urls, str) else urls)
    for url in listed:
        parse_ice_server(url)
    return listed


def _ip_address(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value.strip()))
    except ValueError:
        raise ConfigError(f"public_ip: {value!r} is not an IP address") from None


def _token(value: str | None) -> str | None:
    return trimmed(value) or None


@frozen(kw_only=True)
class Settings:
    token: str | None = field(
        factory=lambda: os.environ.get("TRIO_AGENT_TOKEN"), converter=_token, repr=False
    )
    """A call needs this as a bearer token, or a token that `sign_token` made from it."""
    allow_anonymous: bool = False
    """With no token, take calls from other machines all the same."""
    origins: tuple[str, ...] = field(default=(), converter=_origins, validator=web_address)
    """Sites whose pages may open a call, besides the server's own."""
    public_url: str | None = field(default=None, validator=optional(web_address))
    """Where callers find the routes, if a proxy changes the host or the path."""
    worker_url: str | None = field(
        factory=lambda: os.environ.get("TRIO_AGENT_WORKER_URL") or None,
        validator=optional(web_address),
    )
    """Where other workers reach this one, if that is not the address that it listens on."""
    ice_servers: tuple[str, ...] = field(
        factory=lambda: os.environ.get("TRIO_AGENT_ICE_SERVERS", ""),
        converter=_ice_servers,
        repr=False,
    )
    """STUN and TURN servers for WebRTC, which callers are given too. No other is contacted."""
    public_ip: str | None = field(default=None, converter=optional_converter(_ip_address))
    """The address at which WebRTC callers reach this machine, if it is behind one-to-one NAT."""
    twilio: TwilioAccount | None = field(factory=TwilioAccount.from_environment)
    telnyx: TelnyxAccount | None = field(factory=TelnyxAccount.from_environment)
    plivo: PlivoAccount | None = field(factory=PlivoAccount.from_environment)
    livekit: LiveKitAccount | None = None
    """Register with this LiveKit server, and take the rooms that it hands out."""
    limits: Limits = Limits()
    out: Path | None = field(default=None, converter=optional_converter(Path))
    """Each call is recorded in a folder under this one, named after its id."""
    all_events: bool = False
    """Send clients everything, with system messages, tool calls and error text."""
