"""From the names in a graph, such as "deepgram/nova-3", to provider objects."""

import importlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .._config.files import load_env
from .._config.settings import blame, construct
from .._config.user_code import is_reference, load_object
from ..actors import ports
from ..actors.errors import ConfigError, describe, suggest
from ..actors.ports import Provider

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_PORTS: Mapping[str, type] = MappingProxyType(
    {
        "vad": ports.VAD,
        "stt": ports.STT,
        "turn_model": ports.TurnModel,
        "overlap": ports.OverlapDetector,
        "llm": ports.LLM,
        "tts": ports.TTS,
        "realtime": ports.RealtimeModel,
    }
)

_COMPATIBLE = ("cerebras", "deepseek", "groq", "mistral", "openrouter", "together", "xai")
# By stage, then by name: a module of this package, and a class in it.
_CLASSES: Mapping[str, Mapping[str, str]] = {
    "vad": {
        "local": "local.SileroVAD",
        "energy": "energy.EnergyVAD",
        "scripted": "scripted.ScriptedVAD",
    },
    "stt": {
        "local": "local.LocalSTT",
        "scripted": "scripted.ScriptedSTT",
        "assemblyai": "assemblyai.AssemblyAISTT",
        "cartesia": "cartesia.CartesiaSTT",
        "azure": "azure.AzureOpenAISTT",
        "deepgram": "deepgram.DeepgramSTT",
        "elevenlabs": "elevenlabs.ElevenLabsSTT",
        "livekit": "livekit.LiveKitSTT",
        "openai": "openai.OpenAISTT",
    },
    "turn_model": {"local": "local.SmartTurn", "scripted": "scripted.ScriptedTurnModel"},
    "overlap": {
        "local": "local.LocalOverlap",
        "scripted": "scripted.ScriptedOverlap",
        "remote": "remote_overlap.RemoteOverlapDetector",
    },
    "llm": {
        "local": "local.SmolLLM",
        "scripted": "scripted.ScriptedLLM",
        "anthropic": "anthropic.AnthropicLLM",
        "azure": "azure.AzureOpenAILLM",
        "google": "google.GoogleLLM",
        "livekit": "livekit.LiveKitLLM",
        "openai": "openai.OpenAILLM",
        **dict.fromkeys(_COMPATIBLE, "compatible.CompatibleLLM"),
    },
    "tts": {
        "local": "local.PiperTTS",
        "scripted": "scripted.ScriptedTTS",
        "cartesia": "cartesia.CartesiaTTS",
        "azure": "azure.AzureOpenAITTS",
        "deepgram": "deepgram.DeepgramTTS",
        "elevenlabs": "elevenlabs.ElevenLabsTTS",
        "livekit": "livekit.LiveKitTTS",
        "openai": "openai.OpenAITTS",
    },
    "realtime": {
        "azure": "azure.AzureOpenAIRealtime",
        "google": "google.GoogleRealtime",
        "openai": "openai.OpenAIRealtime",
    },
}
_MODEL_KEYS = ("model", "voices")
_KEYLESS = ("local", "energy", "scripted")


def build_stage(stage: str, spec: object, base: Path | None = None) -> tuple[Provider, ...]:
    """A stage's providers, first choice first. No model is loaded and no key is checked.

    `spec` is a name, a long-form mapping, a provider, a list of those, or None or False for none.
    Paths count from the folder `base`.
    """
    if stage not in _PORTS:
        raise ConfigError(f"unknown stage {stage!r}. {suggest(stage, _PORTS)}")
    if spec is None or spec is False:
        return ()
    if not isinstance(spec, list | tuple):
        with blame(stage):
            return (_build(stage, spec, base),)
    chain = []
    for position, member in enumerate(spec, 1):
        with blame(f"{stage}, choice {position}"):
            chain.append(_build(stage, member, base))
    return tuple(chain)


def _build(stage: str, spec: object, base: Path | None) -> Provider:
    settings = dict(spec) if isinstance(spec, Mapping) else {"use": spec}
    use = settings.pop("use", "local")
    if isinstance(use, str):
        use = (
            _load(stage, use, base)
            if _is_reference(stage, use)
            else _look_up(stage, use, settings, base)
        )
    if isinstance(use, Provider):
        if settings:
            raise ConfigError(f"{use.label} is already built, so it takes no {min(settings)!r}")
    elif callable(use):
        use = construct(use, settings, base)
    elif isinstance(use, int | float | list | dict | None):
        raise ConfigError(
            'this must be a provider such as "local", a table, a list of those, or false, '
            f"not {type(use).__name__ if isinstance(use, list | dict) else repr(use)}"
        )
    if not (isinstance(use, Provider) and isinstance(use, _PORTS[stage])):
        wanted = _PORTS[stage].__name__
        raise ConfigError(f"{type(use).__name__} must be a subclass of trio_agent.{wanted}")
    return use


def _is_reference(stage: str, use: str) -> bool:
    """A model's name may hold a colon too, as in "livekit/cartesia/sonic-3:VOICE"."""
    name, slash, _ = use.partition("/")
    return is_reference(use) and (".py:" in use or not (slash and name in _names(stage)))


def _load(stage: str, reference: str, base: Path | None) -> object:
    name, _, model = reference.partition(":")
    if name in _CLASSES[stage]:
        raise ConfigError(f"write a slash before the model, as in '{name}/{model}'")
    return load_object(reference, base)


def _look_up(
    stage: str, use: str, settings: dict[str, Any], base: Path | None
) -> Callable[..., object]:
    """The class for "provider/model". The model is moved into `settings`."""
    name, slash, model = use.partition("/")
    if name not in _CLASSES[stage] and name not in _installed(stage):
        raise ConfigError(_unknown_provider(stage, use))
    if slash and not model:
        raise ConfigError(f"{use!r} names no model after the slash")
    if model and settings.setdefault("model", model) != model:
        raise ConfigError(f"'use' and 'model' name two models: {model!r}, {settings['model']!r}")
    if name == "local":
        settings |= {key: _beside(settings[key], base) for key in settings.keys() & _MODEL_KEYS}
    if name not in _KEYLESS:
        load_env(Path())
    if name not in _CLASSES[stage]:
        return _load_installed(stage, name)
    module, _, class_name = _CLASSES[stage][name].partition(".")
    if name == "deepgram" and str(settings.get("model")).startswith("flux"):
        class_name = "DeepgramFluxSTT"
    found: Callable[..., object] = getattr(
        importlib.import_module(f"{__package__}.{module}"), class_name
    )
    return partial(found, name) if name in _COMPATIBLE else found


def _installed(stage: str) -> Mapping[str, "EntryPoint"]:
    """Other packages' providers, by their entry points. A shipped name cannot be taken over."""
    from importlib.metadata import entry_points

    return {each.name: each for each in entry_points(group=f"trio_agent.{stage}")}


def _names(stage: str) -> set[str]:
    return {*_CLASSES[stage], *_installed(stage)}


def _load_installed(stage: str, name: str) -> Callable[..., object]:
    entry = _installed(stage)[name]
    try:
        found: Callable[..., object] = entry.load()
    except Exception as error:
        problem = f"the installed provider {name!r} ({entry.value}) cannot be loaded"
        raise ConfigError(f"{problem}: {describe(error)}") from error
    return found


def _beside(model: object, base: Path | None) -> object:
    """A local model may be a file or a folder."""
    if isinstance(model, Mapping):
        return {key: _beside(each, base) for key, each in model.items()}
    if not (model and isinstance(model, str)):
        return model
    path = (base or Path()) / Path(model).expanduser()
    return str(path.absolute()) if model.startswith((".", "~")) or os.path.exists(path) else model


def _unknown_provider(stage: str, use: str) -> str:
    name = use.partition("/")[0]
    if use.endswith(".py"):
        return f"say which object of {use} to use, as in '{use}:name'"
    if serves := [other for other in _CLASSES if name in _names(other)]:
        choices = ", ".join(sorted(_names(stage)))
        return f"{name!r} offers only {', '.join(serves)}. Choose from: {choices}."
    return f"unknown provider {name!r}. {suggest(name.lower(), _names(stage))}"
