"""What a user installs: the sdist, and the wheel that is built from it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).parent.parent
HEAVY = {"asyncio", "httpx", "numpy", "onnxruntime", "pydantic"}
CHAT = '[llm]\nuse = "scripted"\nreplies = [{on = "*", text = "Hello from the wheel."}]\n'


def python(*arguments, cwd, typed="", path=""):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(path)},
        input=typed,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(kind, source):
    python("-c", f"import setuptools.build_meta as b; b.build_{kind}('dist')", cwd=source)
    (archive,) = (source / "dist").iterdir()
    return archive


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The checkout without the link `trio_agent/actors`, as where Git makes no links."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("trio_agent", "actors"):
        left_out = shutil.ignore_patterns("__pycache__", ".*", "actors")
        shutil.copytree(ROOT / name, copy / name, ignore=left_out)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def sdist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build("sdist", source)) as archive:
        assert not [each.name for each in archive if each.issym() or each.islnk()]
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    (unpacked,) = folder.iterdir()
    return unpacked


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(build("wheel", sdist)) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("package", ["trio_agent", "actors"])
def test_the_sdist_holds_every_module_and_data_file(source, sdist, package):
    assert files_in(sdist / package) == files_in(source / package)


def test_the_wheel_holds_every_module_and_data_file(source, wheel):
    engine = {f"actors/{name}" for name in files_in(source / "actors")}
    wanted = files_in(source / "trio_agent") | engine
    assert {Path(name).suffix for name in wanted} >= {".toml", ".html", ".js", ".css", ".typed"}
    assert files_in(wheel / "trio_agent") == wanted


def test_the_wheel_takes_one_top_level_name(wheel):
    assert [each.name for each in wheel.iterdir() if each.suffix != ".dist-info"] == ["trio_agent"]


def test_the_wheel_holds_a_call_beside_a_users_own_actors_module(wheel, tmp_path):
    (tmp_path / "actors.py").write_text("raise SystemExit('the wrong actors')")
    (tmp_path / "chat.toml").write_text(CHAT)
    where = python(
        "-c", "import trio_agent.actors as a; print(a.__file__)", cwd=tmp_path, path=wheel
    )
    assert Path(where.strip()).is_relative_to(wheel)
    command = ["-m", "trio_agent", "run", "chat.toml", "--text", "--out", "out"]
    assert "Hello from the wheel." in python(*command, cwd=tmp_path, typed="hi\n", path=wheel)
    assert list(tmp_path.glob("out/*/report.html"))


def test_importing_the_package_brings_in_nothing_heavy(wheel, tmp_path):
    code = "import sys, trio_agent; print(*sys.modules)"
    loaded = set(python("-c", code, cwd=tmp_path, path=wheel).split())
    assert "trio_agent.session" in loaded
    assert not loaded & HEAVY


WATCHERS = """
import trio

async def counter(inbox, session):
    async for transcript in inbox:
        if transcript.is_final:
            session.emit("heard", transcript.text)

async def sleeper(inbox):
    await trio.sleep_forever()

async def crasher(inbox):
    await inbox.receive()
    raise ValueError("a bug")
"""
WATCHED = {"counter": "transcripts", "sleeper": "user_audio", "crasher": "voice"}


@pytest.mark.models
def test_the_wheel_answers_a_recording_whatever_its_watchers_do(wheel, tmp_path):
    from trio_agent.providers.local._models.piper import Voice
    from trio_agent.providers.local._store.store import Store

    voice = Voice(Store().get("en_US-john-medium"))
    question = voice.synthesize("What is the capital of France?", variation=0).samples
    soundfile.write(tmp_path / "ask.wav", np.pad(question, voice.sample_rate), voice.sample_rate)
    (tmp_path / "mine.py").write_text(WATCHERS)
    tables = (f'[[actor]]\nuse = "mine.py:{n}"\nwatch = "{e}"\n' for n, e in WATCHED.items())
    (tmp_path / "g.toml").write_text("".join(tables))
    command = ["-m", "trio_agent", "run", "g.toml", "--input", "ask.wav", "--fast", "--json"]
    output = python(*command, "--out", "out", cwd=tmp_path, path=wheel)
    events = [json.loads(line) for line in output.splitlines()]
    assert "France" in " ".join(each["data"] for each in events if each["type"] == "custom")
    assert [each["message"] for each in events if each["type"] == "error"] == [
        "the actor crasher on voice failed: ValueError: a bug"
    ]
    assert events[-1]["history"][-1]["role"] == "assistant"
    assert np.abs(soundfile.read(tmp_path / "out/ask/call.wav")[0][:, 1]).max() > 0.1
