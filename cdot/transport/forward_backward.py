"""Bregman forward-backward splitting: the paper's Algorithm 1, with a step that sets itself."""

import math

from .arrays import Array
from .kernel import StreamedKernel
from .pace import Pace
from .plans import Plan
from .problem import Problem
from .sinkhorn import Sinkhorn
from .solution import Progress
from .terms import ClassTerm, ImplicitClassTerm, TimeTerm, UserTerm

_BOLDEST = 1.0


def safe_step(problem: Problem) -> float:
    """A constant step that always descends, from the terms' smoothness relative to the entropy."""
    squared_diameter = 4 * float(problem.target_squares.max())
    return 1 / max(problem.class_reg + problem.time_reg * squared_diameter / 2, 1)


class ForwardBackward:
    """Equation 9: a gradient step on J in log P, then Sinkhorn's projection (equation 11)."""

    def __init__(
        self,
        sinkhorn: Sinkhorn,
        tol: float,
        step: float | None = None,
        time_gradient: Array | None = None,
    ) -> None:
        """`time_gradient` is the (n, d) factor at which the time term starts."""
        problem, is_streamed = sinkhorn.problem, isinstance(sinkhorn.kernel, StreamedKernel)
        self.sinkhorn, self._tol = sinkhorn, tol
        self.time = TimeTerm(sinkhorn, time_gradient) if problem.time_reg else None
        self._dense: list[ClassTerm | UserTerm] = []
        self._implicit = None
        if problem.class_reg and is_streamed:
            self._implicit = ImplicitClassTerm(sinkhorn, self.time)
        elif problem.class_reg:
            self._dense.append(ClassTerm(sinkhorn))
        if problem.regularizer is not None:
            self._dense.append(UserTerm(sinkhorn))
        self._terms = [term for term in (*self._dense, self.time, self._implicit) if term]
        self._is_warm = time_gradient is not None
        self._constant = None if step is None else Pace.constant(step * problem.reg)
        self._boldness, self._streak = _BOLDEST, 0
        self._residual = math.inf

    def iterate(self) -> Progress:
        sinkhorn = self.sinkhorn
        if not self._terms:
            sinkhorn.balance(self._tol / 2)
            return Progress(sinkhorn.dual, 2 * sinkhorn.error)
        if self._is_warm:
            low_rank = self.time.held if self.time else None
            classes = self._implicit.held if self._implicit else None
            sinkhorn.set_gradient(low_rank, [term.held for term in self._dense], classes)
        self._is_warm = True
        sinkhorn.balance(self._inner_tolerance())
        readings = [term.step(sinkhorn, self._pace()) for term in self._terms]
        excess, decrement, alignment = map(sum, zip(*readings, strict=True))
        self._streak = self._streak + 1 if alignment >= 0 else 0
        self._residual = math.sqrt(decrement)
        return Progress(sinkhorn.dual + excess, max(self._residual, 2 * sinkhorn.error))

    def _inner_tolerance(self) -> float:
        residual = self._tol if self._constant else max(self._residual, self._tol)
        return self._boldness * self.sinkhorn.tolerance_for(residual)

    def _pace(self) -> Pace:
        momentum = self._streak / (self._streak + 3)
        return self._constant or Pace(0.0, self._boldness, min(self._boldness, 1) * momentum)

    def slow_down(self) -> bool:
        """Halve the steps, as far as the safe one. Return whether there was room to."""
        if self._constant or not self._terms:
            return False
        self._boldness /= 2
        safe = Pace.constant(safe_step(self.sinkhorn.problem))
        if self.sinkhorn.problem.regularizer is None and self._boldness < safe.plain:
            self._constant = safe
        return self._boldness > 1e-6

    def result(self) -> tuple[Plan, Array]:
        """The plan and the mapped source. No iteration may follow."""
        mapped = (self.time or self.sinkhorn).barycentres()
        return self.sinkhorn.final_plan(), mapped
