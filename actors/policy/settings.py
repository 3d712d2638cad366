"""Which options are in force, given the agent's, the session's and the providers' own."""

from collections.abc import Sequence
from typing import Any

from ..errors import ConfigError
from ..messages.agents import AgentSpec, Stages
from ..messages.options import Options, Overrides, build_options, check_options
from ..ports import Provider, Transport

_WITH_A_TURN_MODEL = {"endpointing.min_delay": 0.3, "endpointing.max_delay": 2.5}


def transport_defaults(transport: Transport) -> Overrides:
    warm_up = {"aec_warmup_duration": 3.0} if transport.hears_itself else {}
    return warm_up | ({"voicemail.detect": True} if transport.outbound else {})


def voice_takes_turns(options: Options) -> bool:
    """In manual mode only the application ends a turn, so nothing may wait for the user's voice."""
    return options.turn_detection != "manual"


def transcript_wait(options: Options) -> float:
    """How long a decision waits for words that the STT still owes. Its stream is idle meanwhile."""
    return options.timeouts.stream_idle


def has_true_times(stages: Stages) -> bool:
    return bool(stages.stt) and all(stt.timed for stt in stages.stt)


def can_adapt(stages: Stages) -> bool:
    return bool(stages.vad and stages.overlap) and has_true_times(stages)


def _detectors(stages: Stages) -> list[str]:
    """The ways to end a turn that these providers allow, the default first."""
    finds_turns = bool(stages.stt) and all(stt.detects_turns for stt in stages.stt)
    allowed = {
        "realtime": stages.realtime is not None,
        "model": bool(stages.turn_model),
        "vad": True,
        "stt": finds_turns,
        "manual": True,
    }
    return [name for name, works in allowed.items() if works]


def _recommended(*chains: Sequence[Provider]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for chain in chains:
        for provider in reversed(chain):
            values |= check_options(provider.recommended_options)
    return values


def resolve_options(spec: AgentSpec, session: Overrides, transport: Overrides) -> Options:
    """Key by key: the agent's, the session's, a provider's recommendation, the default."""
    stages, chosen = spec.stages, {**session, **spec.options}
    values = _recommended(stages.vad, stages.overlap, stages.tts, stages.llm, stages.stt)
    detectors = _detectors(stages)
    wishes = (chosen.get("turn_detection"), values.get("turn_detection"), detectors[0])
    detector = next(wish for wish in wishes if wish in detectors)
    if detector == "model":
        values = _WITH_A_TURN_MODEL | values | _recommended(stages.turn_model)
    return build_options({**transport, **values, **chosen, "turn_detection": detector})


def check_parts(stages: Stages, chosen: Overrides) -> None:
    """Refuse options that ask for a part that is missing."""
    detector = chosen.get("turn_detection", "vad")
    if detector not in _detectors(stages):
        needs = {
            "model": "a turn_model",
            "stt": "an STT that finds turn ends itself",
            "realtime": "a speech-to-speech model",
        }
        raise ConfigError(f"turn_detection = {detector!r} needs {needs[detector]}")
    if chosen.get("interruption.mode") == "adaptive" and not can_adapt(stages):
        parts = {
            "a VAD": stages.vad,
            "an overlap detector": stages.overlap,
            "an STT with true timestamps": has_true_times(stages),
        }
        missing = " and ".join(name for name, present in parts.items() if not present)
        raise ConfigError(f"interruption.mode = 'adaptive' needs {missing}")
    for stt in stages.stt:
        if stt.needs_vad and not stages.vad:
            raise ConfigError(f"{stt.label} needs a VAD to find what to transcribe")
