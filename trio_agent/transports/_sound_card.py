"""Opens a sound card through PortAudio, and says what mends it when that fails."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from trio_agent.actors.errors import ConfigError, suggest

Device: TypeAlias = int | str | None

_BLOCKS_PER_SECOND = 50
_BUFFER_SECONDS = 0.12
"""The callback waits for the interpreter's lock. With half of this, a busy machine drops audio."""
_RATES = (48000, 32000, 16000, 44100)
_LIST_DEVICES = "List the devices with: python -m sounddevice"
_INSTALL_PORTAUDIO = {
    "linux": "sudo apt install libportaudio2 (on Fedora: sudo dnf install portaudio)",
    "darwin": "brew install portaudio",
}


def import_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ConfigError(
            f'The microphone needs the package {module}. Run: pip install "trio-agent[audio]"'
        ) from None


def import_sounddevice() -> Any:
    try:
        return import_extra("sounddevice")
    except OSError:
        command = _INSTALL_PORTAUDIO.get(sys.platform, "pip install --force-reinstall sounddevice")
        raise ConfigError(f"The microphone needs the PortAudio library. Run: {command}") from None


def choose_rate(input_device: Device, output_device: Device) -> int:
    """A sample rate that both devices take."""
    sounddevice = import_sounddevice()
    _check_device(sounddevice, input_device, "input")
    _check_device(sounddevice, output_device, "output")
    for rate in _RATES:
        try:
            sounddevice.check_input_settings(input_device, 1, "int16", samplerate=rate)
            sounddevice.check_output_settings(output_device, 1, "int16", samplerate=rate)
        except sounddevice.PortAudioError as error:
            refusal = error
        else:
            return rate
    raise _cannot_open(refusal)


def start_stream(devices: tuple[Device, Device], rate: int, callback: Callable[..., None]) -> Any:
    """One duplex stream, so that each block of input comes with the output of that moment."""
    sounddevice = import_sounddevice()
    stream = None
    try:
        stream = sounddevice.RawStream(
            samplerate=rate,
            blocksize=rate // _BLOCKS_PER_SECOND,
            device=devices,
            channels=1,
            dtype="int16",
            latency=_BUFFER_SECONDS,
            callback=callback,
        )
        stream.start()
    except (sounddevice.PortAudioError, ValueError) as error:
        if stream is not None:
            stream.close()
        raise _cannot_open(error) from None
    return stream


def _cannot_open(error: Exception) -> ConfigError:
    return ConfigError(
        f"The sound card cannot be opened ({error}). Close other programs that use it, "
        f"or choose another. {_LIST_DEVICES}"
    )


def _check_device(sounddevice: Any, device: Device, kind: str) -> None:
    try:
        sounddevice.query_devices(device, kind)
    except (sounddevice.PortAudioError, ValueError):
        devices = sounddevice.query_devices()
        names = [each["name"] for each in devices if each[f"max_{kind}_channels"]]
        raise ConfigError(_explain_missing(device, kind, names)) from None


def _explain_missing(device: Device, kind: str, names: list[str]) -> str:
    part = "microphone" if kind == "input" else "speaker"
    if not names:
        return (
            f"No {part} was found. Connect one, or go without: `trio-agent run --text`, "
            f"or `trio-agent run --input FILE --out DIR`. {_LIST_DEVICES}"
        )
    wanted = "is the default" if device is None else f"matches {kind}_device={device!r}"
    return f"No single {part} {wanted}. {suggest(str(device), names)} {_LIST_DEVICES}"
