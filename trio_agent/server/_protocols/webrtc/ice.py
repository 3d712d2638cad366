"""STUN and TURN addresses, as an operator writes them."""

import re
from urllib.parse import unquote

from ....actors.errors import ConfigError

_ADDRESS = re.compile(
    r"(?P<scheme>stun|turns?):(//)?((?P<username>[^@]+):(?P<credential>[^@]+)@)?"
    r"(?P<place>[\w.-]+(:\d{1,5})?(?P<query>\?transport=(udp|tcp))?)",
    re.ASCII,
)


def parse_ice_server(url: str) -> dict[str, str]:
    """As a browser's `RTCIceServer`. Errors do not quote the address, as it may hold a password."""
    found = _ADDRESS.fullmatch(url.strip())
    is_stun = found is not None and found["scheme"] == "stun"
    if not found or (is_stun and (found["query"] or found["username"])):
        raise ConfigError(
            "ice_servers: write stun:HOST[:PORT], or "
            "turn:USER:PASSWORD@HOST[:PORT][?transport=tcp], or the same with turns:"
        )
    server = {"urls": f"{found['scheme']}:{found['place']}"}
    if is_stun:
        return server
    if not found["username"]:
        raise ConfigError("ice_servers: a TURN server needs a login, as turn:USER:PASSWORD@HOST")
    return server | {name: unquote(found[name]) for name in ("username", "credential")}
