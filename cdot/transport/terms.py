"""The forward step of each regularizer.

A term holds the part of the log-kernel that stands for its gradient, and moves it toward the
gradient at the current plan. The paper's update of log P is exactly this running average.
"""

import math
from typing import NamedTuple

from .arrays import Array, cast, row_dots, safe_log
from .pace import CURVATURE_MEMORY, Pace, stride
from .passes import RowState
from .regularizers import user_penalty
from .sinkhorn import Sinkhorn


class Reading(NamedTuple):
    """What a term saw at the plan, before it moved."""

    excess: float
    """The regularizer's value, less the plan's inner product with what was held."""
    decrement: float
    """The plan's mean of residual times damped residual: about its squared error."""
    alignment: float
    """The plan's mean of residual times velocity: negative after an overshoot."""


class ClassTerm:
    """The group lasso, with a step for each entry of the plan."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        self.held, self._velocity = sinkhorn.new_buffers(2)

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        problem = sinkhorn.problem
        plan = sinkhorn.kernel, sinkhorn.row_scaling, sinkhorn.column_scaling
        sums = sinkhorn.passes.step_classes(
            *plan, problem.classes, self.held, self._velocity, problem.class_reg, pace
        )
        return Reading(*sums.tolist())


class TimeTerm:
    """The time regularizer, with a step for each row. It holds only the (n, d) factor."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        xp, problem = sinkhorn.xp, sinkhorn.problem
        target = cast(problem.target, sinkhorn.dtype)
        self._powers = xp.concat([target, row_dots(target, target)[:, None]], axis=1)
        a, anchor = problem.source_weights, cast(problem.anchor, sinkhorn.dtype)
        self.held, *moves = (xp.zeros_like(anchor) for _ in range(4))
        self._state = RowState._make([a, anchor, self.held, *moves, xp.zeros_like(a)])

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        moments, strength = sinkhorn.row_totals(self._powers), sinkhorn.problem.time_reg
        sums = sinkhorn.passes.step_rows(moments, sinkhorn.row_sums, self._state, strength, pace)
        return Reading(*sums.tolist())


class UserTerm:
    """A regularizer known only by value and gradient, with one step from their secants."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        self.held, self._velocity = sinkhorn.new_buffers(2)
        self._last: tuple[Array, Array] | None = None
        self._curvature = 0.0

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        problem, plan = sinkhorn.problem, sinkhorn.plan()
        value, gradient = user_penalty(problem, problem.layout.restore(plan))
        gradient = cast(gradient, plan.dtype)
        residual = gradient - self.held
        square = float((plan * residual * residual).sum())
        if self._last is None:
            self._curvature = math.sqrt(square)
        else:
            last_plan, last_gradient = self._last
            change = plan - last_plan
            bend = float((change * (gradient - last_gradient)).sum())
            distance = float((change * (safe_log(plan) - safe_log(last_plan))).sum())
            self._curvature = max(
                2 * abs(bend) / (distance + 1e-300), CURVATURE_MEMORY * self._curvature
            )
        self._last = plan, gradient
        damping = 1 / (1 + self._curvature)
        reading = Reading(
            excess=value - float((plan * self.held).sum()),
            decrement=square,
            alignment=float((plan * residual * self._velocity).sum()),
        )
        self._velocity, move = stride(pace, self._velocity, residual, residual * damping)
        self.held += move
        return reading
