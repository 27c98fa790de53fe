"""A transport problem, restated in the units that the solvers work in."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from . import checks
from .arrays import Array, cast, namespace, row_dots
from .forbidden import FORBIDDEN, find_forbidden, reachable_weights
from .penalties import Penalty, x_log_x

# Beyond this ratio of cost to `reg`, float64 cannot tell one plan from another.
SHARPEST = 1e13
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
    """The plan's. With both marginals relaxed, it is known only once the problem is solved."""
    rows: Array | None
    """The user's row behind each of the solver's, where sorting by class moved any."""
    columns: Array | None
    """The user's columns that have weight, where some have none."""

    def select(self, matrix: Array, rows: slice = slice(None)) -> Array:
        """Some of the solver's rows, out of a matrix in the user's order."""
        matrix = matrix[rows if self.rows is None else self.rows[rows]]
        return matrix if self.columns is None else matrix[:, self.columns]

    def restore_rows(self, matrix: Array) -> Array:
        return matrix if self.rows is None else matrix[namespace(matrix).argsort(self.rows)]

    def restore_columns(self, matrix: Array, fill: float = 0.0) -> Array:
        if self.columns is None:
            return matrix
        shape = *matrix.shape[:-1], self.shape[1]
        full = namespace(matrix).full(shape, fill, dtype=matrix.dtype, device=matrix.device)
        full[..., self.columns] = matrix
        return full

    def restore_mass(self, plan: Array) -> Array:
        """In the user's dtype. A mass may lie beyond the range of float32."""
        if math.isclose(self.mass, 1, rel_tol=1e-12):
            return cast(plan, self.dtype)
        wide = namespace(plan).result_type(plan.dtype, self.dtype)
        return cast(cast(plan, wide) * self.mass, self.dtype)

    def restore(self, plan: Array) -> Array:
        """The user's plan. It may be the same array as the solver's."""
        return self.restore_mass(self.restore_columns(self.restore_rows(plan)))


@dataclass(frozen=True)
class Problem:
    """A problem with `reg` = 1 and mass 1, each cloud centred and the rows sorted by class.

    Moving a cloud changes only `row_costs` and `column_costs`, which do not affect the best plan
    where the marginals are exact. Vectors and points are float64.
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
    least_costs: Array | None
    """What has been taken from each column of `cost`."""
    forbids: bool
    """Whether any of `cost` is `FORBIDDEN`."""
    source_penalty: Penalty
    target_penalty: Penalty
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

    @property
    def penalties(self) -> tuple[Penalty, Penalty]:
        return self.source_penalty, self.target_penalty

    @cached_property
    def balanced(self) -> bool:
        return self.source_penalty.exact and self.target_penalty.exact

    @cached_property
    def far_reaching(self) -> bool:
        """Whether the potentials may have to be far larger than the typical cost."""
        return self.forbids or not self.balanced

    @cached_property
    def ground_costs(self) -> tuple[Array, Array]:
        """The terms of the cost that depend on a row alone, and on a column alone.

        The solvers work with the rest, the reduced cost: `cost`, or else −2 source targetᵀ.
        """
        rows, columns, offset = 0 * self.source_weights, 0 * self.target_weights, self.offset
        if self.cost is None:
            rows += self.source_squares + 2 * (self.source @ offset) + offset @ offset
            columns += self.target_squares - 2 * (self.target @ offset)
        return rows, columns if self.least_costs is None else columns + self.least_costs

    @cached_property
    def row_costs(self) -> Array:
        """What centring and reducing take from the objective, for a unit of mass in each row."""
        costs, shift = self.ground_costs[0], self.anchor_offset
        if self.anchor is None:
            return costs
        return costs + self.time_reg * (2 * (self.anchor @ shift) + shift @ shift)

    @cached_property
    def column_costs(self) -> Array:
        """The same for each column."""
        costs = self.ground_costs[1]
        if self.anchor is None:
            return costs
        return costs - 2 * self.time_reg * (self.target @ self.anchor_offset)

    @property
    def fixed_cost(self) -> float:
        """What every plan pays of those two, because of its exact marginals."""
        rows = self.source_weights @ self.row_costs if self.source_penalty.exact else 0
        columns = self.target_weights @ self.column_costs if self.target_penalty.exact else 0
        return float(rows + columns)

    def restore_objective(self, value: Any, mass: float) -> Any:
        """The user's objective at `mass` times a plan that has this objective here."""
        penalty = self.source_penalty.on_mass(mass) + self.target_penalty.on_mass(mass)
        return self.reg * (mass * value + x_log_x(mass) + penalty)

    def restore_points(self, points: Array) -> Array | None:
        if not points.shape[1]:
            return None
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
    cost: Array | None,
    unbalanced: tuple[float, float],
    regularizer: Regularizer | None,
) -> Problem:
    """Check the arguments of `solve` against its two clouds, and restate them."""
    xp, shape = namespace(source), (len(source), len(target))
    a = checks.as_weights("source_weights", source_weights, source)
    b = checks.as_weights("target_weights", target_weights, target)
    if not source.shape[1] and (time_reg or anchor is not None):
        raise ValueError("time_reg and anchor need points: give source and target as well as cost.")
    if anchor is not None:
        anchor = checks.as_shaped("anchor", anchor, source, tuple(source.shape), "as source has")
    if labels is not None:
        labels = checks.as_labels(labels, len(source))
    rows, classes = _sort_by_class(labels, class_reg, source)
    exact = unbalanced[0] == math.inf, unbalanced[1] == math.inf
    totals = masses = float(a.sum()), float(b.sum())
    if all(exact):
        checks.check_equal_masses(*totals)
    forbidden = None if cost is None else find_forbidden(cost, reg)
    if forbidden is not None:
        a, b = reachable_weights(forbidden, a, b, exact)
        masses = float(a.sum()), float(b.sum())
    # Under a weak penalty, the least of weights may receive much.
    weighted = b > exact[1] * _NEGLIGIBLE_WEIGHT * b.max()
    layout = Layout(
        shape,
        dtype=xp.result_type(source.dtype, target.dtype),
        mass=masses[0] if exact[0] else masses[1],
        rows=rows,
        columns=None if weighted.all() else xp.nonzero(weighted)[0],
    )
    if any(exact):
        checks.check_mass(layout.mass, xp.finfo(layout.dtype))
    anchor = (source if anchor is None else anchor) if time_reg else None
    if rows is not None:
        source, a, anchor = source[rows], a[rows], None if anchor is None else anchor[rows]
    if layout.columns is not None:
        target, b = target[layout.columns], b[layout.columns]

    a, b = a / a.sum(), b / b.sum()
    origin, goal = _centre("source", source, a), _centre("target", target, b)
    home = None if anchor is None else _centre("anchor", anchor, a)
    least_costs = None
    if cost is None:
        typical_cost = _typical_distance(origin, goal, all(exact))
    elif forbidden is None and all(exact):
        cost, typical_cost = layout.select(cost), float(abs(cost).mean())
    else:
        forbidden = None if forbidden is None else layout.select(forbidden)
        cost, least_costs, typical_cost = _allowed_cost(layout.select(cost), forbidden, a, exact[1])
    typical_gradient = class_reg + time_reg * ((home or goal).spread + goal.spread) * goal.spread
    least_reg = (typical_cost + typical_gradient) / SHARPEST
    resolved, reg = reg >= least_reg, max(reg, least_reg)
    scale = 1 / math.sqrt(reg)
    for cloud in filter(None, (origin, goal, home)):
        cloud.points *= scale
    cost = None if cost is None else cost / reg
    if cost is not None and forbidden is not None:
        # A row with no allowed pair has no weight by now, but still needs a kernel.
        cost[forbidden & ~forbidden.all(1)[:, None]] = FORBIDDEN
    source_penalty, target_penalty = (
        Penalty(_in_units(weight, reg), mass, total - mass)
        for weight, mass, total in zip(unbalanced, masses, totals, strict=True)
    )
    return Problem(
        source=origin.points,
        target=goal.points,
        source_squares=origin.squares / reg,
        target_squares=goal.squares / reg,
        source_weights=a,
        target_weights=b,
        anchor=home.points if home else None,
        cost=cost,
        least_costs=None if least_costs is None else least_costs / reg,
        forbids=forbidden is not None,
        source_penalty=source_penalty,
        target_penalty=target_penalty,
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


def _typical_distance(origin: _Centred, goal: _Centred, balanced: bool) -> float:
    """How much the part of the squared distance that affects the plan varies among pairs."""
    if balanced:
        return 2 * origin.spread * goal.spread
    apart, spread = origin.mean - goal.mean, origin.spread + goal.spread
    return spread * (spread + 2 * math.sqrt(apart @ apart))


def _allowed_cost(
    cost: Array, forbidden: Array | None, row_weights: Array, level: bool
) -> tuple[Array, Array | None, float]:
    """The cost in float64 with zero where forbidden, its columns' least, and its typical size.

    With `level`, each column loses its least, so that all start within some row's reach.
    """
    xp, least = namespace(cost), None
    cost = cast(cost, xp.float64)
    if level:
        usable = (row_weights > 0)[:, None]
        usable = usable if forbidden is None else usable & ~forbidden
        least = xp.min(xp.where(usable, cost, math.inf), axis=0)
        cost = cost - least
    if forbidden is None:
        return cost, least, float(abs(cost).mean())
    cost = xp.where(forbidden, 0.0, cost)
    return cost, least, float(abs(cost).sum()) / int((~forbidden).sum())


def _in_units(penalty_weight: float, reg: float) -> float:
    """The weight over `reg`, kept from rounding to zero or to an exact marginal."""
    if penalty_weight == math.inf:
        return math.inf
    return min(max(penalty_weight / reg, 1e-100), 1e100)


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
