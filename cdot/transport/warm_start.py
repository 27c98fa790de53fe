"""Start a matrix-free solve from one on a sample of the target points."""

from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array, cast, namespace, safe_log, to_host
from .forward_backward import ForwardBackward
from .kernel import Kernel, Logits, StreamedKernel, panel_height
from .problem import Problem
from .sinkhorn import Sinkhorn

_SHRINKAGE, _SMALLEST_SAMPLE = 24, 256
_STRATA = 64
# A sample's answer is no nearer than this to the whole problem's.
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 1e-2, 50


def matrix_free_solver(problem: Problem, dtype: Any, tol: float, budget: float) -> ForwardBackward:
    kernel, size = StreamedKernel(problem, dtype, budget), problem.shape[1] // _SHRINKAGE
    if size < _SMALLEST_SAMPLE:
        return ForwardBackward(Sinkhorn(problem, kernel), tol)
    coarse = matrix_free_solver(_on_sample(problem, size), dtype, _SAMPLE_TOL, budget)
    for _ in range(_SAMPLE_ITERATIONS):
        if coarse.iterate().residual <= _SAMPLE_TOL:
            break
    start = _extend(problem, coarse.sinkhorn, budget)
    kernel.n_passes = 1 + coarse.sinkhorn.kernel.n_passes // _SHRINKAGE
    held = coarse.time and coarse.time.held
    return ForwardBackward(Sinkhorn(problem, kernel, start), tol, time_gradient=held)


def _on_sample(problem: Problem, size: int) -> Problem:
    """The problem with no class term, on a sample that is stratified by the nearest of some points.

    Chance in the sample's share of each cluster would be the error that Sinkhorn mends slowest.
    """
    xp, target, b = namespace(problem.target), problem.target, problem.target_weights
    centres = slice(None, None, len(target) // _STRATA)
    nearest = xp.argmin(problem.target_squares[centres] - 2 * target @ target[centres].T, axis=1)
    shuffled = np.random.default_rng(0).permutation(len(target))
    order = shuffled[np.argsort(to_host(nearest)[shuffled], kind="stable")]
    drawn = np.searchsorted(to_host(b)[order].cumsum(), (np.arange(size) + 0.5) / size)
    chosen = xp.asarray(order[drawn], device=target.device)
    return replace(
        problem,
        target=target[chosen],
        target_squares=problem.target_squares[chosen],
        target_weights=xp.full_like(b[:size], 1 / size),
        classes=(),
        class_reg=0.0,
    )


def _extend(problem: Problem, coarse: Sinkhorn, budget: float) -> Array:
    """The potential that is best for every column, given the rows of the sample's plan."""
    (n, m), b = problem.shape, problem.target_weights
    kernel = Kernel(b, (m, n), coarse.dtype, panel_height(b, n, budget), ())
    rows = coarse.row_potential + safe_log(problem.source_weights)
    kernel.define(Logits(cast(problem.target, coarse.dtype), coarse.kernel.logits.pull, rows))
    sums, _ = kernel.sweep(b, coarse.xp.ones_like(rows))
    exact = coarse.xp.log(b / sums) - kernel.peaks
    return exact - (exact + problem.column_costs) / (1 + problem.target_penalty.strength)
