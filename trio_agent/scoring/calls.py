"""Holds one call for a clip, or for timed words, and notes what the agent did."""

from collections.abc import Iterable
from pathlib import Path

import soundfile
from attrs import frozen

from ..actors.core.runtime import Runtime
from ..actors.errors import ConfigError, TrioAgentError
from ..actors.messages import events
from ..actors.messages.chat import ChatItem, ChatMessage
from ..actors.ports import RealtimeModel
from ..actors.text.words import join_text, split_words
from ..agent import Agent
from ..graph import Graph
from ..providers.scripted import ScriptedLLM, ScriptedTTS
from ..session import open_session
from ..testing import simulate
from ..transports import Recording
from .labels import TURN, Clip, TimedWords
from .mixing import Sound, mix, read_sound

_WORD = 0.5
_GREETING = " ".join(["la"] * 20)
_OVERLAP_AT = 2.0
"""Clear of the greeting's first second, in which every word interrupts."""
_TURN_AT = 0.5
_STT_LAG = 0.15


@frozen
class Outcome:
    """Times count from the start of the clip."""

    name: str
    kind: str
    text: str
    speech_end: float
    turns: tuple[tuple[float, str], ...]
    """When each of the user's turns was committed, and its words."""
    silent_at: float | None
    """When the greeting was first paused or cut."""
    was_cut: bool


class Player:
    """The graph's listening stages, with a humming voice and a scripted model behind them."""

    def __init__(self, graph: Graph) -> None:
        stt = graph.providers["stt"]
        if not stt or any(isinstance(each, RealtimeModel) for each in stt):
            raise ConfigError("scoring needs a graph with an STT, and no speech-to-speech model")
        tts = ScriptedTTS(seconds_per_word=_WORD)
        self.graph = graph.with_providers(llm=ScriptedLLM(), tts=tts)
        self._own = graph.make_agent()

    def _agent(self, greeting: str) -> Agent:
        own = self._own
        return Agent(greeting=greeting or None, language=own.language, options=own.options)

    async def play(
        self,
        runtime: Runtime,
        clip: Clip,
        scratch: Path,
        *,
        gain: float,
        noise: Sound | None,
        snr: float,
    ) -> Outcome:
        sound, is_turn = read_sound(clip.path), clip.kind == TURN
        if clip.speech_end and clip.speech_end > sound.duration + _WORD:
            raise ConfigError(f"{clip.path} lasts {sound.duration:.2f} s, less than its speech_end")
        lead = _TURN_AT + _WORD * len(split_words(clip.asked)) if is_turn else _OVERLAP_AT
        line = mix(sound, lead, gain, noise, snr)
        soundfile.write(scratch, line.samples, line.rate, "FLOAT")
        agent = self._agent(clip.asked if is_turn else _GREETING)
        async with open_session(agent, Recording(scratch), self.graph, runtime=runtime) as session:
            seen = [event async for event in session.events()]
        label = (clip.path.name, clip.kind, clip.text, clip.speech_end or sound.duration)
        return _outcome(label, lead, seen, session.history)

    async def play_words(self, case: TimedWords) -> Outcome:
        """With a perfect STT, so that only the rules and the overlap detector are measured."""
        words = [(text, _OVERLAP_AT + start, _OVERLAP_AT + end) for text, start, end in case.words]
        transcripts, at = [], 0.0
        for count in (*range(1, len(words) + 1), None):
            part = words[:count]
            at = max(at, part[-1][2] + _STT_LAG) + (0 if count else _STT_LAG)
            span = {"start": _OVERLAP_AT, "end": part[-1][2], "words": [*map(list, part)]}
            text = join_text(*(word for word, *_ in part))
            transcripts.append({"at": at, "text": text, "is_final": count is None, **span})
        end = max(words[-1][2], _OVERLAP_AT + 0.01)
        scenario = {
            "user": [{"start": _OVERLAP_AT, "end": end}],
            "vad": {"min_silence": 0.25},
            "stt": {"aligned": True, "transcripts": transcripts},
            "options": dict(self.graph.options),
        }
        overlap = list(self.graph.providers["overlap"]) or None
        result = await simulate(scenario, self._agent(_GREETING), providers={"overlap": overlap})
        label = (case.id, case.kind, text, end - _OVERLAP_AT)
        return _outcome(label, _OVERLAP_AT, result.events, result.history)


def _outcome(
    label: tuple[str, str, str, float],
    lead: float,
    seen: Iterable[events.Event],
    history: Iterable[ChatItem],
) -> Outcome:
    # History has a turn's final text, with any words that came late.
    said = {i.id: i.text for i in history if isinstance(i, ChatMessage) and i.role == "user"}
    turns, silences, ends = [], [], list[bool]()
    for event in seen:
        match event:
            case events.ErrorOccurred(recoverable=False):
                raise TrioAgentError(f"{label[0]}: {event.source} failed: {event.message}")
            case events.ConversationItemAdded(item=ChatMessage(id=item_id)) if item_id in said:
                turns.append((event.t - lead, said[item_id]))
            case events.PlaybackPaused() if not ends:
                silences.append(event.t - lead)
            case events.PlaybackFinished(interrupted=interrupted) if not ends:
                ends.append(interrupted)
                silences += [event.t - lead] if interrupted else []
    return Outcome(*label, tuple(turns), min(silences, default=None), any(ends))
