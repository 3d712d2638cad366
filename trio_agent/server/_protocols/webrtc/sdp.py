"""What an offer must have, and what is added to aiortc's answer."""

import ipaddress
from copy import copy
from typing import Any

from aiortc import RTCIceCandidate, sdp

from ..._http import Refusal

_MAX_SECTIONS = 8


def bad_offer(why: str) -> Refusal:
    return Refusal(400, "bad_request", why)


def read_offer(text: str) -> tuple[str, list[RTCIceCandidate]]:
    """Return the offer without its candidates, and those. Raises `Refusal`."""
    try:
        offer = sdp.SessionDescription.parse(text)
    except Exception:  # The parser raises whatever its first bad line leads to.
        raise bad_offer("'sdp' is not a session description") from None
    if len(offer.media) > _MAX_SECTIONS:
        raise bad_offer(f"an offer may have {_MAX_SECTIONS} media sections")
    audio = _audio(offer)
    if audio is None or _opus(audio) is None:
        raise bad_offer("the offer has no audio section with Opus")
    if not (audio.ice and audio.ice.password and audio.dtls and audio.dtls.fingerprints):
        raise bad_offer("the offer has no ICE password, or no DTLS fingerprint")
    for candidate in audio.ice_candidates:
        candidate.sdpMid = audio.rtp.muxId
    # After an end of candidates, aioice would give up without waiting for the client's checks.
    unwanted = ("a=candidate:", "a=end-of-candidates")
    kept = [line for line in text.splitlines() if not line.startswith(unwanted)]
    return "\r\n".join([*kept, ""]), audio.ice_candidates


def read_candidate(entry: Any) -> RTCIceCandidate | None:
    """One of those that Pipecat's client sends after its offer. An empty one ends the list."""
    try:
        if not entry["candidate"]:
            return None
        candidate = sdp.candidate_from_sdp(entry["candidate"].removeprefix("candidate:"))
    except Exception:
        raise bad_offer("'candidates' holds something that is not an ICE candidate") from None
    candidate.sdpMid, candidate.sdpMLineIndex = entry.get("sdp_mid"), entry.get("sdp_mline_index")
    return None if candidate.sdpMid is None and candidate.sdpMLineIndex is None else candidate


def has_address(candidate: RTCIceCandidate) -> bool:
    """A `.local` name would start multicast DNS."""
    try:
        ipaddress.ip_address(candidate.ip)
    except ValueError:
        return False
    return 0 < candidate.port < 65536


def finish_answer(text: str, public_ip: str | None) -> tuple[str, int, int]:
    """Return the answer to send, our SSRC, and Opus's payload type."""
    answer = sdp.SessionDescription.parse(text)
    audio = _audio(answer)
    if audio is None or (opus := _opus(audio)) is None:
        raise bad_offer("the offer's audio cannot be used")
    codec = audio.rtp.codecs[opus]
    codec.parameters["useinbandfec"] = 1
    if public_ip is not None:
        for media in answer.media:
            media.ice_candidates += _public_twins(media.ice_candidates, public_ip)
    return str(answer), audio.ssrc[0].ssrc, codec.payloadType or 0


def _public_twins(candidates: list[RTCIceCandidate], public_ip: str) -> list[RTCIceCandidate]:
    """For a one-to-one NAT, which keeps the port."""
    twins: list[RTCIceCandidate] = []
    for candidate in candidates:
        own = ipaddress.ip_address(candidate.ip)
        same_family = own.version == ipaddress.ip_address(public_ip).version
        if candidate.type == "host" and same_family and not own.is_loopback:
            twin = copy(candidate)
            twin.ip, twin.foundation = public_ip, f"public{len(twins)}"
            twins.append(twin)
    return twins


def _audio(description: sdp.SessionDescription) -> sdp.MediaDescription | None:
    return next((each for each in description.media if each.kind == "audio"), None)


def _opus(audio: sdp.MediaDescription) -> int | None:
    kinds = [codec.mimeType.lower() for codec in audio.rtp.codecs]
    return kinds.index("audio/opus") if "audio/opus" in kinds else None
