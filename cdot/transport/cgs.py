"""Generalized conditional gradient splitting (Rakotomamonjy, Flamary and Courty, 2015)."""

import math
import weakref
from functools import cache, partial

from .arrays import Array, cast, inner, row_dots
from .kernel import for_each_panel
from .pace import Pace
from .plans import Plan, StoredPlan
from .regularizers import time_gradient, time_penalty
from .sinkhorn import Sinkhorn
from .solution import Progress
from .user_regularizer import user_penalty

_WHOLE_STEP = Pace(1.0, 0.0, 0.0)


class ConditionalGradient:
    """Solve the problem with J linearised at the plan P, then move P toward that solution S."""

    def __init__(self, sinkhorn: Sinkhorn, tol: float) -> None:
        self.sinkhorn, self._problem, self._tol = sinkhorn, sinkhorn.problem, tol
        problem = sinkhorn.problem
        has_terms = problem.class_reg or problem.time_reg or problem.regularizer
        self._distance = math.inf if has_terms else 0.0
        self._balance()
        self._mapped = sinkhorn.barycentres()
        self._plan = sinkhorn.plan(out=sinkhorn.kernel.empty(*problem.shape))
        self._class_gradient = sinkhorn.new_buffers(1)[0] if problem.class_reg else None
        self._goal: Array = sinkhorn.plan()
        self._first_slopes: list[float] | None = None

    def iterate(self) -> Progress:
        sinkhorn = self.sinkhorn
        if self._first_slopes is not None:
            self._move(self._line_search())
        excess = self._linearise()
        self._balance()
        self._goal_mapped, self._goal = sinkhorn.barycentres(), sinkhorn.plan()
        self._distance, divergence, *self._first_slopes = self._along_line(0.0)
        return Progress(sinkhorn.dual + divergence + excess, self._distance + sinkhorn.error)

    def _balance(self) -> None:
        self.sinkhorn.balance(max(self.sinkhorn.tolerance_for(self._distance), self._tol / 30))

    def _along_line(self, share: float) -> list[float]:
        self.sinkhorn.kernel.n_passes += 1
        ends = self._plan, self._goal
        return self.sinkhorn.passes.along_line(*ends, self._problem.classes, share).tolist()

    def _linearise(self) -> float:
        """Give Sinkhorn the gradient at P, and return J(P) less their inner product."""
        problem, excess, low_rank, dense = self._problem, 0.0, None, []
        if self._class_gradient is not None:
            ones = (
                self.sinkhorn.xp.ones_like(w)
                for w in (problem.source_weights, problem.target_weights)
            )
            # S has served, so its buffer takes the velocity, which a whole step does not use.
            buffers = self._class_gradient, self._goal
            self.sinkhorn.passes.step_classes(
                self._plan, *ones, problem.classes, *buffers, problem.class_reg, _WHOLE_STEP
            )
            self.sinkhorn.kernel.n_passes += 1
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
        self.sinkhorn.set_gradient(low_rank, dense)
        return excess

    def _line_search(self) -> float:
        """The share of the way to S at which the whole objective, entropy included, is least."""
        from scipy.optimize import brentq

        shift, a = self._goal_mapped - self._mapped, self._problem.source_weights
        curvature = 2 * self._problem.time_reg * float(a @ cast(row_dots(shift, shift), a.dtype))
        # brentq keeps its function in a reference cycle, which must not keep our buffers.
        slope = cache(partial(ConditionalGradient._slope, weakref.proxy(self), curvature))
        if slope(1.0) <= 0 or slope(0.0) >= 0:
            return 1.0 if slope(1.0) <= 0 else 0.0
        return brentq(slope, 0.0, 1.0, xtol=1e-12, rtol=0.05)

    def _slope(self, time_curvature: float, share: float) -> float:
        """The objective's derivative along S - P.

        S is optimal for the cost plus the gradient at P, so -log S stands in for both.
        """
        problem, first = self._problem, self._first_slopes
        assert first is not None
        entropy, classes = self._along_line(share)[2:] if share else first
        slope = entropy + problem.class_reg * (classes - first[1]) + time_curvature * share
        if problem.regularizer is not None and share:
            direction = self._goal - self._plan
            _, gradient = self._user_penalty(self._plan + share * direction)
            slope += inner(direction, gradient - self._user_gradient)
        return slope

    def _user_penalty(self, plan: Array) -> tuple[float, Array]:
        return user_penalty(self._problem, self._problem.layout.restore(plan), plan.dtype)

    def _move(self, share: float) -> None:
        def mix(rows: slice) -> None:
            plan, goal = self._plan[rows], self._goal[rows]
            plan *= 1 - share
            goal *= share
            plan += goal

        for_each_panel(self._plan, mix)
        self._mapped += share * (self._goal_mapped - self._mapped)
        self.sinkhorn.kernel.n_passes += 1

    def slow_down(self) -> bool:
        """The line search leaves no step to shorten."""
        return False

    def result(self) -> tuple[Plan, Array]:
        """The plan and the mapped source."""
        return StoredPlan(self._problem, self._plan), self._mapped
