"""The check for a transport."""

import math
from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise

import trio

from ...actors.audio.resample import Resampler
from ...actors.core.runtime import open_runtime
from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import CallerInput, EndOfInput, HangUp
from ...actors.messages.events import AgentStateChanged, Closed
from ...actors.ports import Transport
from ._harness import TimeLimits, count_tasks, hum, open_call, require, require_frame

_SPEECH = 0.1
_ROUNDING = 0.005


async def check_transport(
    transport: Transport,
    *,
    sends: float = 0.0,
    hang_up: Callable[[], Awaitable[object]] | None = None,
    timeout: float = 30.0,
    promptly: float = 1.0,
) -> None:
    """Run one call over a transport that has not been opened, while your test plays the caller.

    The caller `sends` that many seconds of audio, all of which must arrive although `receive` is
    cancelled again and again. `hang_up`, if given, makes the caller leave: `receive` must then say
    so, and what the engine still does before it notices must not raise.
    """
    require(isinstance(transport, Transport), f"{type(transport).__name__} must be a Transport")
    limits = TimeLimits(timeout, promptly)
    async with open_runtime() as runtime:
        await trio.lowlevel.checkpoint()
        tasks = count_tasks()
        async with open_call(transport, runtime, limits, age=0.0) as opened:
            began = trio.current_time()
            require(isinstance(opened, Transport), "open must yield a Transport")
            require(opened.sample_rate > 0 and opened.lead >= 0, "bad sample_rate or lead")
            with limits.step("playing"):
                _play(opened, 0.0)
            with limits.step(f"receiving {sends:g} s of audio"):
                gone = await _listen(opened, sends, limits)
            if hang_up is not None:
                with limits.step("waiting for HangUp"):
                    await hang_up()
                    while not gone:
                        gone = isinstance(await _receive(opened), HangUp)
            with limits.step("ending the call"):
                _play(opened, trio.current_time() - began)
                opened.show(Closed("checked", ()))
        await limits.require_tasks(tasks, "after the call had ended")


def _play(transport: Transport, now: float) -> None:
    resampler = Resampler(transport.sample_rate)
    samples = resampler.push(hum(2 * _SPEECH))[: round(_SPEECH * transport.sample_rate)]
    samples.flags.writeable = False
    transport.show(AgentStateChanged("listening", "speaking", t=now))
    for seamless in (False, True):
        transport.play(AudioFrame(samples, transport.sample_rate, now))
        taken = transport.retract(seamless=seamless)
        taken += transport.retract(seamless=False)
        require(0 <= taken <= _SPEECH + _ROUNDING, f"it took back {taken} s of {_SPEECH} s")
    require(0 <= transport.latency < math.inf, "latency must be 0 or more")


async def _receive(transport: Transport) -> CallerInput:
    await trio.lowlevel.checkpoint()
    item = await transport.receive()
    require(isinstance(item, CallerInput), f"{item!r} is not a CallerInput")
    return item


async def _listen(transport: Transport, sends: float, limits: TimeLimits) -> bool:
    """Returns whether the caller has hung up."""
    frames: list[AudioFrame] = []
    item: CallerInput | None = None
    length, tries = 0.0, 0
    while (length < sends - _ROUNDING or tries < 4) and not isinstance(item, HangUp | EndOfInput):
        tries += 1
        item = None
        with trio.move_on_after(0.002 if tries % 2 else 0.25) as scope:
            item = await _receive(transport)
        limits.require_prompt(scope.deadline)
        if isinstance(item, AudioFrame):
            frames.append(item)
            length += item.duration
    require(length >= sends - _ROUNDING, f"only {length:.2f} s arrived")
    _check_frames(frames, transport.keeps_time)
    return isinstance(item, HangUp)


def _check_frames(frames: Sequence[AudioFrame], keeps_time: bool) -> None:
    for frame in frames:
        require_frame(frame, frames[0].sample_rate)
    for before, frame in pairwise(frames if keeps_time else ()):
        require(frame.start >= before.end - _ROUNDING, "it keeps time, but its frames overlap")
