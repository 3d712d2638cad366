"""Writes a call's audio and events to a folder while it goes on."""

from .call import record_call

__all__ = ["record_call"]
