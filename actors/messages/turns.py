"""What the turn detector is told, and what it says."""

from typing import Literal, TypeAlias

from attrs import field, frozen

from .agents import Stages
from .audio import AudioFrame, InputEnabled, VADEvent
from .caller import AudioLate, CommitTurn, Keypress
from .events import Event
from .options import Options
from .reasons import Reason
from .transcripts import OverlapAnswer, Transcript, TurnAnswer


@frozen
class Tick:
    """Time has moved on. It is the last message of every instant, so timers fire after news."""


@frozen
class Configure:
    options: Options
    stages: Stages = field(repr=False)
    has_turn_hook: bool = False


@frozen
class FloorView:
    """The speech that has the floor, as far as the user's turn depends on it."""

    speech_id: str | None = None
    phase: Literal["empty", "unheard", "playing", "paused"] = "empty"
    protected: bool = False
    since: float = 0.0
    """When it last started or resumed."""
    previous_played_out: bool = False
    agent_said: str = ""


@frozen
class EndTurn:
    """The silence ran out with nothing decided. Void if the user has been heard from since."""

    turn_id: int
    silent_since: float


@frozen
class ClearTurn:
    pass


@frozen
class StopListening:
    wait: float = 0.0
    """How long a final transcript that is on its way may take."""


@frozen
class TurnAnswered:
    question_id: int
    answer: TurnAnswer | None
    """None if the model failed or was late."""


@frozen
class OverlapJudged:
    overlap_id: int
    answer: OverlapAnswer
    last: bool
    total_duration: float
    audio: AudioFrame | None = None


@frozen
class OverlapUnjudged:
    overlap_id: int
    for_good: bool


TurnInput: TypeAlias = (
    VADEvent
    | Transcript
    | Keypress
    | AudioLate
    | CommitTurn
    | ClearTurn
    | InputEnabled
    | Configure
    | FloorView
    | EndTurn
    | StopListening
    | TurnAnswered
    | OverlapJudged
    | OverlapUnjudged
    | Tick
)


@frozen
class UserActivity:
    """The user's side of the floor. It is a level, so a late copy can do no harm."""

    turn_id: int | None = None
    speaking: bool = False
    holding: bool = False
    """No speech may begin."""
    trigger: Reason | None = None
    """Why this turn interrupts, if it does."""
    deciding: bool = False
    """The turn may yet commit, so a resume must wait."""
    silent_since: float = 0.0


@frozen
class WordsHeard:
    """The turn's words so far. A final cuts; both kinds may start an early reply."""

    turn_id: int
    item_id: str
    text: str
    duration: float
    is_final: bool


@frozen
class NoWordsHeard:
    """A sound long enough to be speech is over, and the STT gave no words for it."""

    turn_id: int
    start: float
    end: float


@frozen
class TurnCommitted:
    item_id: str
    text: str
    """Empty while a speech-to-speech model's transcript is still to come."""
    source: Literal["voice", "keypad", "text"] = "voice"
    start: float | None = None
    end: float | None = None


@frozen
class TurnAmended:
    item_id: str
    tail: str


@frozen
class TurnTranscribed:
    item_id: str
    text: str


@frozen
class ListeningStopped:
    trailing: tuple[TurnCommitted, ...]


@frozen
class AskTurnModel:
    question_id: int
    transcript: str
    start: float
    end: float
    agent_said: str
    pauses: tuple[float, ...]
    language: str | None = None


@frozen
class AskOverlap:
    overlap_id: int
    start: float
    first_of_speech: bool
    last: bool
    transcript: Transcript | None
    agent_said: str
    options: Options = field(repr=False)
    language: str | None = None


@frozen
class FlushStage:
    stage: Literal["vad", "stt"]


TurnReport: TypeAlias = (
    UserActivity
    | WordsHeard
    | NoWordsHeard
    | TurnCommitted
    | TurnAmended
    | TurnTranscribed
    | ListeningStopped
)
TurnOutput: TypeAlias = TurnReport | AskTurnModel | AskOverlap | FlushStage | Event
