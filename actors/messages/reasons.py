"""Why the engine decided what it did. The values appear in events, handles and traces."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """A close reason is free text, because the application can give its own."""

    # What makes a user's turn interrupt: a speech pauses, or with resuming off, is cut.
    USER_SPEECH = auto()
    TRANSCRIPT = auto()
    OVERLAP_DETECTOR = auto()
    REAL_WORDS = auto()
    OVERLAP_TOO_LONG = auto()

    # Why a user's words make no turn.
    BACKCHANNEL = auto()
    TOO_FEW_WORDS = auto()
    PROTECTED = auto()
    CLEARED = auto()
    QUEUE_FULL = auto()

    # Why a speech starts, waits or resumes.
    FLOOR_FREE = auto()
    NEXT_SEGMENT = auto()
    USER_SPEAKING = auto()
    USER_SILENT = auto()
    FALSE_INTERRUPTION = auto()

    # Why a speech ends.
    FINISHED = auto()
    USER_WORDS = auto()
    USER_TURN = auto()
    KEYPAD = auto()
    TYPED_TEXT = auto()
    TURN_AMENDED = auto()
    APPLICATION = auto()
    CLOSED = auto()
    LLM_FAILED = auto()
    TTS_FAILED = auto()
    SAY_FAILED = auto()

    # Why a preemptive reply is discarded.
    MORE_WORDS = auto()
    TURN_ENDED = auto()
    TURN_CHANGED = auto()
    NO_REPLY = auto()

    # Why a turn gets no reply, where none of the others says so.
    STOP_RESPONSE = auto()
    NO_LLM = auto()
    EMPTY_REPLY = auto()
    NEWER_TURN = auto()

    # Why a task ends. A handoff also discards a preemptive reply.
    COMPLETED = auto()
    PARENT_ENDED = auto()
    HANDOFF = auto()

    def __repr__(self) -> str:
        # Applications get these as plain strings, and print them inside events.
        return repr(self.value)
