"""Drive a solver to the tolerance: choose the precision, watch for stalls, finish the plan."""

import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .arrays import Array, cast, column_blocks, namespace
from .checks import check_memory
from .problem import Problem
from .sinkhorn import Sinkhorn
from .solution import Progress, Solution, Trace

_PATIENCE = 100
_BLOW_UP = 1e3
_LARGEST_FLOAT32_SQUARE = 1e10


class Solver(Protocol):
    def iterate(self) -> Progress: ...

    def slow_down(self) -> bool: ...

    def result(self) -> tuple[Array, Array]: ...


def descend(
    problem: Problem,
    make_solver: Callable[[Sinkhorn], Solver],
    tol: float,
    max_iter: int,
    started: float,
) -> Solution:
    """Iterate in the cheapest precision that can reach `tol`, and in float64 if that stalls."""
    history: list[tuple[float, float, float]] = []

    def attempt(dtype: Any, last_resort: bool) -> tuple[Array, Array, Array] | None:
        check_memory(problem.target, *problem.shape, _bytes_per_entry(problem, dtype))
        sinkhorn = Sinkhorn(problem, dtype)
        solver, watch = make_solver(sinkhorn), _StallWatch()
        while True:
            progress = solver.iterate()
            history.append((time.perf_counter() - started, *progress))
            if progress.residual <= tol or len(history) >= max_iter:
                break
            if watch.stalled(progress):
                if not last_resort:
                    return None
                if not solver.slow_down():
                    break
        return *solver.result(), sinkhorn.row_potential

    xp = namespace(problem.target)
    result = attempt(xp.float32, last_resort=False) if _float32_may_do(problem, tol) else None
    result = result or attempt(xp.float64, last_resort=True)
    assert result is not None
    plan, mapped, row_potential = result
    seconds, objective, residual = np.array(history).T
    converged = bool(residual[-1] <= tol) and problem.resolved
    if not converged:
        _round_to_marginals(problem, plan, mapped)
    objective += problem.marginal_cost(problem.source_weights, problem.target_weights)
    return Solution(
        plan=cast(problem.layout.restore(plan), problem.layout.dtype),
        mapped=problem.restore_points(mapped),
        converged=converged,
        n_iter=len(history),
        residual=float(residual[-1]),
        trace=Trace(seconds, problem.restore_objective(objective), residual),
        _problem=problem,
        _row_potential=row_potential,
    )


class _StallWatch:
    """Tells when neither the residual nor the objective has set a record lately, or one blew up."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._objective = self._residual = math.inf
        self._idle = 0

    def stalled(self, progress: Progress) -> bool:
        self._idle += 1
        if progress.residual < 0.99 * self._residual:
            self._residual, self._idle = progress.residual, 0
        if progress.objective + 1e-7 * abs(progress.objective) < self._objective:
            self._objective, self._idle = progress.objective, 0
        if self._idle < _PATIENCE and progress.residual < _BLOW_UP * self._residual:
            return False
        self._reset()
        return True


def _float32_may_do(problem: Problem, tol: float) -> bool:
    """Rounding errors in the log-kernel are relative errors in the plan."""
    xp = namespace(problem.target)
    rounding = xp.finfo(xp.float32).eps * (20 + problem.typical_cost + problem.typical_gradient)
    reach = max(problem.source_squares.max(), problem.target_squares.max())
    return bool(rounding < tol and reach < _LARGEST_FLOAT32_SQUARE)


def _bytes_per_entry(problem: Problem, dtype: Any) -> float:
    xp = namespace(problem.target)
    working, result = xp.finfo(dtype).bits / 8, xp.finfo(problem.layout.dtype).bits / 8
    buffers = 1 + 3 * bool(problem.class_reg) + 10 * (problem.regularizer is not None)
    return buffers * working + (result if result != working else 0)


def _round_to_marginals(problem: Problem, plan: Array, mapped: Array) -> None:
    """Take what overfills some columns and share it among the others (Altschuler et al., 2017)."""
    xp, a, b = namespace(plan), problem.source_weights, problem.target_weights
    blocks = list(column_blocks(*plan.shape))
    column_sums = xp.concat([cast(plan[:, block], b.dtype).sum(0) for block in blocks])
    kept = b / xp.maximum(column_sums, b)
    room = abs(b - kept * column_sums)
    room = cast(room / (room.sum() + 1e-300), plan.dtype)
    plan *= cast(kept, plan.dtype)
    spare = cast(abs(a - cast(plan.sum(1), a.dtype)), plan.dtype)
    for block in blocks:
        plan[:, block] += spare[:, None] * room[block]
    row_sums, carried = plan.sum(1)[:, None], plan @ cast(problem.target, plan.dtype)
    weighted = row_sums[:, 0] > 0
    mapped[weighted] = carried[weighted] / row_sums[weighted]
