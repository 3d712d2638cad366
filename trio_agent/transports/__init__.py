"""Ways to carry a call on this machine. Those for the network are in `trio_agent.server`."""

from .local_audio import LocalAudio
from .pushed import PushTransport
from .recording import Recording, find_recordings
from .text_lines import TextLines

__all__ = ["LocalAudio", "PushTransport", "Recording", "TextLines", "find_recordings"]
