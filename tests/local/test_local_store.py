import argparse
import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from trio_agent.actors.errors import ConfigError
from trio_agent.cli import models
from trio_agent.providers.local._store.catalog import Source, known_models, resolve
from trio_agent.providers.local._store.store import Store

WEIGHTS = b"weights " * 1000
PINNED = {"model.onnx": hashlib.sha256(WEIGHTS).hexdigest()}
SOURCE = Source(name="tiny-vad", kind="vad", files=PINNED, repository="maker/vad")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIO_AGENT_MODELS", str(tmp_path / "my models"))
    return Store()


@pytest.fixture
def answers(monkeypatch):
    """What the hub will send, in order. One download too many fails."""
    queue = []

    def download(repository, name, revision, local_dir):
        answer = queue.pop(0)
        if isinstance(answer, BaseException):
            raise answer
        (local_dir / name).write_bytes(answer)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return queue


def command(*words):
    parser = argparse.ArgumentParser()
    models.add_arguments(parser)
    return models.run(parser.parse_args(words))


def test_a_copied_folder_works_without_a_download_or_a_write(store, answers, tmp_path):
    answers.append(WEIGHTS)
    shutil.copytree(store.install(SOURCE), tmp_path / "kiosk" / "tiny-vad")
    folder = Store(tmp_path / "kiosk").install(SOURCE)
    assert (folder / "model.onnx").read_bytes() == WEIGHTS
    assert os.listdir(tmp_path / "kiosk") == ["tiny-vad"]
    assert store.get(str(folder), "vad") == folder


def test_a_broken_download_is_repeated(store, answers):
    answers += [WEIGHTS[:100], ConnectionError("reset"), WEIGHTS]
    assert (store.install(SOURCE) / "model.onnx").read_bytes() == WEIGHTS


def test_a_file_with_the_wrong_hash_is_never_installed(store, answers):
    answers += [b"other"] * 3
    with pytest.raises(ConfigError, match=r"model\.onnx from maker/vad.*SHA-256"):
        store.install(SOURCE)
    assert store.installed() == {}


def test_an_interrupted_install_leaves_no_model_and_is_finished_later(store, answers):
    answers += [KeyboardInterrupt(), WEIGHTS]
    with pytest.raises(KeyboardInterrupt):
        store.install(SOURCE)
    assert store.installed() == {}
    assert (store.install(SOURCE) / "model.onnx").read_bytes() == WEIGHTS


@pytest.mark.parametrize("name", ["model.onnx", "trio-agent-model.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda p: p.write_bytes(p.read_bytes()[::-1])])
def test_damage_on_disk_is_mended(store, answers, name, damage):
    answers += [WEIGHTS, WEIGHTS]
    damage(store.install(SOURCE) / name)
    assert not store.is_whole("tiny-vad")
    assert (store.install(SOURCE) / "model.onnx").read_bytes() == WEIGHTS
    assert store.is_whole("tiny-vad")


def test_a_users_folder_of_the_same_name_is_kept(store, answers):
    answers.append(WEIGHTS)
    (store.root / "tiny-vad").mkdir(parents=True)
    (store.root / "tiny-vad" / "notes.txt").write_text("mine")
    with pytest.raises(ConfigError, match="in the way"):
        store.install(SOURCE)
    assert (store.root / "tiny-vad" / "notes.txt").read_text() == "mine"


def test_processes_that_start_together_download_once(store):
    downloads = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", PINNED["model.onnx"])
            self.send_header("Content-Length", str(len(WEIGHTS)))
            self.end_headers()

        def do_GET(self):
            if not self.path.endswith("model.onnx"):
                return self.send_error(404)
            downloads.append(self.path)
            self.do_HEAD()
            self.wfile.write(WEIGHTS)

    script = f"from {Store.__module__} import Store; Store().get('maker/vad', 'vad')"
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(store.root.parent / "hub"),
            "no_proxy": "127.0.0.1",
        }
        runs = [subprocess.Popen([sys.executable, "-c", script], env=environment) for _ in range(3)]
        codes = [run.wait(120) for run in runs]
        server.shutdown()
    assert codes == [0, 0, 0]
    assert len(downloads) == 1
    assert (store.root / "maker--vad" / "model.onnx").read_bytes() == WEIGHTS


@pytest.fixture
def address(tmp_path, monkeypatch):
    """Serves the test's folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_model_comes_from_its_address_with_progress_and_no_pip(store, address, tmp_path, capfd):
    (tmp_path / "model.onnx").write_bytes(WEIGHTS)
    source = Source(name="vad", kind="vad", files=PINNED, url=address, wheel="vad==1.0")
    assert (store.install(source) / "model.onnx").read_bytes() == WEIGHTS
    shown = capfd.readouterr().err
    assert "model.onnx: 100%" in shown
    assert "Asking pip" not in shown


def test_a_wrong_file_at_the_address_is_never_installed(store, address, tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"other")
    with pytest.raises(ConfigError, match=r"model\.onnx from http.*SHA-256"):
        store.install(Source(name="vad", kind="vad", files=PINNED, url=address))


def test_pip_finds_the_wheel_where_the_address_fails(store, address, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "vad-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("vad/data/model.onnx", WEIGHTS)
        wheel.writestr("vad-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        metadata = "Metadata-Version: 2.1\nName: vad\nVersion: 1.0\nRequires-Dist: torch\n"
        wheel.writestr("vad-1.0.dist-info/METADATA", metadata)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    source = Source(name="vad", kind="vad", files=PINNED, url=address, wheel="vad==1.0")
    folder = store.install(source)
    assert (folder / "model.onnx").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("absent", "advice"),
    [({"piper"}, r'piper.*pip install "trio-agent\[local\]"'), ({"pip", "ensurepip"}, "needs pip")],
)
def test_a_missing_package_gets_the_command_that_mends_it(store, monkeypatch, absent, advice):
    real = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n in absent else real(n))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match=advice):
        store.install(Source(name="vad", kind="vad", files=PINNED, wheel="vad==1.0"))


def test_an_edit_to_a_users_own_model_is_noticed(store, tmp_path):
    for content in (b"first", b"second"):
        (tmp_path / "mine.onnx").write_bytes(content)
        assert (store.get(tmp_path / "mine.onnx", "vad") / "model.onnx").read_bytes() == content


def test_a_wrong_checkpoint_is_named(store, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ConfigError, match=r"lacks .*model\.safetensors"):
        store.get(tmp_path, "llm")
    for name in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(ConfigError, match="'gpt2', not 'llama'"):
        store.get(tmp_path, "llm")


@pytest.mark.parametrize(
    ("model", "kind", "name"),
    [
        ("base", "stt", "whisper-base"),
        ("openai/whisper-tiny", "stt", "whisper-tiny"),
        ("135M", "llm", "smollm2-135m"),
        ("de_DE-thorsten-medium", "tts", "de_DE-thorsten-medium"),
        ("maker/whisper@v2", "stt", "maker--whisper@v2"),
    ],
)
def test_names(model, kind, name):
    assert resolve(model, kind).name == name


@pytest.mark.parametrize("model", ["", "silero", "no/../such", "./nowhere"])
def test_other_names_are_refused(model):
    with pytest.raises(ConfigError, match="Known models: moonshine-base"):
        resolve(model, "stt")


def test_every_known_file_is_pinned():
    assert {len(h) for source in known_models().values() for h in source.files.values()} == {64}


def test_the_command_downloads_lists_and_removes(store, answers, capsys):
    answers.append(WEIGHTS)
    assert command("download", "maker/vad", "--kind", "vad") == 0
    capsys.readouterr()
    command()
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "ready" in rows["maker--vad"]
    assert "not downloaded" in rows["silero"]
    command("remove", "maker/vad")
    assert store.installed() == {}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["download", "wisper-tiny"], "Did you mean 'whisper-tiny'"),
        (["download", "maker/vad"], "--kind"),
        (["remove"], "--all"),
        (["remove", "silero"], "not downloaded"),
        (["remove", ".."], "no local model"),
    ],
)
def test_the_command_explains_bad_input(store, words, message):
    with pytest.raises(ConfigError, match=message):
        command(*words)
