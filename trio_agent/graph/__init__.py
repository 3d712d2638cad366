"""Which providers, options and actors a call runs with."""

from ._actors import ACTOR_PLACES as ACTOR_PLACES
from ._graph import STAGES as STAGES
from ._graph import Graph
from ._graph import StageSpec as StageSpec

__all__ = ["Graph"]
