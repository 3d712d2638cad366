"""The folder of ready models. A model is in it whole and checked, or not at all."""

import hashlib
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from trio_agent.actors.errors import ConfigError

from .catalog import Kind, Source, resolve
from .fetch import fetch, sha256

_FORMATS = (1, 2)
"""2 marks a language model that only has `decoder.onnx`, which the first release cannot load."""
_MANIFEST = "trio-agent-model.json"
_LOCK_TIMEOUT = 3600
_EXTRA = ("filelock", "huggingface_hub", "jinja2", "onnx", "onnxruntime", "piper", "tokenizers")


def require_extra() -> None:
    if missing := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise ConfigError(
            f"the local models need packages that are not installed ({', '.join(missing)}). "
            'Run: pip install "trio-agent[local]"'
        )


def default_root() -> Path:
    if chosen := os.environ.get("TRIO_AGENT_MODELS"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        cache = Path.home() / "Library" / "Caches"
    else:
        variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
        cache = Path(os.environ.get(variable) or Path.home() / ".cache")
    return cache / "trio-agent" / "models"


@attrs.frozen
class Store:
    root: Path = attrs.field(factory=default_root)

    def get(self, model: str | Path, kind: Kind | None = None) -> Path:
        """The folder of a model that is ready to load, fetched first if need be."""
        ready = Path(model).expanduser()
        if (isinstance(model, Path) or ready.name != model) and (ready / _MANIFEST).is_file():
            if not _is_whole(ready, kind):
                raise ConfigError(f"{ready} is damaged, outdated or not a {kind} model")
            return self._upgraded(ready)
        return self.install(resolve(model, kind))

    def install(self, source: Source) -> Path:
        """Needs neither a network nor the right to write when the model is already there."""
        folder = self.root / _entry_name(source)
        if not _is_whole(folder, source.kind):
            require_extra()
            with self._locked(folder.name) as scratch:
                # Another process may have done it while this one waited.
                if not _is_whole(folder, source.kind):
                    _build(source, folder, scratch)
        return self._upgraded(folder)

    def _upgraded(self, folder: Path) -> Path:
        """A language model of the first release gains the faster graph, if the folder allows."""
        if _lacks_fast_graph(folder) and os.access(folder, os.W_OK):
            with suppress(ConfigError, ValueError), self._locked(folder.name) as scratch:
                if _lacks_fast_graph(folder):
                    _add_fast_graph(folder, scratch)
        return folder

    def installed(self) -> dict[str, int]:
        """Each model's size in bytes."""
        folders = sorted(manifest.parent for manifest in self.root.glob(f"*/{_MANIFEST}"))
        return {f.name: sum(file.stat().st_size for file in f.iterdir()) for f in folders}

    def is_whole(self, name: str) -> bool:
        return _is_whole(self.root / name, None)

    def remove(self, name: str) -> None:
        if name not in self.installed():
            raise ConfigError(f"{name!r} is not in {self.root}. See: trio-agent models list")
        with self._locked(name) as scratch:
            shutil.rmtree(self.root / name)
            shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _locked(self, name: str) -> Iterator[Path]:
        from filelock import FileLock

        work = self.root / ".work"
        try:
            work.mkdir(parents=True, exist_ok=True)
            lock = FileLock(work / f"{name}.lock")
            try:
                held = lock.acquire(timeout=0)
            except TimeoutError:
                print(f"Waiting for another process to get {name}...", file=sys.stderr, flush=True)
                held = lock.acquire(timeout=_LOCK_TIMEOUT)
            with held:
                yield work / name
        except OSError as error:
            raise ConfigError(
                f"could not change the model {name} in {self.root}: {error}. "
                "TRIO_AGENT_MODELS can name another folder."
            ) from error


def _entry_name(source: Source) -> str:
    """A user's own files are known by their content, so an edit is noticed and a move is not."""
    if source.folder is None:
        return source.name
    hashes = "".join(sha256(source.folder / name) for name in source.files)
    return f"{source.name}-{hashlib.sha256(hashes.encode()).hexdigest()[:12]}"


def _is_whole(folder: Path, kind: Kind | None) -> bool:
    try:
        manifest = json.loads((folder / _MANIFEST).read_text("utf-8"))
        return (
            manifest["format"] in _FORMATS
            and kind in (None, manifest["kind"])
            and all(sha256(folder / name) == known for name, known in manifest["files"].items())
        )
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _build(source: Source, folder: Path, scratch: Path) -> None:
    news = "is damaged or outdated, so getting it again" if folder.exists() else "is needed once"
    size = f" ({source.megabytes} MB)" if source.megabytes else ""
    print(f"The model {source.name}{size} {news}: {folder}", file=sys.stderr, flush=True)
    downloads, staged = scratch / "downloads", scratch / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    downloads.mkdir(exist_ok=True)
    _convert(source, fetch(source, downloads), staged)
    files = {file.name: sha256(file) for file in sorted(staged.iterdir())}
    manifest = {"format": 2 if source.kind == "llm" else 1, "kind": source.kind, "files": files}
    (staged / _MANIFEST).write_text(json.dumps(manifest, indent=2), "utf-8")
    if folder.exists():
        _discard(folder, set(files))
    staged.rename(folder)
    shutil.rmtree(scratch)


def _lacks_fast_graph(folder: Path) -> bool:
    manifest = json.loads((folder / _MANIFEST).read_text("utf-8"))
    return manifest["kind"] == "llm" and "decoder.onnx" not in manifest["files"]


def _add_fast_graph(folder: Path, scratch: Path) -> None:
    """The old graph stays, unlisted, for an older trio-agent that shares the folder."""
    from .convert import upgrade_llama

    print(f"Making {folder.name} faster, once...", file=sys.stderr, flush=True)
    scratch.mkdir(exist_ok=True)
    upgrade_llama(folder, scratch / "decoder.onnx")
    manifest = json.loads((folder / _MANIFEST).read_text("utf-8"))
    del manifest["files"]["model.onnx"]
    manifest["files"]["decoder.onnx"] = sha256(scratch / "decoder.onnx")
    (scratch / _MANIFEST).write_text(json.dumps(manifest, indent=2), "utf-8")
    for name in ("decoder.onnx", _MANIFEST):
        shutil.move(scratch / name, folder / name)
    scratch.rmdir()


def _discard(folder: Path, expected: set[str]) -> None:
    """TRIO_AGENT_MODELS may name a folder where the user keeps things of their own."""
    if not (folder / _MANIFEST).exists() and {file.name for file in folder.iterdir()} - expected:
        raise ConfigError(f"{folder} is in the way and was not made by trio-agent: move it")
    shutil.rmtree(folder)


def _convert(source: Source, files: list[Path], staged: Path) -> None:
    if source == resolve("silero"):
        from .convert_silero import convert_silero

        shutil.copyfile(files[0], staged / "original.onnx")
        return convert_silero(files[0], staged / "model.onnx")
    if source.kind not in ("stt", "llm"):
        for file, name in zip(files, ("model.onnx", "model.onnx.json"), strict=False):
            shutil.copyfile(file, staged / name)
        return
    from .checkpoint import read_config
    from .convert import convert_llama, convert_whisper
    from .convert_moonshine import convert_moonshine
    from .convert_parakeet import convert_parakeet

    print(f"Converting {source.name} for this CPU...", file=sys.stderr, flush=True)
    recognisers = {"moonshine": convert_moonshine, "parakeet_tdt": convert_parakeet}
    try:
        folder = files[0].parent
        recogniser = recognisers.get(read_config(folder).get("model_type", ""), convert_whisper)
        (recogniser if source.kind == "stt" else convert_llama)(folder, staged)
    except OSError:
        raise
    except Exception as error:  # A foreign checkpoint can be wrong in any number of ways.
        origin = source.folder or source.repository
        raise ConfigError(f"{origin} cannot be used as the {source.kind} model: {error}") from error
