import json
import os
import subprocess
import sys
import tempfile
import time
from ctypes.util import find_library
from pathlib import Path

import pytest


class Room:
    """A private PulseAudio server whose microphone hears all that its speaker plays."""

    def __init__(self, folder):
        self.socket = folder / "socket"
        (folder / "alsa.conf").write_text("pcm.default { type pulse }\n")
        self.env = os.environ | {
            "PULSE_SERVER": f"unix:{self.socket}",
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
        }
        self._folder = str(folder)

    def start(self):
        modules = [
            "module-null-sink sink_name=room rate=48000 channels=1 norewinds=1",
            f"module-native-protocol-unix socket={self.socket} auth-anonymous=1",
        ]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
        homes = ("HOME", "XDG_CONFIG_HOME", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH")
        self.server = subprocess.Popen(
            [*command, "--log-level=error", *(f"--load={module}" for module in modules)],
            env=self.env
            | dict.fromkeys(homes, self._folder)
            | {"DBUS_SESSION_BUS_ADDRESS": "none"},
        )
        self.env["ROOM_PID"] = str(self.server.pid)
        deadline = time.monotonic() + 30
        while not self.socket.exists():
            assert self.server.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)

    def run(self, script, *arguments):
        """PortAudio finds its devices on import, so each use is a process of its own."""
        command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def empty_room(system_program):
    system_program("pulseaudio")
    has_plugin = any(Path("/usr/share/alsa/alsa.conf.d").glob("*pulse*"))
    if not find_library("portaudio") or not has_plugin:
        pytest.skip("libportaudio2 or libasound2-plugins is not installed")
    # Not tmp_path: the path of a socket must be short.
    with tempfile.TemporaryDirectory() as folder:
        yield Room(Path(folder))


@pytest.fixture
def room(empty_room):
    try:
        empty_room.start()
        yield empty_room
    finally:
        empty_room.server.kill()
        empty_room.server.wait()
