"""Sinkhorn's algorithm, the backward step of both solvers."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from . import anderson
from .arrays import Array, cast, namespace, safe_log
from .back_ends import fastest_forms
from .forbidden import check_feasible
from .kernel import ClassGradient, Logits, StoredKernel, StreamedKernel
from .plans import ImplicitPlan, Plan, StoredPlan
from .problem import Problem
from .regularizers import time_row_gradient
from .steps import LARGEST_LOG_SCALING

_MOST_SWEEPS = 160
# Below this many entries, a sweep is too short to share among threads.
_SMALL = 1_300_000
_BLUNT = 30.0
_ANNEALING_RATE = 4.0
_LARGEST_LAST_STEP = 5.0


class Sinkhorn:
    """The entropic plan for the problem's cost plus a gradient, held as diag(u) K diag(v).

    The rows always have their weights. `balance` brings the columns to theirs, starting from
    the potential that the last gradient left.

    A relaxed marginal has in place of its weights those that its potential and its penalty imply,
    scaled to sum to 1. That scaling removes the slowest direction of the usual unbalanced
    iteration, a constant passed from one potential to the other.
    """

    def __init__(
        self, problem: Problem, kernel: StoredKernel | StreamedKernel, start: Array | None = None
    ) -> None:
        """`start` is a column potential. With none, annealing finds one."""
        self.problem, self.kernel, self.dtype = problem, kernel, kernel.dtype
        self.xp = xp = namespace(problem.target)
        self.passes, self._steps = fastest_forms(problem.target, problem.shape, self.dtype)
        self.error = math.inf
        """The L1 distance from the column sums to their weights."""
        self.row_masses = problem.source_weights
        self._sweeps = _sweeps_per_round(kernel) if problem.balanced else 1
        self._noise = 4 * float(xp.finfo(self.dtype).eps)
        self._anderson = anderson.History.empty(problem.target_weights, self._noise)
        self._propose = getattr(self._steps, "propose", anderson.propose)
        self.target = cast(problem.target, self.dtype)
        self._pull = 2 * cast(problem.source, self.dtype) if problem.cost is None else None
        is_stored = isinstance(kernel, StoredKernel) and xp is np
        self._is_small = is_stored and not problem.far_reaching and math.prod(kernel.shape) < _SMALL
        self.on_round: Callable[[float], None] | None = None
        self._scale, self._next = 1.0, start
        self.set_gradient(None, ())
        if start is None:
            self._anneal()

    def new_buffers(self, count: int) -> Array:
        """Matrices of zeros, written now: pages that are read first would be faulted twice."""
        shape = count, *self.problem.shape
        return self.xp.full(shape, 0.0, dtype=self.dtype, device=self.problem.target.device)

    def set_gradient(
        self, low_rank: Array | None, dense: Sequence[Array], classes: ClassGradient | None = None
    ) -> None:
        """Add to the cost `low_rank` times the target's transpose, `dense`, and `classes`."""
        problem, cost = self.problem, self.problem.cost
        self._low_rank, self._dense = low_rank, [*dense] if cost is None else [*dense, cost]
        self._classes = classes
        self._absorbed: Array | None = None
        self._absorbed_dual: float | None = None
        self.row_gradient = None
        """The part of the time gradient that only a relaxed source feels."""
        if low_rank is not None and not problem.source_penalty.exact:
            self.row_gradient = time_row_gradient(low_rank, problem.anchor, problem.time_reg)

    def _anneal(self) -> None:
        """Find a starting potential, by solving blunter problems first."""
        problem = self.problem
        sharpness = problem.typical_cost
        if problem.least_costs is not None:
            # Every column starts within a row's reach, and a weak penalty moves it little further.
            sharpness = min(sharpness, problem.source_penalty.strength)
        stages = math.ceil(math.log(max(sharpness / _BLUNT, 1), _ANNEALING_RATE))
        self._scale = _ANNEALING_RATE**-stages
        log_weights = self.xp.log(problem.target_weights)
        if problem.target_penalty.exact:
            costs = (problem.cost is None) * problem.target_squares
        else:
            costs = problem.column_costs
        self._next = self._firmness * log_weights - self._scale * costs
        for _ in range(stages):
            # Mass that one stage leaves misplaced is far slower to move in the next.
            self.balance(max(2 / problem.typical_cost, 1e-4))
            sharpened = _ANNEALING_RATE * (self._next - self._firmness * log_weights)
            self._scale *= _ANNEALING_RATE
            self._next = sharpened + self._firmness * log_weights
            self._absorbed = None

    @property
    def _firmness(self) -> float:
        """The share of a balanced step that the column potential takes."""
        return 1 / (1 + 1 / (self._scale * self.problem.target_penalty.strength))

    def tolerance_for(self, residual: float) -> float:
        """An exact projection is wasted far from the optimum, but stiff terms magnify its error."""
        return min(residual, 0.5) / (30 + self.problem.typical_gradient)

    def balance(self, tolerance: float) -> None:
        """Scale the columns until `error` is within the tolerance, or for a bounded time."""
        if self._absorbed is None:
            self._anderson.restart()
            # A constant in the potential changes no plan, but a large one would round it.
            self._next = self._next - self.problem.target_weights @ self._next
        tolerance = max(tolerance, self._noise)
        self._sweeps_left = _MOST_SWEEPS
        while not self._compiled_rounds(tolerance):
            start = self._next
            image = self._round(start)
            if self.on_round is not None:
                self.on_round(self.error)
            if self.problem.far_reaching:
                # On a long way, extrapolation would pile up that constant too.
                image -= self.problem.target_weights @ (image - start)
            if self.error <= tolerance:
                self._next = image
                return
            self._next = self._propose(self._anderson, start, image, self.dual)
            self._sweeps_left -= self._sweeps
            if self._sweeps_left <= 0 and not self._anderson.fell_back:
                self._check_feasible(start, image, tolerance)
                return

    def _compiled_rounds(self, tolerance: float) -> bool:
        """Where the kernel is small and built, run ahead on it. Return whether that was enough."""
        if not self._is_small or self._absorbed is None or self._absorbed_dual is None:
            return False
        if self._steps.lift(self._next, self._absorbed)[1] > LARGEST_LOG_SCALING:
            return False
        from .fused_rounds import rounds

        assert isinstance(self.kernel, StoredKernel)
        known = self.kernel.matrix, self.row_masses, self._anderson, self._absorbed
        self._next, *last, sweeps = rounds(
            *known, self._absorbed_dual, self._next, tolerance, self._sweeps_left
        )
        self.column_potential, self.column_scaling, self.row_sums, self.error, self.dual = last
        self.kernel.n_passes += sweeps
        self._sweeps_left -= sweeps
        return self.error <= tolerance

    def _check_feasible(self, potential: Array, image: Array, tolerance: float) -> None:
        """Columns that cannot be filled have potentials that rise for ever, so try the highest."""
        problem = self.problem
        if problem.forbids and problem.balanced:
            a, b = problem.source_weights, problem.target_weights
            for hunger in potential, image - potential:
                check_feasible(problem.cost, a, b, hunger, slack=max(tolerance / 2, 1e-7))

    def _round(self, potential: Array) -> Array:
        """Sweep a few times from a column potential, and return the one that comes next."""
        xp, a, b = self.xp, self.problem.source_weights, self.problem.target_weights
        if self._absorbed is None:
            self._absorb(potential)
        scaling, reach = self._steps.lift(potential, self._absorbed)
        if reach > LARGEST_LOG_SCALING:
            self._absorb(potential)
            scaling = xp.ones_like(scaling)
        if self._sweeps > 1:
            for _ in range(self._sweeps - 1):
                scaling = b / self.kernel.sweep(a, scaling)[1]
            potential = self._absorbed + xp.log(scaling)
        self.column_scaling, self.column_potential = scaling, potential
        if not self.problem.balanced:
            return self._relaxed_sweep(potential, scaling)
        self.row_sums, column_sums = self.kernel.sweep(a, scaling)
        image, error, dual = self._steps.appraise(
            a, b, potential, scaling, self.row_sums, column_sums
        )
        if self._absorbed_dual is None:
            self._absorbed_dual = float(a @ (safe_log(a) - self.kernel.peaks)) - 1
        self.error, self.dual = float(error), self._absorbed_dual + float(dual)
        if (
            self._sweeps > 1
            and self._steps.lift(potential, self._absorbed)[1] > LARGEST_LOG_SCALING
        ):
            self.error = 2.0  # such a scaling may have lifted the kernel's floor into the plan
        return image

    def _relaxed_sweep(self, potential: Array, scaling: Array) -> Array:
        """A sweep that also finds what each relaxed marginal should be."""
        b, columns = self.problem.target_weights, self.problem.target_penalty
        row_dual, column_sums = self._settle_rows(scaling)
        masses = scaling * column_sums
        step = self.xp.log(b / masses)
        if columns.exact:
            wanted, column_dual = b, b @ potential
        else:
            values = potential + self._scale * self.problem.column_costs
            temperature = self._scale * columns.strength
            wanted, column_dual = self._steps.tilt(b, values, temperature)
            step = self._firmness * step + (column_dual - values) / (1 + temperature)
        self.error, self.dual = float(abs(masses - wanted).sum()), float(row_dual + column_dual) - 1
        if columns.exact and step.max() > _LARGEST_LAST_STEP:
            self.error = 2.0  # a starved column may hold only the kernel's floor
        return potential + step

    def _settle_rows(self, scaling: Array) -> tuple[Array, Array]:
        """Give the rows their best masses. Return their term of the dual, and the column sums."""
        problem, a = self.problem, self.problem.source_weights
        self.row_sums, column_sums = self.kernel.sweep(a, scaling)
        values = safe_log(a) - self.kernel.peaks - self.xp.log(self.row_sums)
        if problem.source_penalty.exact:
            return a @ values, column_sums
        values += self._scale * problem.row_costs
        if self.row_gradient is not None:
            values += self.row_gradient
        temperature = 1 + self._scale * problem.source_penalty.strength
        self.row_masses, dual = self._steps.tilt(a, values, temperature)
        self._log_row_growth = (dual - values) / temperature
        return dual, self.kernel.sweep(self.row_masses, scaling)[1]

    def _absorb(self, potential: Array) -> None:
        """Define the kernel afresh, with the potential inside it."""
        pull = self._pull
        if self._low_rank is not None:
            pull = -self._low_rank if pull is None else pull - self._low_rank
        logits = Logits(pull, self.target, potential, self._scale, self._dense, self._classes)
        self.kernel.define(logits)
        self._absorbed, self._absorbed_dual = potential, None

    @property
    def row_scaling(self) -> Array:
        return self.row_masses / self.row_sums

    @property
    def row_potential(self) -> Array:
        """The f for which the plan is a exp(f + g - reduced cost - what `set_gradient` got)."""
        potential = -self.kernel.peaks - self.xp.log(self.row_sums)
        return potential if self.problem.source_penalty.exact else potential + self._log_row_growth

    def barycentres(self) -> Array:
        totals = self.kernel.totals(self.target, self.column_scaling)
        return totals / cast(self.row_sums, self.dtype)[:, None]

    def plan(self, out: Array | None = None) -> Array:
        """The plan as a matrix. With no `out`, it has the kernel's buffer until the next sweep."""
        assert isinstance(self.kernel, StoredKernel)
        if out is None:
            out, self._absorbed = self.kernel.matrix, None
        self.kernel.rescale(self.row_scaling, self.column_scaling, out)
        return out

    def final_plan(self) -> Plan:
        """No sweep may follow."""
        if isinstance(self.kernel, StoredKernel):
            return StoredPlan(self.problem, self.plan())
        scalings = self.row_masses, self.column_scaling
        return ImplicitPlan(self.problem, self.kernel.logits, *scalings, self.kernel.height)


def _sweeps_per_round(kernel: StoredKernel | StreamedKernel) -> int:
    """As many as take about the time of the bookkeeping between rounds."""
    if isinstance(kernel, StreamedKernel) or isinstance(kernel.matrix, np.ndarray):
        return 1
    return max(1, min(500_000_000 // math.prod(kernel.shape), 4))
