"""Sinkhorn's algorithm, the backward step of both solvers."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import count
from typing import Any

import numpy as np

from . import passes, steps
from .anderson import Anderson
from .arrays import Array, cast, namespace, safe_log
from .problem import Problem

_LARGEST_LOG_SCALING = 15.0
_MOST_SWEEPS = 160
_WORTH_COMPILING = 100_000
_BLUNT = 30.0
_ANNEALING_RATE = 4.0


class Sinkhorn:
    """The entropic plan for the problem's cost plus a gradient, held as diag(u) K diag(v).

    The rows always have their weights. `balance` brings the columns to theirs, starting from
    the potential that the last gradient left.
    """

    def __init__(self, problem: Problem, dtype: Any) -> None:
        self.problem, self.dtype = problem, dtype
        self.xp = xp = namespace(problem.target)
        self.passes, self._steps = _back_end(problem, dtype)
        self.kernel = xp.empty(problem.shape, dtype=dtype, device=problem.target.device)
        self.error = math.inf
        """The L1 distance from the column sums to their weights."""
        self._sweeps = _sweeps_per_round(self.kernel)
        self._noise = 4 * float(xp.finfo(dtype).eps)
        self._anderson = Anderson(problem.target_weights, self._noise, self._steps)
        self._target = cast(problem.target, dtype)
        self._pull = 2 * cast(problem.source, dtype) if problem.cost is None else None
        self._scale = 1.0
        self.set_gradient(None, ())
        self._anneal()

    def new_buffers(self, count: int) -> Array:
        """Matrices of zeros, written now: pages that are read first would be faulted twice."""
        shape = count, *self.problem.shape
        return self.xp.full(shape, 0.0, dtype=self.dtype, device=self.problem.target.device)

    def set_gradient(self, low_rank: Array | None, dense: Sequence[Array]) -> None:
        """Add to the cost the dense matrices, and `low_rank` times the target's transpose."""
        cost = self.problem.cost
        self._low_rank, self._dense = low_rank, [*dense] if cost is None else [*dense, cost]
        self._absorbed: Array | None = None

    def _anneal(self) -> None:
        """Find a starting potential, by solving blunter problems first."""
        problem = self.problem
        stages = math.ceil(math.log(max(problem.typical_cost / _BLUNT, 1), _ANNEALING_RATE))
        self._scale = _ANNEALING_RATE**-stages
        squares, log_weights = problem.target_squares, self.xp.log(problem.target_weights)
        self._next = log_weights - self._scale * (problem.cost is None) * squares
        for _ in range(stages):
            # Mass that one stage leaves misplaced is far slower to move in the next.
            self.balance(max(2 / problem.typical_cost, 1e-4))
            self._scale *= _ANNEALING_RATE
            self._next = _ANNEALING_RATE * (self._next - log_weights) + log_weights
            self._absorbed = None

    def balance(self, tolerance: float) -> None:
        """Scale the columns until `error` is within the tolerance, or for a bounded time."""
        if self._absorbed is None:
            self._anderson.restart()
            # A constant in the potential changes no plan, but a large one would round it.
            self._next = self._next - self.problem.target_weights @ self._next
        tolerance = max(tolerance, self._noise)
        for sweeps in count(self._sweeps, self._sweeps):
            start = self._next
            image = self._round(start)
            if self.error <= tolerance:
                self._next = image
                return
            self._next = self._anderson.propose(start, image, self.dual)
            if sweeps >= _MOST_SWEEPS and not self._anderson.fell_back:
                return

    def _round(self, potential: Array) -> Array:
        """Sweep a few times from a column potential, and return the one that comes next."""
        xp, a, b = self.xp, self.problem.source_weights, self.problem.target_weights
        if self._absorbed is None:
            self._absorb(potential)
        scaling, reach = self._steps.lift(potential, self._absorbed)
        if reach > _LARGEST_LOG_SCALING:
            self._absorb(potential)
            scaling = xp.ones_like(scaling)
        if self._sweeps > 1:
            for _ in range(self._sweeps - 1):
                scaling = b / self.passes.sweep(self.kernel, a, scaling)[1]
            potential = self._absorbed + xp.log(scaling)
        self.column_scaling = scaling
        self.row_sums, column_sums = self.passes.sweep(self.kernel, a, scaling)
        image, error, dual = self._steps.appraise(
            a, b, potential, scaling, self.row_sums, column_sums
        )
        self.error, self.dual = float(error), self._absorbed_dual + float(dual)
        if (
            self._sweeps > 1
            and self._steps.lift(potential, self._absorbed)[1] > _LARGEST_LOG_SCALING
        ):
            self.error = 2.0  # such a scaling may have lifted the kernel's floor into the plan
        return image

    def _absorb(self, potential: Array) -> None:
        """Build the kernel afresh, with the potential inside it."""
        pull = self._pull
        if self._low_rank is not None:
            pull = -self._low_rank if pull is None else pull - self._low_rank
        if pull is None:
            self.kernel[...] = 0
        else:
            self.passes.product(pull, self._target.T, self.kernel)
        for matrix in self._dense[1:]:
            self.kernel -= matrix
        first = self._dense[0] if self._dense else None
        self._peaks = self.passes.exponentiate(self.kernel, first, self._scale, potential)
        self._absorbed = potential
        a = self.problem.source_weights
        self._absorbed_dual = float(a @ (safe_log(a) - self._peaks)) - 1

    @property
    def row_scaling(self) -> Array:
        return self.problem.source_weights / self.row_sums

    @property
    def row_potential(self) -> Array:
        """The f for which the plan is a exp(f + g - reduced cost - gradient)."""
        return -self._peaks - self.xp.log(self.row_sums)

    def row_totals(self, values: Array) -> Array:
        """K diag(v) values. Over `row_sums`, that is each row's mean of the values."""
        shape = len(self.kernel), values.shape[1]
        totals = self.xp.empty(shape, dtype=self.dtype, device=values.device)
        scaled = values * cast(self.column_scaling, self.dtype)[:, None]
        self.passes.product(self.kernel, scaled, totals)
        return totals

    def barycentres(self) -> Array:
        return self.row_totals(self._target) / cast(self.row_sums, self.dtype)[:, None]

    def plan(self, *, in_place: bool = False) -> Array:
        """The plan itself. In place, it takes the kernel's buffer until the next `balance`."""
        plan = self.kernel if in_place else self.xp.asarray(self.kernel, copy=True)
        self.passes.rescale(plan, self.row_scaling, self.column_scaling)
        self._absorbed = None if in_place else self._absorbed
        return plan


def _back_end(problem: Problem, dtype: Any) -> tuple[Any, Any]:
    """The fastest forms of `passes` and of `steps` for this kind of array."""
    if isinstance(problem.target, np.ndarray):
        from . import fused, fused_steps

        return fused, fused_steps
    large = math.prod(problem.shape) >= _WORTH_COMPILING
    if large and problem.target.is_cuda and dtype.itemsize == 4 and find_spec("triton"):
        from . import fused_cuda

        if fused_cuda.runs_on(problem.target.device):
            return fused_cuda, steps
    return passes, steps


def _sweeps_per_round(kernel: Array) -> int:
    """As many as take about the time of the bookkeeping between rounds."""
    if isinstance(kernel, np.ndarray):
        return 1
    return max(1, min(500_000_000 // math.prod(kernel.shape), 4))
