from ._record.spans import start_spans

__all__ = ["start_spans"]
