"""The classes that users subclass to say how an assistant behaves."""

from ._agent import FROM_SESSION as FROM_SESSION
from ._agent import Agent

__all__ = ["Agent"]
