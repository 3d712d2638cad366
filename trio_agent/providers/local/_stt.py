"""Speech to text with Moonshine, Whisper or Parakeet."""

import json
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.core.clock import run_blocking
from trio_agent.actors.core.runtime import Runtime
from trio_agent.actors.errors import ConfigError, ProviderError, suggest
from trio_agent.actors.messages.audio import LISTENING_RATE
from trio_agent.actors.messages.transcripts import Transcript
from trio_agent.actors.ports import STT, STTInput
from trio_agent.actors.text.backchannels import language_code

from ._base import LocalProvider, language_tag
from ._store.store import Store
from ._transcriber import Transcriber

if TYPE_CHECKING:
    from ._models.onnx import Floats
    from ._models.recogniser import Recogniser, Transcription

logger = logging.getLogger("trio_agent.local")

_FOR_ENGLISH, _FOR_OTHERS = "moonshine-base", "whisper-tiny"
_WHISPERS_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}


class LocalSTT(LocalProvider["Recogniser"], STT):
    """Transcribes each utterance during the silence that closes it.

    With no `model`, Moonshine hears English, and Whisper every other language. `language` is a
    code, or "auto". With `interims`, it also transcribes while the user speaks.
    """

    _kind = "stt"
    chunk_duration = 0.04
    timed = True
    needs_vad = True

    def __init__(
        self,
        *,
        model: str | Path | None = None,
        language: str = "en",
        interims: bool = True,
        threads: int | None = None,
    ) -> None:
        self.language = language_tag(language)
        self._by_language = model is None
        super().__init__(_default_model(self.language) if model is None else model, threads)
        if not isinstance(interims, bool):
            raise ConfigError(f"interims must be true or false, not {interims!r}")
        self.interims = interims

    async def prepare(self, runtime: Runtime) -> None:
        self._runtime = runtime
        if self._by_language and self.model == _FOR_ENGLISH:
            self.model = await runtime.shared(
                _fetch_defaults, partial(run_blocking, _fetch_defaults)
            )
            self._names = [self.model]
        await super().prepare(runtime)
        _code(self.language, self._model(), self.model)

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        language, name, model = language or self.language, self.model, self._model()
        try:
            if self._by_language and _default_model(language) == _FOR_OTHERS:
                # Loaded only now, so that English calls do not pay for its memory.
                name, model = _FOR_OTHERS, await self._shared(self._runtime, _FOR_OTHERS)
            code = _code(language, model, name)
        except ConfigError as error:
            raise ProviderError(str(error), retryable=False) from error

        async def recognise(samples: "Floats", language: str | None) -> "Transcription":
            return await self._run_urgently(partial(model.transcribe, samples, language))

        queue = self._cores.queue(self._kind)
        async with open_service_nursery() as nursery:
            transcriber = Transcriber(recognise, queue, code, nursery, interims=self.interims)
            await transcriber.run(audio, transcripts)

    def _load(self, folder: Path) -> "Recogniser":
        from ._models.moonshine import Moonshine
        from ._models.parakeet import Parakeet
        from ._models.whisper import Whisper

        kinds: dict[str, Callable[..., Recogniser]]
        kinds = {"moonshine": Moonshine, "parakeet_tdt": Parakeet, "whisper": Whisper}
        kind = json.loads((folder / "config.json").read_text("utf-8"))["model_type"]
        model = kinds[kind](folder, threads=self._threads)
        model.transcribe(np.sin(np.arange(3 * LISTENING_RATE, dtype=np.float32) / 10), None)
        return model


class WhisperSTT(LocalSTT):
    """`LocalSTT` with Whisper for English too."""

    def __init__(
        self,
        *,
        model: str | Path = "whisper-tiny",
        language: str = "en",
        interims: bool = True,
        threads: int | None = None,
    ) -> None:
        super().__init__(model=model, language=language, interims=interims, threads=threads)


def _default_model(language: str) -> str:
    return _FOR_ENGLISH if language_code(language) == "en" else _FOR_OTHERS


def _fetch_defaults() -> str:
    """Returns the model for English. A machine with no network may hold only one of the two."""
    store = Store()
    try:
        # A call can change its language, and must not wait for a download then.
        for name in (_FOR_ENGLISH, _FOR_OTHERS):
            store.get(name, "stt")
    except ConfigError as error:
        ready = next(filter(store.is_whole, (_FOR_ENGLISH, _FOR_OTHERS)), None)
        if ready is None:
            raise
        logger.warning("%s\nGoing on with %s alone.", error, ready)
        return ready
    return _FOR_ENGLISH


def _code(language: str, model: "Recogniser", name: str | Path) -> str | None:
    code = language_code(language_tag(language))
    code = _WHISPERS_CODES.get(code, code)
    if code != "auto" and code not in model.languages:
        raise ConfigError(f"{name} has no language {language!r}. {suggest(code, model.languages)}")
    return None if code == "auto" else code
