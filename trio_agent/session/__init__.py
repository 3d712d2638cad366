"""One call, from the application's side."""

from ._open import open_planned_session as open_planned_session
from ._open import open_session
from ._plan import Plan as Plan

__all__ = ["open_session"]
