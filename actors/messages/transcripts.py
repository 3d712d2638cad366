"""What the STT, the turn model and the overlap detector are asked, and what they answer."""

from attrs import field, frozen

from .audio import AudioFrame


@frozen
class Word:
    text: str
    start: float
    end: float


@frozen
class Transcript:
    """Text for the audio since the last final. An interim replaces the interim before it.

    An empty interim means "I am working on a sound, and a final will follow". An empty final means
    "that sound had no words". Times are on the session's clock, never the vendor's.
    """

    text: str
    is_final: bool = True
    start: float | None = None
    end: float | None = None
    words: tuple[Word, ...] = ()
    confidence: float | None = None
    language: str | None = None
    more: bool = False
    """On a final: later sound is already being worked on, so another final will follow."""
    end_of_turn: bool = False
    """The STT holds that the turn is over, at `end` if that is given. The text may be empty."""
    eager: bool = False
    """On an interim: the turn is probably over, so a reply may be started early."""
    item_id: str | None = None
    """A speech-to-speech model's own id for this turn."""


@frozen
class TurnQuestion:
    """Has the user finished? Asked once they go quiet and their words are known."""

    audio: AudioFrame
    """Up to the last 8 s."""
    transcript: str
    start: float
    end: float
    agent_said: str = ""
    pauses: tuple[float, ...] = ()
    """The lengths of this speaker's latest pauses inside turns."""
    language: str | None = None


@frozen
class TurnAnswer:
    probability: float
    """That the turn is over. From 0.5 up, the session waits `min_delay`; below, `max_delay`."""
    patience: float | None = None
    """A finer answer: 0 waits `min_delay`, 1 waits `max_delay`, and the rest lie between."""


@frozen
class OverlapQuestion:
    """Does this sound over the agent's speech mean to interrupt it?"""

    audio: AudioFrame
    """Up to the last 3 s."""
    start: float
    now: float
    ended: bool
    """This is the last question about the overlap."""
    transcript: str | None = None
    """The words so far. None until the STT has said something; empty if it found no words."""
    is_final: bool = False
    confidence: float | None = None
    agent_said: str = ""
    """The last few sentences that the user had heard of this speech."""
    language: str | None = None
    threshold: float = 0.5
    min_duration: float = 0.05


@frozen
class OverlapAnswer:
    is_interruption: bool | None
    """None is no verdict. As the last answer, it lets any words interrupt."""
    probability: float = 0.0
    probabilities: tuple[float, ...] = field(default=(), repr=False)
    prediction_duration: float | None = None
    """The model's own time, where it differs from the round trip."""
