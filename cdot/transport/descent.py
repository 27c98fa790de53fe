"""Drive a solver to the tolerance: choose the precision, watch for stalls, finish the plan."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, cast, namespace, safe_log
from .back_ends import has_true_float32
from .forbidden import FORBIDDEN
from .methods import Method
from .penalties import best_log_mass
from .plans import Plan, StoredPlan
from .potentials import Dual
from .problem import SHARPEST, Problem
from .solution import Progress, Solution, Trace

_PATIENCE = 100
_BLOW_UP = 1e3
_FLOAT32_EPS, _LARGEST_FLOAT32_SQUARE = 2.0**-23, 1e10


class _Outcome(NamedTuple):
    plan: Plan
    mapped: Array
    row_potential: Array
    column_potential: Array


def descend(
    problem: Problem,
    method: Method,
    max_iter: int,
    started: float,
    show: Callable[[int, float], None] | None = None,
) -> Solution:
    """Iterate in the cheapest precision that can reach `tol`, and in float64 if that stalls.

    `show` is told of each sweep: the iterations so far, and the latest residual.
    """
    history: list[tuple[float, float, float, float]] = []
    tol = method.tol

    def attempt(dtype: Any, last_resort: bool) -> _Outcome | None:
        solver, watch = method.solver(problem, dtype), _StallWatch()
        sinkhorn, earlier = solver.sinkhorn, history[-1][-1] if history else 0
        if show is not None:
            sinkhorn.on_round = lambda error: show(
                len(history), history[-1][2] if history else error
            )
        while True:
            progress = solver.iterate()
            passes = earlier + sinkhorn.kernel.n_passes
            history.append((time.perf_counter() - started, *progress, passes))
            if progress.residual <= tol or len(history) >= max_iter:
                break
            if watch.stalled(progress):
                if not last_resort:
                    return None
                if not solver.slow_down():
                    break
        return _Outcome(*solver.result(), sinkhorn.row_potential, sinkhorn.column_potential)

    xp = namespace(problem.target)
    outcome = attempt(xp.float32, last_resort=False) if _float32_may_do(problem, tol) else None
    outcome = outcome or attempt(xp.float64, last_resort=True)
    assert outcome is not None
    seconds, objective, residual, passes = np.array(history).T
    return _finish(problem, outcome, Trace(seconds, objective, residual, passes.astype(int)), tol)


def _finish(problem: Problem, outcome: _Outcome, trace: Trace, tol: float) -> Solution:
    """Put the plan on its exact marginals, and everything in the user's units."""
    plan, mapped, row_potential, column_potential = outcome
    if problem.far_reaching and abs(column_potential).max() > SHARPEST:
        problem = replace(problem, resolved=False)
    converged = bool(trace.residual[-1] <= tol) and problem.resolved
    if problem.forbids and isinstance(plan, StoredPlan):
        plan.matrix[problem.cost == FORBIDDEN] = 0
    if problem.target_penalty.exact and not problem.balanced:
        column_potential = column_potential + _fill_columns(plan, mapped)
    elif not converged and problem.balanced and not problem.forbids:
        _round_to_marginals(plan, mapped)
    objective = trace.objective + problem.fixed_cost
    log_mass = best_log_mass(problem.penalties, objective[-1])
    if not any(penalty.exact for penalty in problem.penalties):
        problem = _with_mass(problem, log_mass)
    plan.problem = problem
    if isinstance(plan, StoredPlan):
        plan = StoredPlan(problem, plan.for_user(), is_users=True)
    return Solution(
        mapped=problem.restore_points(mapped),
        converged=converged,
        n_iter=len(objective),
        residual=float(trace.residual[-1]),
        trace=trace._replace(objective=problem.restore_objective(objective, problem.layout.mass)),
        _plan=plan,
        _dual=Dual(row_potential, column_potential, log_mass, mapped if problem.time_reg else None),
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


def float32_resolves(sharpness: float, tol: float) -> bool:
    """Rounding errors in the log-kernel, which is of this size, are relative errors in the plan."""
    return bool(_FLOAT32_EPS * (20 + sharpness) < tol)


def _float32_may_do(problem: Problem, tol: float) -> bool:
    return (
        not problem.far_reaching
        and float32_resolves(problem.typical_cost + problem.typical_gradient, tol)
        and max(problem.source_squares.max(), problem.target_squares.max())
        < _LARGEST_FLOAT32_SQUARE
        and has_true_float32(problem.target)
    )


def _round_to_marginals(plan: Plan, mapped: Array) -> None:
    """Take what overfills some columns and share it among the others (Altschuler et al., 2017)."""
    a, b = plan.problem.source_weights, plan.problem.target_weights
    column_sums = plan.column_sums()
    kept = b / namespace(b).maximum(column_sums, b)
    room = abs(b - kept * column_sums)
    plan.scale_columns(kept)
    plan.add_outer(abs(a - plan.row_moments()[1]), room / (room.sum() + 1e-300))
    _update_barycentres(plan, mapped)


def _fill_columns(plan: Plan, mapped: Array) -> Array:
    """Give the columns their weights, at the relaxed rows' expense. Return the log scaling."""
    scaling = plan.problem.target_weights / (plan.column_sums() + 1e-300)
    plan.scale_columns(scaling)
    _update_barycentres(plan, mapped)
    return safe_log(scaling)


def _with_mass(problem: Problem, log_mass: float) -> Problem:
    if log_mass > math.log(namespace(problem.target).finfo(problem.layout.dtype).max):
        raise ValueError(
            "The unbalanced plan's mass overflows: the costs are far below zero, or the weights "
            "are huge. Raise cost or unbalanced, or scale the weights down."
        )
    return replace(problem, layout=replace(problem.layout, mass=math.exp(log_mass)))


def _update_barycentres(plan: Plan, mapped: Array) -> None:
    if mapped.shape[1]:
        carried, row_sums = plan.row_moments()
        weighted = row_sums >= namespace(mapped).finfo(mapped.dtype).smallest_normal
        mapped[weighted] = cast(carried[weighted] / row_sums[weighted, None], mapped.dtype)
