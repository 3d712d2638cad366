from typing import Any

from ._record import spans


def start_spans(session: Any, _: None) -> Any:
    return spans.start_spans(session)
