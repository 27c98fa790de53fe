"""Bregman forward-backward splitting: the paper's Algorithm 1, with a step that sets itself."""

import math

from .arrays import Array
from .pace import Pace
from .problem import Problem
from .sinkhorn import Sinkhorn
from .solution import Progress
from .terms import ClassTerm, TimeTerm, UserTerm

_BOLDEST = 1.0


def safe_step(problem: Problem) -> float:
    """A constant step that always descends, from the terms' smoothness relative to the entropy."""
    squared_diameter = 4 * float(problem.target_squares.max())
    return 1 / max(problem.class_reg + problem.time_reg * squared_diameter / 2, 1)


class ForwardBackward:
    """Equation 9: a gradient step on J in log P, then Sinkhorn's projection (equation 11)."""

    def __init__(self, sinkhorn: Sinkhorn, tol: float, step: float | None) -> None:
        problem = sinkhorn.problem
        self._sinkhorn, self._tol = sinkhorn, tol
        self._time = TimeTerm(sinkhorn) if problem.time_reg else None
        self._dense: list[ClassTerm | UserTerm] = [ClassTerm(sinkhorn)] if problem.class_reg else []
        if problem.regularizer is not None:
            self._dense.append(UserTerm(sinkhorn))
        self._terms = [*self._dense, self._time] if self._time else self._dense
        self._constant = None if step is None else Pace.constant(step * problem.reg)
        self._boldness, self._streak = _BOLDEST, 0
        self._residual = math.inf

    def iterate(self) -> Progress:
        sinkhorn = self._sinkhorn
        if not self._terms:
            sinkhorn.balance(self._tol / 2)
            return Progress(sinkhorn.dual, 2 * sinkhorn.error)
        if self._residual < math.inf:
            low_rank = self._time.held if self._time else None
            sinkhorn.set_gradient(low_rank, [term.held for term in self._dense])
        sinkhorn.balance(self._inner_tolerance())
        readings = [term.step(sinkhorn, self._pace()) for term in self._terms]
        excess, decrement, alignment = map(sum, zip(*readings, strict=True))
        self._streak = self._streak + 1 if alignment >= 0 else 0
        self._residual = math.sqrt(decrement)
        return Progress(sinkhorn.dual + excess, max(self._residual, 2 * sinkhorn.error))

    def _inner_tolerance(self) -> float:
        """An exact projection is wasted far from the optimum, but stiff terms magnify its error."""
        slack = self._boldness / (30 + self._sinkhorn.problem.typical_gradient)
        return slack * (self._tol if self._constant else min(max(self._residual, self._tol), 0.5))

    def _pace(self) -> Pace:
        momentum = self._streak / (self._streak + 3)
        return self._constant or Pace(0.0, self._boldness, min(self._boldness, 1) * momentum)

    def slow_down(self) -> bool:
        """Halve the steps, as far as the safe one. Return whether there was room to."""
        if self._constant or not self._terms:
            return False
        self._boldness /= 2
        safe = Pace.constant(safe_step(self._sinkhorn.problem))
        if self._sinkhorn.problem.regularizer is None and self._boldness < safe.plain:
            self._constant = safe
        return self._boldness > 1e-6

    def result(self) -> tuple[Array, Array]:
        """The plan and the mapped source. No iteration may follow."""
        mapped = self._sinkhorn.barycentres()
        return self._sinkhorn.plan(in_place=True), mapped
