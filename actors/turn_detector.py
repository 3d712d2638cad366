"""The turn detector: a thin loop around `TurnTaking`."""

from attrs import frozen

from .core.channels import LossySender
from .core.mailbox import Inbox, Journal, Outbox, run_machine
from .core.runtime import CallContext
from .messages.audio import Flush
from .messages.commands import SupervisorInput
from .messages.turns import AskOverlap, AskTurnModel, Configure, FlushStage, TurnOutput
from .policy.turns.machine import TurnTaking
from .ports import STTInput, VADInput


@frozen
class Outputs:
    supervisor: Outbox[SupervisorInput]
    turn_model: Outbox[AskTurnModel]
    overlap: Outbox[AskOverlap]
    vad: LossySender[VADInput]
    stt: LossySender[STTInput]


async def turn_detector(
    inbox: Inbox,
    to: Outputs,
    config: Configure,
    id_prefix: str,
    call: CallContext,
    journal: Journal | None,
) -> None:
    def act(output: TurnOutput, now: float) -> None:
        match output:
            case AskTurnModel():
                to.turn_model.post(output)
            case AskOverlap():
                to.overlap.post(output)
            case FlushStage(stage):
                (to.vad if stage == "vad" else to.stt).put(Flush())
            case _:
                to.supervisor.post(output)

    machine = TurnTaking(config, id_prefix)
    await run_machine("turn_detector", machine, inbox, act, call, journal, lateness=1)
