"""One call, from the application's side."""

from ._open import Plan as Plan
from ._open import open_planned_session as open_planned_session
from ._open import open_session

__all__ = ["open_session"]
