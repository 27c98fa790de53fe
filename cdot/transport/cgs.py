"""Generalized conditional gradient splitting (Rakotomamonjy, Flamary and Courty, 2015)."""

import weakref
from functools import cache, partial

from .arrays import Array, cast, column_blocks, inner, row_dots, safe_log
from .regularizers import class_gradient, time_gradient, time_penalty, user_penalty
from .sinkhorn import Sinkhorn
from .solution import Progress


class ConditionalGradient:
    """Solve the problem with J linearised at the plan P, then move P toward that solution S."""

    def __init__(self, sinkhorn: Sinkhorn, tol: float) -> None:
        self._sinkhorn, self._problem, self._tol = sinkhorn, sinkhorn.problem, tol
        sinkhorn.balance(tol / 4)
        self._plan, self._mapped = sinkhorn.plan(), sinkhorn.barycentres()
        self._class_gradient = sinkhorn.new_buffers(1)[0] if self._problem.class_reg else None
        self._blocks = list(column_blocks(*self._problem.shape))
        self._goal: Array | None = None

    def iterate(self) -> Progress:
        sinkhorn = self._sinkhorn
        if self._goal is not None:
            self._move(self._line_search())
        excess = self._linearise()
        sinkhorn.balance(self._tol / 4)
        self._goal_mapped = sinkhorn.barycentres()
        self._goal = sinkhorn.plan(in_place=True)
        distance = divergence = 0.0
        for block in self._blocks:
            plan, goal = self._plan[:, block], self._goal[:, block]
            distance += abs(goal - plan).sum()
            divergence += (plan * (safe_log(plan) - safe_log(goal))).sum()
        objective = sinkhorn.dual + float(divergence) + excess
        return Progress(objective, float(distance) + sinkhorn.error)

    def _linearise(self) -> float:
        """Give Sinkhorn the gradient at P, and return J(P) less their inner product."""
        problem, excess, low_rank, dense = self._problem, 0.0, None, []
        if self._class_gradient is not None:
            for block in self._blocks:
                gradient = class_gradient(self._plan[:, block], problem.classes)
                self._class_gradient[:, block] = problem.class_reg * gradient
            dense.append(self._class_gradient)
        if problem.time_reg:
            a, anchor = problem.source_weights, problem.anchor
            mapped = cast(self._mapped, a.dtype)
            low_rank = problem.time_reg * time_gradient(mapped, anchor)
            excess += problem.time_reg * float(time_penalty(mapped, anchor, a))
            excess -= float(a @ row_dots(low_rank, mapped))
            low_rank = cast(low_rank, self._plan.dtype)
        if problem.regularizer is not None:
            value, self._user_gradient = self._user_penalty(self._plan)
            excess += value - inner(self._plan, self._user_gradient)
            dense.append(self._user_gradient)
        self._sinkhorn.set_gradient(low_rank, dense)
        return excess

    def _line_search(self) -> float:
        """The share of the way to S at which the whole objective, entropy included, is least."""
        from scipy.optimize import brentq

        # brentq keeps its function in a reference cycle, which must not keep our buffers.
        slope = cache(partial(ConditionalGradient._slope, weakref.proxy(self)))
        if slope(1.0) <= 0 or slope(0.0) >= 0:
            return 1.0 if slope(1.0) <= 0 else 0.0
        return brentq(slope, 0.0, 1.0, xtol=1e-12, rtol=0.01)

    def _slope(self, share: float) -> float:
        """The objective's derivative along S - P.

        S is optimal for the cost plus the gradient at P, so -log S stands in for both.
        """
        problem, goal = self._problem, self._goal
        assert goal is not None
        shift = self._goal_mapped - self._mapped
        squares = cast(row_dots(shift, shift), problem.source_weights.dtype)
        slope = 2 * problem.time_reg * share * (problem.source_weights @ squares)
        for block in self._blocks:
            direction = goal[:, block] - self._plan[:, block]
            trial = self._plan[:, block] + share * direction
            gradient = safe_log(trial) - safe_log(goal[:, block])
            if self._class_gradient is not None:
                gradient += problem.class_reg * class_gradient(trial, problem.classes)
                gradient -= self._class_gradient[:, block]
            slope += (direction * gradient).sum()
        if problem.regularizer is not None:
            direction = goal - self._plan
            _, gradient = self._user_penalty(self._plan + share * direction)
            slope += inner(direction, gradient - self._user_gradient)
        return float(slope)

    def _user_penalty(self, plan: Array) -> tuple[float, Array]:
        return user_penalty(self._problem, self._problem.layout.restore(plan), plan.dtype)

    def _move(self, share: float) -> None:
        self._plan *= 1 - share
        self._goal *= share  # type: ignore[operator]
        self._plan += self._goal
        self._mapped += share * (self._goal_mapped - self._mapped)

    def slow_down(self) -> bool:
        """The line search leaves no step to shorten."""
        return False

    def result(self) -> tuple[Array, Array]:
        """The plan and the mapped source."""
        return self._plan, self._mapped
