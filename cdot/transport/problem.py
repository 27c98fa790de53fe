"""A transport problem, restated in the units that the solvers work in."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from . import checks
from .arrays import Array, cast, namespace, row_dots

# Beyond this ratio of cost to `reg`, float64 cannot tell one plan from another.
_SHARPEST = 1e13
_NEGLIGIBLE_WEIGHT = 1e-18


@runtime_checkable
class Regularizer(Protocol):
    """A differentiable penalty on the (n, m) plan. The gap is certified where it is convex."""

    def value(self, plan: Array) -> float: ...

    def gradient(self, plan: Array) -> Array: ...


@dataclass(frozen=True)
class Layout:
    """How the solver's plan relates to the user's."""

    shape: tuple[int, int]
    dtype: Any
    mass: float
    rows: Array | None
    """The user's row behind each of the solver's, where sorting by class moved any."""
    columns: Array | None
    """The user's columns that have weight, where some have none."""

    def select(self, matrix: Array, block: slice = slice(None)) -> Array:
        """A block of the solver's columns, out of a matrix in the user's order."""
        matrix = matrix[:, block if self.columns is None else self.columns[block]]
        return matrix if self.rows is None else matrix[self.rows]

    def restore_rows(self, matrix: Array) -> Array:
        return matrix if self.rows is None else matrix[namespace(matrix).argsort(self.rows)]

    def restore(self, plan: Array) -> Array:
        """The user's plan. It may be the same array as the solver's."""
        plan = self.restore_rows(plan)
        if self.columns is not None:
            full = namespace(plan).zeros(self.shape, dtype=plan.dtype, device=plan.device)
            full[:, self.columns] = plan
            plan = full
        return plan if math.isclose(self.mass, 1, rel_tol=1e-12) else plan * self.mass


@dataclass(frozen=True)
class Problem:
    """A problem with `reg` = 1 and mass 1, each cloud centred and the rows sorted by class.

    Moving a cloud changes the objective but not the best plan. Vectors and points are float64.
    """

    source: Array
    target: Array
    source_squares: Array
    target_squares: Array
    source_weights: Array
    target_weights: Array
    anchor: Array | None
    cost: Array | None
    """The user's matrix, or None for squared distances."""
    classes: tuple[slice, ...]
    class_reg: float
    time_reg: float
    regularizer: Regularizer | None
    layout: Layout
    reg: float
    resolved: bool
    """False where the user's `reg` was too small for float64, and a larger one stands in."""
    target_mean: Array
    """In the user's units."""
    offset: Array
    """From the target's mean to the source's."""
    anchor_offset: Array
    """From the target's mean to the anchor's."""
    typical_cost: float
    typical_gradient: float

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source), len(self.target)

    def reduced_cost(self, block: slice) -> Array:
        """The cost without the terms that depend on a row alone or a column alone."""
        return -2 * self.source @ self.target[block].T if self.cost is None else self.cost[:, block]

    def marginal_cost(self, row_sums: Array, column_sums: Array) -> float:
        """What centring and `reduced_cost` take from the objective, given a plan's marginals."""
        source, target, offset = self.source, self.target, self.offset
        shift = self.anchor_offset
        total = self.time_reg * (shift @ shift - 2 * (column_sums @ target) @ shift)
        if self.cost is None:
            total += row_sums @ (self.source_squares + 2 * (source @ offset))
            total += column_sums @ (self.target_squares - 2 * (target @ offset))
            total += offset @ offset
        return float(total)

    def restore_objective(self, value: Any) -> Any:
        return self.reg * self.layout.mass * (value + math.log(self.layout.mass))

    def restore_points(self, points: Array) -> Array:
        points = cast(self.layout.restore_rows(points), self.layout.dtype) * math.sqrt(self.reg)
        points += cast(self.target_mean, points.dtype)
        return points


def make_problem(
    source: Array,
    target: Array,
    *,
    labels: Any,
    reg: float,
    class_reg: float,
    time_reg: float,
    anchor: Any,
    source_weights: Any,
    target_weights: Any,
    cost: Any,
    regularizer: Regularizer | None,
) -> Problem:
    """Check the arguments of `solve` against its two clouds, and restate them."""
    xp, shape = namespace(source), (len(source), len(target))
    a = checks.as_weights("source_weights", source_weights, source)
    b = checks.as_weights("target_weights", target_weights, target)
    if anchor is not None:
        anchor = checks.as_shaped("anchor", anchor, source, tuple(source.shape), "as source has")
    if cost is not None:
        checks.check_memory(source, *shape, bytes_per_entry=8)
        cost = checks.as_shaped("cost", cost, source, shape, "source points by target points")
    if labels is not None:
        labels = checks.as_labels(labels, len(source))
    rows, classes = _sort_by_class(labels, class_reg, source)
    weighted = b > _NEGLIGIBLE_WEIGHT * b.max()
    layout = Layout(
        shape,
        dtype=xp.result_type(source.dtype, target.dtype),
        mass=checks.common_mass(a, b),
        rows=rows,
        columns=None if weighted.all() else xp.nonzero(weighted)[0],
    )
    anchor = (source if anchor is None else anchor) if time_reg else None
    if rows is not None:
        source, a, anchor = source[rows], a[rows], None if anchor is None else anchor[rows]
    if layout.columns is not None:
        target, b = target[layout.columns], b[layout.columns]

    a, b = a / a.sum(), b / b.sum()
    origin, goal = _centre("source", source, a), _centre("target", target, b)
    home = None if anchor is None else _centre("anchor", anchor, a)
    typical_cost = 2 * origin.spread * goal.spread if cost is None else float(abs(cost).mean())
    typical_gradient = class_reg + time_reg * ((home or goal).spread + goal.spread) * goal.spread
    least_reg = (typical_cost + typical_gradient) / _SHARPEST
    resolved, reg = reg >= least_reg, max(reg, least_reg)
    scale = 1 / math.sqrt(reg)
    for cloud in filter(None, (origin, goal, home)):
        cloud.points *= scale
    return Problem(
        source=origin.points,
        target=goal.points,
        source_squares=origin.squares / reg,
        target_squares=goal.squares / reg,
        source_weights=a,
        target_weights=b,
        anchor=home.points if home else None,
        cost=None if cost is None else layout.select(cost) / reg,
        classes=classes,
        class_reg=class_reg / reg,
        time_reg=time_reg,
        regularizer=regularizer,
        layout=layout,
        reg=reg,
        resolved=resolved,
        target_mean=goal.mean,
        offset=(origin.mean - goal.mean) * scale,
        anchor_offset=((home or goal).mean - goal.mean) * scale,
        typical_cost=typical_cost / reg,
        typical_gradient=typical_gradient / reg,
    )


@dataclass
class _Centred:
    points: Array
    mean: Array
    squares: Array
    spread: float


def _centre(name: str, points: Array, weights: Array) -> _Centred:
    points = namespace(points).astype(points, weights.dtype, copy=True)
    mean = weights @ points
    points -= mean
    squares = row_dots(points, points)
    variance = float(weights @ squares)
    if not math.isfinite(variance):
        raise ValueError(f"{name} is so large that its squared distances overflow float64.")
    return _Centred(points, mean, squares, math.sqrt(variance))


def _sort_by_class(
    labels: Any, class_reg: float, source: Array
) -> tuple[Array | None, tuple[slice, ...]]:
    if not class_reg:
        return None, ()
    if labels is None:
        raise ValueError("class_reg needs labels, one for each source point.")
    codes = checks.as_class_codes(labels)
    ends = np.bincount(codes).cumsum().tolist()
    classes = tuple(map(slice, [0, *ends], ends))
    if (codes[:-1] <= codes[1:]).all():
        return None, classes
    order = np.argsort(codes, kind="stable")
    return namespace(source).asarray(order, device=source.device), classes
