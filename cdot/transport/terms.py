"""The forward step of each regularizer.

A term holds the part of the log-kernel that stands for its gradient, and moves it toward the
gradient at the current plan. The paper's update of log P is exactly this running average.
"""

import math
from typing import NamedTuple

from .arrays import Array, cast, row_dots, safe_log
from .kernel import ClassGradient, StoredKernel, StreamedKernel
from .pace import CURVATURE_MEMORY, Pace, stride
from .passes import RowState
from .regularizers import SMOOTHING
from .sinkhorn import Sinkhorn
from .user_regularizer import user_penalty

# An empty group keeps about this norm, which outweighs the smoothing in the certificate.
_EMPTY_NORM = 100 * SMOOTHING


class Reading(NamedTuple):
    """What a term saw at the plan, before it moved."""

    excess: float
    """The regularizer's value, less the plan's inner product with what was held."""
    decrement: float
    """The plan's mean of residual times damped residual: about its squared error."""
    alignment: float
    """The plan's mean of residual times velocity: negative after an overshoot."""


class ClassTerm:
    """The group lasso, with a step for each entry of the plan."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        self.held, self._velocity = sinkhorn.new_buffers(2)

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        problem, kernel = sinkhorn.problem, sinkhorn.kernel
        assert isinstance(kernel, StoredKernel)
        plan = kernel.matrix, sinkhorn.row_scaling, sinkhorn.column_scaling
        kernel.n_passes += 1
        sums = sinkhorn.passes.step_classes(
            *plan, problem.classes, self.held, self._velocity, problem.class_reg, pace
        )
        return Reading(*sums.tolist())


class TimeTerm:
    """The time regularizer, with a step for each row. It holds only the (n, d) factor."""

    def __init__(self, sinkhorn: Sinkhorn, held: Array | None = None) -> None:
        xp, problem, target = sinkhorn.xp, sinkhorn.problem, sinkhorn.target
        self._powers = xp.concat([target, row_dots(target, target)[:, None]], axis=1)
        if isinstance(sinkhorn.kernel, StreamedKernel):
            sinkhorn.kernel.carried = self._powers
        a, anchor = problem.source_weights, cast(problem.anchor, sinkhorn.dtype)
        self.held = xp.zeros_like(anchor) if held is None else held
        moves = (xp.zeros_like(anchor) for _ in range(3))
        self._state = RowState._make([a, anchor, self.held, *moves, xp.zeros_like(a)])

    def fall_of_logits(self) -> Array:
        """How far the last step lowered each row's logits, where the row has its mass."""
        return row_dots(self._state.last_move, self.barycentres())

    def barycentres(self) -> Array:
        """Those of the plan that the last step read."""
        return self._moments[:, :-1] / cast(self._row_sums, self._moments.dtype)[:, None]

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        moments = self._moments = sinkhorn.kernel.totals(self._powers, sinkhorn.column_scaling)
        state, strength = (
            self._state._replace(weights=sinkhorn.row_masses),
            sinkhorn.problem.time_reg,
        )
        self._row_sums = sinkhorn.row_sums
        sums = sinkhorn.passes.step_rows(moments, sinkhorn.row_sums, state, strength, pace)
        if sinkhorn.row_gradient is not None:
            sums[0] -= sinkhorn.row_masses @ sinkhorn.row_gradient
        return Reading(*sums.tolist())


class ImplicitClassTerm:
    """The group lasso with no matrix.

    At the optimum its gradient q = strength P / s, where s is the norm of an entry's class and
    column, solves q + log q = logit + f + g + log(strength / s). So q is Wright's omega function
    of the logit, a number for each row, and a number for each class and column. This term holds
    those numbers, and moves them toward what the last plan gives.
    """

    def __init__(self, sinkhorn: Sinkhorn, time: TimeTerm | None) -> None:
        self.held: ClassGradient | None = None
        self._time, problem = time, sinkhorn.problem
        a = problem.source_weights
        self._class_weights = [float(a[rows].sum()) + 1e-300 for rows in problem.classes]

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        """The time term, if any, has taken its step."""
        xp, problem, strength = sinkhorn.xp, sinkhorn.problem, sinkhorn.problem.class_reg
        assert isinstance(sinkhorn.kernel, StreamedKernel)
        norms = xp.sqrt(sinkhorn.kernel.class_squares()) + _EMPTY_NORM
        rows = sinkhorn.row_potential + safe_log(problem.source_weights)
        table = sinkhorn.column_potential + xp.log(strength / norms)
        penalty = strength * float(norms.sum())
        if self.held is None:
            self._rows, self._table, self._velocity = rows, table, (0 * rows, 0 * table)
            reading = Reading(penalty, max(penalty, 1.0) ** 2, 0.0)
        else:
            reading = self._move(rows - self._rows, table - self._table, norms, sinkhorn, pace)
        if self._time is not None:
            self._rows = self._rows + self._time.fall_of_logits()
        offsets = cast(self._rows, sinkhorn.dtype), cast(self._table, sinkhorn.dtype)
        self.held = ClassGradient(*offsets, strength)
        return reading

    def _move(
        self, rows: Array, table: Array, norms: Array, sinkhorn: Sinkhorn, pace: Pace
    ) -> Reading:
        """`rows` and `table` are the residuals. Together they are log(gradient / held)."""
        problem, xp = sinkhorn.problem, sinkhorn.xp
        table_weights, row_weights = problem.class_reg * norms, 0 * rows
        for group, members in enumerate(problem.classes):
            shares = problem.source_weights[members] / self._class_weights[group]
            # A constant may pass between a class's rows and its row of the table.
            constant = shares @ rows[members]
            rows[members] -= constant
            table[group] += constant
            row_weights[members] = shares * table_weights[group].sum()
        residuals, weights = (rows, table), (row_weights, table_weights)
        error = sum(float((w * abs(r)).sum()) for w, r in zip(weights, residuals, strict=True))
        along = zip(weights, residuals, self._velocity, strict=True)
        alignment = sum(float((w * r * v).sum()) for w, r, v in along)
        excess = float((table_weights * -xp.expm1(-xp.clip(table, -1.0, None))).sum())
        steps = [stride(pace, v, r, r) for v, r in zip(self._velocity, residuals, strict=True)]
        self._velocity, (row_move, table_move) = zip(*steps, strict=True)
        self._rows, self._table = self._rows + row_move, self._table + table_move
        return Reading(excess, error**2, alignment)


class UserTerm:
    """A regularizer known only by value and gradient, with one step size from their secants."""

    def __init__(self, sinkhorn: Sinkhorn) -> None:
        self.held, self._velocity = sinkhorn.new_buffers(2)
        self._last: tuple[Array, Array] | None = None
        self._curvature = 0.0

    def step(self, sinkhorn: Sinkhorn, pace: Pace) -> Reading:
        problem, kernel = sinkhorn.problem, sinkhorn.kernel
        plan = sinkhorn.plan(out=kernel.empty(*problem.shape))
        value, gradient = user_penalty(problem, problem.layout.restore(plan), plan.dtype)
        matrices = plan, gradient, *(self._last or (plan, gradient)), self.held, self._velocity
        linear, square, along, rise, run = sinkhorn.passes.read_gradient(*matrices).tolist()
        if self._last is None:
            self._curvature = math.sqrt(square)
        else:
            self._curvature = max(
                2 * abs(rise) / (run + 1e-300), CURVATURE_MEMORY * self._curvature
            )
        self._last = plan, gradient
        uniform = Pace(pace.plain + pace.scaled / (1 + self._curvature), 0.0, pace.momentum)
        sinkhorn.passes.step_toward(gradient, self.held, self._velocity, uniform)
        kernel.n_passes += 2
        return Reading(value - linear, square, along)
