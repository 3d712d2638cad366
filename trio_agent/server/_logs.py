"""Log lines as JSON, each with the id of the call that it came from."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

logger = logging.getLogger("trio_agent.server")

current_call_id = ContextVar[str | None]("call_id", default=None)


def log(message: str, level: int = logging.INFO, **fields: object) -> None:
    logger.log(level, message, extra={"fields": fields, "call_id": current_call_id.get()})


class JSONFormatter(logging.Formatter):
    """One JSON object a line. What a handler, hook or tool logs gets its `call_id` too."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if call_id := getattr(record, "call_id", None) or current_call_id.get():
            line["call_id"] = call_id
        if isinstance(fields := getattr(record, "fields", None), dict):
            line |= fields
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
