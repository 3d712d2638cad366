"""The pages that show recorded calls."""

from .call_page import write_report

__all__ = ["write_report"]
