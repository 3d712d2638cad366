"""What a tool can know of the call that it runs in."""

from typing import TYPE_CHECKING, Any, Generic, cast

import trio
from attrs import frozen

from ..actors.errors import ConfigError
from ..actors.messages.chat import FunctionCall

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ..session._session import Session

    Userdata = TypeVar("Userdata", default=Any)
else:
    from typing import TypeVar

    Userdata = TypeVar("Userdata")

MAX_PROGRESS = 2000


@frozen
class RunContext(Generic[Userdata]):
    """A tool's argument of this type is filled in by the session. The model never sees it."""

    session: "Session"
    call: FunctionCall

    @property
    def userdata(self) -> Userdata:
        return cast(Userdata, self.session.userdata)

    @property
    def call_id(self) -> str:
        """The id of this tool call, as in events and history."""
        return self.call.call_id

    async def update(self, text: str) -> None:
        """Report progress. From now on the conversation goes on while this tool runs.

        The agent tells the user the latest report, and in the end the result, when nobody speaks.
        """
        from ..actors.messages.events import ToolProgress

        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"update() needs some text, not {text!r}")
        if self.session.close_reason is None:
            progress = ToolProgress(self.call.name, self.call_id, text[:MAX_PROGRESS])
            await self.session._parts.supervisor.send(progress)
        else:
            await trio.lowlevel.checkpoint()
