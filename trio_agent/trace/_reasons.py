"""Every reason of the engine as a plain sentence."""

from collections.abc import Mapping
from typing import Any

from ..actors.messages.reasons import Reason

RAN_OUT = "end_of_recording"
"""A replay's own reason."""

SENTENCES: Mapping[str, str | tuple[str, str]] = {
    Reason.USER_SPEECH: ("the caller made a sound for {} s", "interruption.min_duration"),
    Reason.TRANSCRIPT: "the STT heard words",
    Reason.OVERLAP_DETECTOR: "the overlap detector judged the sound an interruption",
    Reason.REAL_WORDS: "the caller said three words that are not backchannels",
    Reason.OVERLAP_TOO_LONG: (
        "the caller's sound went on for over {} s",
        "interruption.max_backchannel_duration",
    ),
    Reason.BACKCHANNEL: "it was a backchannel",
    Reason.TOO_FEW_WORDS: ("it had fewer than {} words", "interruption.min_words"),
    Reason.PROTECTED: (
        "it was said over a speech that may not be interrupted",
        "interruption.discard_if_protected",
    ),
    Reason.CLEARED: "the application cleared the turn",
    Reason.QUEUE_FULL: "too many turns were waiting",
    Reason.FLOOR_FREE: "nobody else was speaking",
    Reason.NEXT_SEGMENT: "its next segment was ready",
    Reason.USER_SPEAKING: "the caller may be speaking",
    Reason.USER_SILENT: "the caller fell silent",
    Reason.FALSE_INTERRUPTION: (
        "no turn came of the sound",
        "interruption.resume_false_interruption",
    ),
    Reason.FINISHED: "it was played to its end",
    Reason.USER_WORDS: "the caller spoke",
    Reason.USER_TURN: "the caller finished a turn",
    Reason.KEYPAD: "the caller pressed a key",
    Reason.TYPED_TEXT: "the caller typed a message",
    Reason.TURN_AMENDED: "late words changed the turn that it answered",
    Reason.APPLICATION: "the application interrupted it",
    Reason.CLOSED: "the call was closed",
    Reason.LLM_FAILED: "the LLM failed",
    Reason.TTS_FAILED: "the TTS failed",
    Reason.SAY_FAILED: "the text or the audio that the application gave it failed",
    Reason.MORE_WORDS: "the caller said more",
    Reason.TURN_ENDED: "the caller's words made no turn",
    Reason.TURN_CHANGED: "the turn, the history or the tools changed",
    Reason.NO_REPLY: "the turn gets no reply",
    Reason.COMPLETED: "the task had its result",
    Reason.PARENT_ENDED: "the code that awaited the task has ended",
    Reason.HANDOFF: "another agent took over",
    Reason.STOP_RESPONSE: "the turn hook asked for no reply",
    Reason.NO_LLM: "there is no LLM",
    Reason.EMPTY_REPLY: "the LLM gave no words",
    Reason.NEWER_TURN: "a newer turn took its place",
    RAN_OUT: "the recording holds no more of it",
}
"""Where an option decided, its name follows, and its value goes in the braces."""

_ENDINGS = {
    "hang_up": "the caller hung up",
    "closed": "the application closed it",
    "end_of_input": "the caller's input ended",
    "error": "an error ended it",
    "idle": "the line was idle for too long",
    "transferred": "it was transferred",
    "voicemail": "a machine answered",
    "no_answer": "nobody answered",
    "agent_hang_up": "the agent hung up",
    "server_shutdown": "the server shut down",
    "max_duration": "it reached the longest time allowed",
    "cancelled": "the application's task was cancelled",
    "audio_device_lost": "the sound card was lost",
    "client_too_slow": "the caller's connection fell too far behind",
    "audio_rate": "the caller's audio came too fast",
    "message_rate": "the caller sent too many messages",
    "message_too_big": "the caller sent a message that was too big",
    "input_overflow": "too much of the caller's input was waiting",
    "protocol_error": "the caller's software broke the protocol",
    RAN_OUT: "the recording holds no more of it",
}


def because(reason: str, options: Mapping[str, Any]) -> str:
    """`options` are those in force."""
    sentence = SENTENCES.get(reason) or reason.replace("_", " ")
    if isinstance(sentence, str):
        return sentence
    text, option = sentence
    value = options.get(option, "?")
    return f"{text.format(f'{value:g}' if isinstance(value, float) else value)} ({option})"


def ending(reason: str) -> str:
    """Why a call closed. The application may give a reason of its own."""
    return _ENDINGS.get(reason) or f"the reason given was “{reason}”"
