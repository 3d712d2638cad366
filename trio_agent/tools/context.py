"""What a tool can know of the call that it runs in."""

from typing import TYPE_CHECKING, Any, Generic, cast

from attrs import frozen

from ..actors.messages.chat import FunctionCall

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ..session._session import Session

    Userdata = TypeVar("Userdata", default=Any)
else:
    from typing import TypeVar

    Userdata = TypeVar("Userdata")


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
