"""What a model's name means: a known model, a hub repository, or files on this machine."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Literal

import attrs

from trio_agent.actors.errors import ConfigError

Kind = Literal["vad", "stt", "turn", "llm", "tts"]

_CHECKPOINT_FILES = {
    "stt": ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"),
    "llm": ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors"),
}
_SHORT_NAME_PREFIXES = ("", "whisper-", "smollm2-")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.-]*)*)(?:@(\w[\w.-]*))?")
_VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")


@attrs.frozen(kw_only=True)
class Source:
    """Where a model's files come from: a hub ``repository``, a ``url`` or a ``folder``."""

    name: str
    kind: Kind
    files: Mapping[str, str | None]
    """Each file's SHA-256, where it is known."""
    repository: str | None = None
    revision: str | None = None
    url: str | None = None
    """The address that the files' names are added to."""
    wheel: str | None = None
    """Its maker's package, which holds the same files, for where the address is out of reach."""
    folder: Path | None = None
    default: bool = False
    licence: str = ""
    megabytes: int = 0


def known_models() -> dict[str, Source]:
    text = resources.files(__package__).joinpath("catalog.toml").read_text("utf-8")
    return {name: Source(name=name, **fields) for name, fields in tomllib.loads(text).items()}


def resolve(model: str | Path, kind: Kind | None = None) -> Source:
    """Touches no network. Without a ``kind``, only known models and voices can be found."""
    known = {name: s for name, s in known_models().items() if kind in (None, s.kind)}
    name, path = str(model), Path(model).expanduser()
    if isinstance(model, str) and (source := _by_name(name, known, kind)):
        return source
    if kind and name and path.exists():
        return _on_disk(path.resolve(), kind)
    if kind and isinstance(model, str) and (match := _HUB_NAME.fullmatch(name)):
        return _on_hub(match, kind)
    close = difflib.get_close_matches(name, known, n=1)
    raise ConfigError(
        f"there is no local model, file or folder called {name!r}. "
        + (f"Did you mean {close[0]!r}? " if close else "")
        + f"Known models: {', '.join(known)}."
    )


def _by_name(name: str, known: dict[str, Source], kind: Kind | None) -> Source | None:
    spellings = {prefix + name.lower() for prefix in _SHORT_NAME_PREFIXES}
    for source in known.values():
        is_repository = source.kind != "tts" and name == source.repository
        if source.name.lower() in spellings or is_repository:
            return source
    if kind in (None, "tts") and (voice := _VOICE_NAME.fullmatch(name)):
        locale, language, speaker, quality = voice.groups()
        files = _network_files(f"{language}/{locale}/{speaker}/{quality}/{name}.onnx", "tts")
        return Source(name=name, kind="tts", files=files, repository="rhasspy/piper-voices")
    return None


def _network_files(network: str, kind: Kind) -> dict[str, None]:
    return dict.fromkeys([network, f"{network}.json"] if kind == "tts" else [network])


def _on_hub(match: re.Match[str], kind: Kind) -> Source:
    repository, inside, revision = match[1], match[2].lstrip("/"), match[3]
    if kind in _CHECKPOINT_FILES:
        files = dict.fromkeys(f"{inside}/{file}".lstrip("/") for file in _CHECKPOINT_FILES[kind])
    else:
        files = _network_files(inside or "model.onnx", kind)
    name = match[0].replace("/", "--")
    return Source(name=name, kind=kind, files=files, repository=repository, revision=revision)


def _on_disk(path: Path, kind: Kind) -> Source:
    if kind in _CHECKPOINT_FILES:
        folder, files = path, dict.fromkeys(_CHECKPOINT_FILES[kind])
    else:
        networks = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
        if len(networks) != 1:
            raise ConfigError(f"{path} holds {len(networks)} .onnx files: name the one to use")
        folder, files = networks[0].parent, _network_files(networks[0].name, kind)
    if missing := [file for file in files if not (folder / file).is_file()]:
        raise ConfigError(f"the model folder {folder} lacks {', '.join(missing)}")
    return Source(name=re.sub(r"[^\w-]", "_", path.stem), kind=kind, files=files, folder=folder)
