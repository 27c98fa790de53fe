"""The forward step of each regularizer.

A term holds the part of the log-kernel that stands for its gradient, and moves it toward the
gradient at the current plan. The paper's update of log P is exactly this running average.
"""

import math
from typing import NamedTuple

from .arrays import Array, cast, namespace, row_dots, safe_log
from .pace import Pace
from .regularizers import time_gradient, time_penalty, user_penalty
from .sinkhorn import Sinkhorn

# A curvature that was met once is forgotten slowly: a row that has just settled on one target
# point looks flat there, and a full step would throw it back across.
_MEMORY = 0.85
_LEAST_VARIANCE = 1e-3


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
        self.held, self._velocity = sinkhorn.new_buffer(), sinkhorn.new_buffer()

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
        self._weights = cast(problem.source_weights, sinkhorn.dtype)
        self._anchor = cast(problem.anchor, sinkhorn.dtype)
        self.held, self._velocity = xp.zeros_like(self._anchor), xp.zeros_like(self._anchor)
        self._last: tuple[Array, Array, Array] | None = None

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        xp, a, strength = sinkhorn.xp, self._weights, sinkhorn.problem.time_reg
        moments = sinkhorn.average(self._powers)
        mapped = moments[:, :-1]
        variance = abs(moments[:, -1] - row_dots(mapped, mapped))
        gradient = strength * time_gradient(mapped, self._anchor)
        residual = gradient - self.held
        square, along = row_dots(residual, residual), row_dots(residual, self._velocity)
        curvature = self._curvature(gradient, 2 * strength * variance, overshot=along < 0)
        damping = 1 / (1 + curvature)
        sensitivity = xp.minimum(variance, curvature / (2 * strength)) + _LEAST_VARIANCE
        value = strength * time_penalty(mapped, self._anchor, a)
        reading = Reading(
            excess=value - float(a @ row_dots(self.held, mapped)),
            decrement=float(a @ (square * damping * sensitivity)),
            alignment=float(a @ (along * variance)),
        )
        pace.advance(self.held, self._velocity, residual, residual * damping[:, None])
        return reading

    def _curvature(self, gradient: Array, bound: Array, overshot: Array) -> Array:
        """Each row's curvature, from its last secant and from the bound that holds locally."""
        xp, curvature = namespace(gradient), bound
        if self._last is not None:
            last_gradient, last_held, last = self._last
            change, move = gradient - last_gradient, self.held - last_held
            secant = row_dots(change, change) / (abs(row_dots(change, move)) + 1e-20)
            raised = xp.minimum(secant, 2 * (1 + xp.maximum(bound, last)))
            curvature = xp.where(overshot, raised, xp.minimum(2 * secant, bound))
            curvature = xp.maximum(curvature, _MEMORY * last)
        self._last = gradient, xp.asarray(self.held, copy=True), curvature
        return curvature


class UserTerm:
    """A regularizer known only by value and gradient, with one step from their secants."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        self.held, self._velocity = sinkhorn.new_buffer(), sinkhorn.new_buffer()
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
            self._curvature = max(2 * abs(bend) / (distance + 1e-300), _MEMORY * self._curvature)
        self._last = plan, gradient
        damping = 1 / (1 + self._curvature)
        reading = Reading(
            excess=value - float((plan * self.held).sum()),
            decrement=square,
            alignment=float((plan * residual * self._velocity).sum()),
        )
        pace.advance(self.held, self._velocity, residual, residual * damping)
        return reading
