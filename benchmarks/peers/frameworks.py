"""The three frameworks: where each is installed, and how one measurement of it is started."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import workload as w

_HERE = Path(__file__).parent
_START_UP_LIMIT = 60
_QUIET = {
    **w.OFFLINE,
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_PASSED_ON = ("HOME", "PATH", "LANG", "XDG_", "TRIO_AGENT_", "HF_HOME")


@dataclass(frozen=True)
class Framework:
    name: str
    title: str
    package: str
    script: str
    imports: str
    """What a program must import to build a voice agent, without any provider."""
    first_size: int
    pinned: str | None = None
    extras: str = ""

    @property
    def python(self) -> Path:
        return w.TOOLS / self.name / "bin" / "python" if self.pinned else Path(sys.executable)

    def install(self) -> None:
        stamp = w.TOOLS / self.name / f".installed-{self.pinned}{self.extras}"
        if self.pinned and not stamp.exists():
            print(f"Installing {self.package} {self.pinned}", flush=True)
            subprocess.run([sys.executable, "-m", "venv", stamp.parent], check=True)
            wanted = [f"{self.package}{self.extras}=={self.pinned}", "uvicorn"]
            subprocess.run([self.python, "-m", "pip", "install", "--quiet", *wanted], check=True)
            stamp.touch()

    def version(self) -> str:
        code = f"from importlib.metadata import version; print(version({self.package!r}))"
        return self._run("-c", code).strip()

    def import_seconds(self, core: int) -> float:
        code = (
            f"import os, time; os.sched_setaffinity(0, [{core}]); began = time.perf_counter()\n"
            f"{self.imports}\nprint(time.perf_counter() - began)"
        )
        return statistics.median(float(self._run("-c", code)) for _ in range(3))

    def trial(self, calls: int, seconds: float, *flags: str) -> dict:
        """Run one size in a new process. One that hangs has failed; one that crashes raises."""
        arguments = [_HERE / self.script, "--calls", str(calls), "--seconds", str(seconds), *flags]
        try:
            output = self._run(*arguments, timeout=w.WARM_UP + seconds + _START_UP_LIMIT)
        except subprocess.TimeoutExpired:
            return {"calls": calls, "holds": False, "timed_out": True}
        return json.loads(output.splitlines()[-1])

    def _run(self, *arguments: str | Path, timeout: float = _START_UP_LIMIT) -> str:
        # No key, proxy or collector's address reaches a framework.
        env = {key: value for key, value in os.environ.items() if key.startswith(_PASSED_ON)}
        # The callers need wsproto, which only our environment is sure to have.
        env["CALLERS_PYTHON"] = sys.executable
        done = subprocess.run(
            [self.python, *arguments],
            env=env | _QUIET,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if done.returncode:
            raise RuntimeError(
                f"{self.title} exited with {done.returncode}:\n{done.stderr[-3000:]}"
            )
        return done.stdout


OURS = Framework(
    name="ours",
    title="trio-agent",
    package="trio-agent",
    script="ours.py",
    imports="from trio_agent import LLM, STT, TTS, Agent, Graph, Transport, open_session",
    first_size=240,
)
LIVEKIT = Framework(
    name="livekit",
    title="LiveKit Agents",
    package="livekit-agents",
    pinned="1.8.10",
    script="with_livekit.py",
    imports="from livekit.agents import Agent, AgentSession, llm, stt, tts",
    first_size=80,
)
PIPECAT = Framework(
    name="pipecat",
    title="Pipecat",
    package="pipecat-ai",
    pinned="1.15.0",
    extras="[websocket,webrtc]",
    script="with_pipecat.py",
    imports=(
        "import pipecat.pipeline.pipeline, pipecat.pipeline.worker, pipecat.workers.runner, "
        "pipecat.processors.aggregators.llm_response_universal, pipecat.services.llm_service, "
        "pipecat.services.stt_service, pipecat.services.tts_service, "
        "pipecat.transports.base_input, pipecat.transports.base_output"
    ),
    first_size=36,
)
PEERS = (LIVEKIT, PIPECAT)
FRAMEWORKS = (OURS, *PEERS)
