"""The STT side of a speech-to-speech model: audio goes to its session, and turns come back."""

import trio
from trio.abc import ReceiveChannel, SendChannel

from ....actors.core.channels import open_service_nursery
from ....actors.messages.audio import AudioFrame, Flush, InputEnabled
from ....actors.messages.chat import ChatMessage, LLMRequest
from ....actors.messages.transcripts import Transcript
from ....actors.ports import STTInput
from .session import ServerSession
from .turns import WAIT_TO_HEAR_AGAIN


async def report_turns(
    session: ServerSession,
    audio: ReceiveChannel[STTInput],
    transcripts: SendChannel[Transcript],
    timeout: float,
) -> None:
    """Run until `audio` ends. `timeout` bounds each wait for the server."""
    turns, reports, fed = session.turns, session.turns.reports, trio.Event()
    async with open_service_nursery() as nursery:
        nursery.start_soon(_feed, session, audio, timeout, fed)
        while reports or not fed.is_set():
            await session.until(lambda: reports or fed.is_set())
            if reports:
                await transcripts.send(reports[0])
                reports.popleft()
            # Raising restarts the stream, so it waits until no turn would be disturbed.
            if turns.failed is not None and not (reports or turns.awaiting_words):
                reason, turns.failed = turns.failed, None
                raise session.account.error(f"a turn could not be transcribed: {reason}")
    if session.failure is not None and session.turns.awaiting_words:
        raise session.failure


async def wait_until_heard(session: ServerSession, request: LLMRequest) -> None:
    """A turn with no words yet exists only as audio, which a new server must first hear again."""
    wordless = {
        item.id for item in request.items if isinstance(item, ChatMessage) and not item.text
    }
    needed = [turn for turn in session.turns.awaiting_words if turn.id in wordless]
    with trio.move_on_after(WAIT_TO_HEAR_AGAIN):
        await session.until(lambda: all(turn.stored or turn.text is not None for turn in needed))


async def _feed(
    session: ServerSession, audio: ReceiveChannel[STTInput], timeout: float, fed: trio.Event
) -> None:
    turns = session.turns
    async for item in audio:
        if isinstance(item, AudioFrame):
            session.send_audio(item)
        elif isinstance(item, Flush):
            finals = turns.finals
            await _flush(session, timeout)
            if turns.finals == finals and not (turns.awaiting_words or session.failure):
                turns.reports.append(Transcript(""))
        elif not isinstance(item, InputEnabled):
            session.note_voice(item)
        elif item == InputEnabled(False):
            session.end_turn()
        turns.give_up(trio.current_time())
        if turns.reports:
            session.notify()
    await _flush(session, timeout)
    with trio.move_on_after(timeout):
        await session.until(lambda: not turns.awaiting_words or session.failure)
    fed.set()
    session.notify()


async def _flush(session: ServerSession, timeout: float) -> None:
    session.end_turn()
    with trio.move_on_after(timeout):
        await session.catch_up()
