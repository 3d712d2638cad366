"""A stand-in for Twilio, Telnyx and Plivo on this machine, so that calls need no account."""

from ._carrier import Carrier, open_carrier
from ._phone import Phone
from ._tones import ToneSTT, ToneTTS, tone_graph

__all__ = ["Carrier", "Phone", "ToneSTT", "ToneTTS", "open_carrier", "tone_graph"]
