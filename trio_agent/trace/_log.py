from ._record.log import TraceLog as Log
from ._record.log import write_log

__all__ = ["Log", "write_log"]
