"""Pictures of a track and of a solve.

Each function draws on the axes `ax`, or on new ones, and returns them. `steps` is a sequence of
StepReports, such as ``result.steps`` or ``model.history_``, and `names` has a name for each.
"""

from .history import accuracy, class_shares, column_drift, drift, health
from .projection import view
from .solver import convergence, plan
from .style import class_colours
from .track import animate, panels, sequence, tracked

__all__ = [
    "accuracy",
    "animate",
    "class_colours",
    "class_shares",
    "column_drift",
    "convergence",
    "drift",
    "health",
    "panels",
    "plan",
    "sequence",
    "tracked",
    "view",
]
