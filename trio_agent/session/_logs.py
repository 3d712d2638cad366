"""Names the call in each log record, and keeps a private task's words out of them."""

import logging
import traceback
from contextvars import ContextVar

from attrs import define

from ..actors.errors import leaves

logger = logging.getLogger("trio_agent")


@define
class CallLog:
    call_id: str
    private: bool = False

    def error(self, source: str, message: str, *, recoverable: bool) -> None:
        level = logging.WARNING if recoverable else logging.ERROR
        line = f"{source} error in call {self.call_id}: {message}"
        logger.log(level, line, extra={"call_id": self.call_id})


current_call: ContextVar[CallLog | None] = ContextVar("current_call", default=None)


def _mark(record: logging.LogRecord) -> bool:
    if (call := current_call.get()) is None:
        return True
    record.call_id = call.call_id
    if call.private:
        # An exception's message, or a line's arguments, may quote what the caller said.
        lines = [str(record.msg).replace("%s", "...")]
        for error in leaves(record.exc_info[1]) if record.exc_info and record.exc_info[1] else ():
            lines.append("".join(traceback.format_tb(error.__traceback__)) + type(error).__name__)
        record.msg, record.args, record.exc_info = "\n".join(lines), (), None
    return True


logger.addFilter(_mark)
