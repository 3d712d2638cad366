"""The commands as a user runs them: in a process of their own."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from trio_agent.cli import main
from trio_agent.cli.inputs import call_names

PROGRAM = [sys.executable, "-m", "trio_agent"]
PATIENCE = 120

CHAT = """
[llm]
use = "scripted"
replies = [{on = "one", text = "First answer."}, {on = "*", text = "Another answer."}]
"""
VOICE = f"""
vad = "energy"
turn_model = false
overlap = false
tts = "scripted"
stt = {{use = "scripted", says = ["one"]}}
{CHAT}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chat.toml").write_text(CHAT)
    Path("voice.toml").write_text(VOICE)


def cli(*arguments, typed=""):
    return subprocess.run(
        [*PROGRAM, *arguments], input=typed, capture_output=True, text=True, timeout=PATIENCE
    )


def start(*arguments, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PROGRAM, *arguments], text=True, **pipes | streams)


def record(name, silence=0.3):
    tone = 0.3 * np.sin(np.arange(12000) / 8)
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, np.pad(tone, (8000, round(silence * 16000))), 16000)


def conversation(lines):
    close = json.loads(lines.splitlines()[-1])
    return [item["text"] for item in close["history"] if item["type"] == "message"]


def test_typed_lines_are_answered_in_turn_with_no_speech_model_imported():
    code = (
        "import sys; from trio_agent.cli import main;"
        "status = main(['run', 'chat.toml', '--text']);"
        "sys.exit(status or 'onnxruntime' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], input="one\ntwo\n", capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert [line[8:] for line in result.stdout.splitlines() if line[8] != " "] == [
        "user   one",
        "agent  First answer.",
        "user   two",
        "agent  Another answer.",
    ]


def test_json_is_only_events_even_if_the_users_code_prints():
    Path("noisy.py").write_text(
        "print('loading')\n"
        "async def watch(inbox, outbox):\n"
        "    async for event in inbox:\n"
        "        print('saw', event.type)\n"
    )
    Path("chat.toml").write_text(CHAT + '[[actor]]\nuse = "noisy.py:watch"\non = "events"')
    result = cli("run", "chat.toml", "--text", "--json", "--out", "out", typed="one\n")
    assert all("type" in json.loads(line) for line in result.stdout.splitlines())
    assert conversation(result.stdout) == ["one", "First answer."]
    assert "saw llm_request" in result.stderr
    (saved,) = Path("out").glob("call-*/events.jsonl")
    assert conversation(saved.read_text()) == ["one", "First answer."]


def test_a_folder_runs_past_bad_files_and_keeps_every_call_apart():
    record("in/a.wav")
    record("in/a.flac")
    record("in/z é.wav")
    Path("in/empty.wav").touch()
    Path("in/notes.txt").write_text("not audio")
    result = cli("run", "voice.toml", "--input", "in", "--out", "out", "--fast")
    assert result.returncode == 2
    assert "empty.wav" in result.stderr.splitlines()[-1]
    assert "notes.txt" in result.stderr
    assert sorted(os.listdir("out")) == ["a", "a-2", "z é"]
    for call in Path("out").iterdir():
        assert conversation((call / "events.jsonl").read_text()) == ["one", "First answer."]
        assert soundfile.read(call / "call.wav")[0].max(axis=0).min() > 0.01
    assert result.stdout.count("(latency ") == 3


def test_set_reaches_the_session():
    record("a.wav")
    setting = "endpointing.min_delay=2.5"
    result = cli("run", "voice.toml", "--input", "a.wav", "--fast", "--json", "--set", setting)
    metrics = [json.loads(line).get("metrics", {}) for line in result.stdout.splitlines()]
    (delay,) = (
        each["end_of_utterance_delay"] for each in metrics if "end_of_utterance_delay" in each
    )
    assert delay >= 2.5


def test_ctrl_c_keeps_the_recording_and_skips_the_rest():
    record("in/a.wav", silence=300)
    record("in/b.wav")
    with start("run", "voice.toml", "--input", "in", "--out", "out") as process:
        assert "one" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert "call ended: interrupted" in output
    assert os.listdir("out") == ["a"]
    assert conversation(Path("out/a/events.jsonl").read_text())[0] == "one"
    assert soundfile.read("out/a/call.wav")[0][:, 0].max() > 0.2


def test_ctrl_c_ends_a_chat_that_is_waiting_for_a_line():
    with start("run", "chat.toml", "--text") as process:
        print("one", file=process.stdin, flush=True)
        assert "one" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        assert process.stderr.read() == ""


def test_a_closed_pipe_gives_no_traceback():
    with start("run", "chat.toml", "--text", "--json") as process:
        process.stdout.readline()
        process.stdout.close()
        print("one", file=process.stdin, flush=True)
        assert process.wait(PATIENCE) == 141
        assert process.stderr.read() == ""


def test_a_terminal_gets_the_live_view(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    record("a.wav")
    screen, terminal = pty.openpty()
    with start("run", "voice.toml", "--input", "a.wav", "--fast", stdout=terminal):
        os.close(terminal)
        shown = b""
        while b"call ended" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    for expected in (b"user speaking]", b"[agent speaking", b"First answer.", b"latency"):
        assert expected in shown


def test_a_provider_that_fails_for_good_gives_status_1():
    Path("broken.py").write_text(
        "from trio_agent import LLM, Graph, ProviderError\n"
        "class Broken(LLM):\n"
        "    async def generate(self, request, chunks):\n"
        "        raise ProviderError('out of credit', retryable=False)\n"
        "graph = Graph(llm=Broken())\n"
    )
    result = cli("run", "broken.py", "--text", typed="one\n")
    assert result.returncode == 1
    assert "out of credit" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "Did you mean 'run'?"),
        ("run none.toml --text", "none.toml: no such graph file"),
        ("run voice.toml --input none.wav", "none.wav cannot be read"),
        ("run voice.toml --input chat.toml", "chat.toml"),
        ("run voice.toml --input out", "holds no recordings"),
        ("run voice.toml --input out/call/call.wav --out chat.toml", "chat.toml: it is a file"),
        ("run voice.toml --input out/call/call.wav --out out", "would be saved over it"),
        ("run voice.toml --fast", "--fast needs --input"),
        ("graph voice.toml --set turn_detection=psychic", "must be one of"),
    ],
)
def test_bad_input_exits_2_with_its_cause(capsys, arguments, message):
    Path("out").mkdir()
    record("out/call/call.wav")
    assert main(arguments.split()) == 2
    output, errors = capsys.readouterr()
    assert output == ""
    assert message in errors


def test_call_names_never_collide_or_leave_the_folder():
    files = ["a.flac", "A.wav", "a-2.wav", "a.mp3", "...wav"]
    assert call_names([Path(each) for each in files]) == ["a", "A-3", "a-2", "a-4", "call"]


def test_graph_draws_only_what_is_there(capsys):
    Path("drawn.py").write_text("async def redact(inbox, outbox): ...")
    Path("g.toml").write_text(
        'llm = false\ntts = false\nstt = ["deepgram/nova-3", "local"]\n'
        '[[actor]]\nuse = "drawn.py:redact"\non = "transcripts"'
    )
    assert main(["graph", "g.toml"]) == 0
    drawing = capsys.readouterr().out.split("Channels")[1]
    assert "-> [redact] -> turn detector" in drawing
    assert "llm" not in drawing
    assert "tts" not in drawing


def test_help_imports_no_command():
    code = (
        "import sys; from trio_agent.cli import main; main([]);"
        "print([m for m in sys.modules if m.endswith(('cli.run', 'pydantic', 'httpx'))])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "simulate" in result.stderr
    assert result.stdout == "[]\n"


def test_a_second_ctrl_c_does_not_wait_for_a_tool():
    Path("slow.py").write_text(
        "import time\ndef slow():\n    print('started', flush=True)\n    time.sleep(1000)\n"
    )
    Path("slow.toml").write_text(
        'llm = {use = "scripted", replies = [{on = "*", calls = [{name = "slow"}]}]}\n'
        'agent.tools = ["slow.py:slow"]\n'
        "options.timeouts = {tool = 1000, close = 1000}"
    )
    with start("run", "slow.toml", "--text") as process:
        print("go", file=process.stdin, flush=True)
        while "started" not in next(process.stdout):
            pass
        for _ in range(PATIENCE):
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        process.kill()
    assert process.returncode == 130


def test_the_manuals_actor_and_the_end_call_tool_work_from_a_graph_file():
    manual = (Path(__file__).parents[2] / "docs/graphs.md").read_text()
    Path("filters.py").write_text(manual.split("```python\n")[1].split("```")[0])
    Path("g.toml").write_text(
        VOICE.replace('["one"]', '["pin 1234"]').replace(
            '"Another answer."', '"Goodbye for now.", calls = [{name = "end_call"}]'
        )
        + '[agent]\ntools = ["trio_agent:end_call"]\n'
        + '[[actor]]\nuse = "filters.py:redact"\non = "transcripts"'
    )
    record("a.wav", silence=60)
    result = cli("run", "g.toml", "--input", "a.wav", "--fast", "--json")
    assert conversation(result.stdout) == ["pin ####", "Goodbye for now."]
    assert json.loads(result.stdout.splitlines()[-1])["reason"] == "agent_hang_up"


def test_a_line_over_the_limit_is_bad_input_and_the_call_so_far_is_kept():
    result = cli("run", "chat.toml", "--text", "--out", "out", typed="one\n" + "x" * 100_001)
    assert result.returncode == 2
    assert "line 2 is longer than the limit" in result.stderr
    assert " agent " in result.stdout and "(cut off)" not in result.stdout
    assert '"one"' in next(Path("out").glob("*/events.jsonl")).read_text()


def test_reload_survives_a_syntax_error_and_then_runs_the_new_code():
    def wait_for(stream, text):
        while text not in next(stream):
            pass

    Path("mine.py").write_text(
        'from trio_agent import Agent\nmake = lambda: Agent(greeting="Old.")'
    )
    Path("g.toml").write_text(f'agent.use = "mine.py:make"\n{CHAT}')
    with start("run", "g.toml", "--text", "--reload") as process:
        wait_for(process.stdout, "Old.")
        source = Path("mine.py").read_text()
        Path("mine.py").write_text(source + "(")
        wait_for(process.stderr, "SyntaxError")
        print("one", file=process.stdin, flush=True)
        wait_for(process.stdout, "First answer.")
        Path("mine.py").write_text(source.replace("Old", "New"))
        wait_for(process.stdout, "New.")
        assert "Another answer." in process.communicate("two\n", PATIENCE)[0]
    assert process.returncode == 0
