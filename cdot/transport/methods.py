"""The choice of solver, and of a stored or a recomputed kernel."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from .arrays import Array
from .cgs import ConditionalGradient
from .forward_backward import ForwardBackward
from .kernel import StoredKernel
from .memory import ALWAYS_FITS, check_memory, free_bytes
from .plans import Plan
from .problem import Problem
from .sinkhorn import Sinkhorn
from .solution import Progress
from .warm_start import matrix_free_solver

# Of float64: the tables of class by column that a matrix-free solve holds at its peak.
_CLASS_TABLES = 12
# Beyond these, a solve would take days.
_MOST_PAIRS, _MOST_PAIRS_ON_A_GPU = 1e12, 1e14


class Solver(Protocol):
    sinkhorn: Sinkhorn

    def iterate(self) -> Progress: ...

    def slow_down(self) -> bool: ...

    def result(self) -> tuple[Plan, Array]: ...


@dataclass(frozen=True)
class Method:
    """The arguments of `solve` that say how, and not what, to solve."""

    name: str
    tol: float
    step: float | None
    memory: float | None

    def solver(self, problem: Problem, dtype: Any) -> Solver:
        needed, budget = self._dense_bytes(problem, dtype), self.memory
        if budget is None:
            budget = math.inf if needed <= ALWAYS_FITS else free_bytes(problem.target) / 2
        if needed > budget and not self._needs_matrices(problem):
            _check_matrix_free(problem)
            return matrix_free_solver(problem, dtype, self.tol, budget)
        self._check_room(problem, needed)
        sinkhorn = Sinkhorn(problem, StoredKernel(problem, dtype))
        if self.name == "cgs":
            return ConditionalGradient(sinkhorn, self.tol)
        return ForwardBackward(sinkhorn, self.tol, self.step)

    def _check_room(self, problem: Problem, needed: float) -> None:
        if needed <= min(ALWAYS_FITS, math.inf if self.memory is None else self.memory):
            return
        subject = "A {:,} x {:,} problem".format(*problem.shape)
        advice = "Set memory lower, or leave it out."
        if causes := " and ".join(self._needs_matrices(problem)):
            advice = f"Without {causes} it needs no n x m matrix. Or solve on a sample."
        if self.memory is not None and needed > self.memory:
            raise ValueError(f"{subject} needs {needed:,.0f} bytes, more than memory=. {advice}")
        check_memory(problem.target, needed, subject, advice)

    def _needs_matrices(self, problem: Problem) -> list[str]:
        """The arguments that rule out a matrix-free solve."""
        given = {
            "cost=": problem.cost is not None,
            "regularizer=": problem.regularizer is not None,
            "method='cgs'": self.name == "cgs",
            "step=": self.step is not None,
        }
        return [name for name, is_given in given.items() if is_given]

    def _dense_bytes(self, problem: Problem, dtype: Any) -> float:
        buffers = 1 + 3 * bool(problem.class_reg) + 10 * (problem.regularizer is not None)
        buffers += self.name == "cgs" and not problem.class_reg
        result = problem.layout.dtype.itemsize * (problem.layout.dtype != dtype)
        return math.prod(problem.shape) * (buffers * _size_of(dtype) + result)


def _check_matrix_free(problem: Problem) -> None:
    (n, m), like = problem.shape, problem.target
    most = _MOST_PAIRS_ON_A_GPU if getattr(like, "is_cuda", False) else _MOST_PAIRS
    if n * m > most:
        raise ValueError(
            f"A {n:,} x {m:,} problem has more than the {most:.0e} pairs that this device can "
            "solve in a day or two. Solve on a sample, or use cdot.CDOT, which samples by itself."
        )
    subject = f"A problem with {len(problem.classes):,} classes and {m:,} target points"
    tables = 8 * _CLASS_TABLES * len(problem.classes) * m
    check_memory(like, tables, subject, "Use fewer classes, or leave class_reg out.")


def _size_of(dtype: Any) -> int:
    """NumPy's scalar types are not dtypes, and must be called to tell."""
    return (dtype() if callable(dtype) else dtype).itemsize
