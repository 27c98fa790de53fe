"""A user's regularizer, which sees the plan in the user's order, mass and dtype."""

from typing import Any

from . import checks
from .arrays import Array, cast, namespace
from .kernel import for_each_panel
from .problem import Problem


def user_penalty(problem: Problem, user_plan: Array, dtype: Any) -> tuple[float, Array]:
    """Its value and gradient, in the solver's units and order."""
    assert problem.regularizer is not None
    xp, layout = namespace(user_plan), problem.layout
    gradient = problem.regularizer.gradient(user_plan)
    gradient = checks.as_shaped(
        "The regularizer's gradient", gradient, user_plan, layout.shape, "as the plan has"
    )
    value = float(problem.regularizer.value(user_plan)) / (problem.reg * layout.mass)
    ordered = xp.empty(problem.shape, dtype=dtype, device=gradient.device)

    def reorder(rows: slice) -> None:
        xp.divide(cast(layout.select(gradient, rows), dtype), problem.reg, out=ordered[rows])

    for_each_panel(ordered, reorder)
    return value, ordered
