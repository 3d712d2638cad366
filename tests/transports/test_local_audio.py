import sys

import numpy as np
import pytest

from trio_agent.actors.errors import ConfigError
from trio_agent.transports import LocalAudio
from trio_agent.transports._duplex import DuplexBuffer
from trio_agent.transports._echo import EchoCanceller


def test_retract_takes_back_exactly_what_was_not_heard(room):
    result = room.run("use_device.py", "retract")
    assert 0.1 < result["played"] < 3.9
    assert result["heard"] == pytest.approx(result["played"], abs=0.001)


def test_a_device_that_disappears_hangs_up(room):
    assert room.run("use_device.py", "unplug") == "audio_device_lost"


def test_a_wrong_device_gets_a_suggestion(room):
    assert "Did you mean 'default'?" in room.run("use_device.py", "choose", "defualt")


def test_no_sound_card_gets_another_way_to_talk(empty_room):
    assert "trio-agent run --text" in empty_room.run("use_device.py", "choose")


def test_a_missing_extra_gets_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(ConfigError, match=r'pip install "trio-agent\[audio\]"'):
        LocalAudio()


def test_missing_portaudio_gets_its_command(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(ConfigError, match=r"PortAudio library\. Run: .* install"):
        LocalAudio()


def test_both_directions_are_bounded():
    buffer = DuplexBuffer(100)
    buffer.queue(np.arange(10_000, dtype=np.int16))
    assert buffer.retract() == 500
    for _ in range(1000):
        buffer.exchange(bytes(4), bytearray(4), 2, None, False)
    heard, played = buffer.take_captured()
    assert len(heard) == len(played) == 500


def test_the_microphone_is_muted_only_while_the_canceller_learns():
    canceller = EchoCanceller(pytest.importorskip("pywebrtc_audio"), 16000)
    rng = np.random.default_rng(0)

    def share_muted(seconds, output_level):
        blocks = rng.normal(size=(round(seconds * 50), 2, 320)) * [[3000], [output_level]]
        return np.mean([not canceller.process(*block).any() for block in blocks.astype(np.int16)])

    assert share_muted(1, 0) == 0
    assert share_muted(1, 3000) == 1
    assert share_muted(1, 0) == pytest.approx(0.35, abs=0.02)
    assert share_muted(1, 3000) == pytest.approx(0.85, abs=0.04)
    assert share_muted(1, 3000) == 0
    canceller.relearn()
    assert share_muted(1, 3000) == 1
