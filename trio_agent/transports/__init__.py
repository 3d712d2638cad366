"""Ways to carry a call without our server. Its own are in `trio_agent.server`."""

from .livekit import LiveKitRoom
from .local_audio import LocalAudio
from .pushed import PushTransport
from .recording import Recording, find_recordings
from .text_lines import TextLines

__all__ = [
    "LiveKitRoom",
    "LocalAudio",
    "PushTransport",
    "Recording",
    "TextLines",
    "find_recordings",
]
