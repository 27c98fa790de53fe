"""A plan's objective, and a bound that no feasible plan's objective is below. All in float64."""

import math
from typing import NamedTuple

from .arrays import Array, cast, inner, namespace, row_dots, safe_log
from .back_ends import fastest_forms
from .kernel import over_rows
from .penalties import best_log_mass
from .plans import Plan
from .problem import Problem
from .regularizers import SMOOTHING, time_gradient, time_penalty, time_row_gradient
from .steps import tilt
from .user_regularizer import user_penalty


class Measures(NamedTuple):
    """All that the objective depends on, for a plan of mass 1."""

    row_sums: Array
    column_sums: Array
    mapped: Array
    class_norms: Array
    """(classes, m): the norm of each class's part of each column."""
    reduced_cost: float
    entropy: float
    """Σ P log P."""
    mass: float
    """The user's plan is this times the one measured."""


def measure(plan: Plan) -> Measures:
    """One pass over the plan."""
    problem, (n, m) = plan.problem, plan.problem.shape
    xp, a, target = namespace(problem.target), problem.source_weights, problem.target
    passes = fastest_forms(target, (n, m), a.dtype)[0]
    by_row = xp.zeros((3, n), dtype=a.dtype, device=a.device)
    carried = xp.zeros_like(problem.source)

    def loop(start: int, stop: int) -> Array:
        by_column = xp.zeros((1 + len(problem.classes), m), dtype=a.dtype, device=a.device)
        for rows, group, panel in plan.panels(start, stop, a.dtype):
            carried[rows] = panel @ target
            by_row[0, rows], by_row[1, rows] = panel.sum(1), passes.row_entropies(panel)
            if problem.cost is not None:
                by_row[2, rows] = row_dots(panel, cast(problem.cost[rows], a.dtype))
            by_column[0] += panel.sum(0)
            if problem.classes:
                panel += SMOOTHING
                by_column[1 + group] += xp.einsum("ij,ij->j", panel, panel)
        return by_column

    by_column = over_rows(target, (n, m), loop)
    total, entropy, cost = by_row.sum(1).tolist()
    if problem.cost is None:
        cost = -2 * inner(problem.source, carried)
    masses = a if problem.source_penalty.exact else by_row[0]
    mapped = carried / xp.where(masses > 0, masses, 1.0)[:, None]
    # A strong penalty would magnify any rounding that left the mass unequal to 1.
    total = 1.0 if problem.balanced else total
    unit = 1 / (total or 1.0)
    sums, norms = (by_row[0] * unit, by_column[0] * unit), xp.sqrt(by_column[1:]) * unit
    entropy = entropy * unit + math.log(unit)
    return Measures(*sums, mapped, norms, cost * unit, entropy, total * problem.layout.mass)


def transport_cost(problem: Problem, plan: Measures) -> float:
    """⟨P, C⟩, in the user's units."""
    rows, columns = problem.ground_costs
    cost = plan.reduced_cost + float(plan.row_sums @ rows + plan.column_sums @ columns)
    return problem.reg * plan.mass * cost


def objective(problem: Problem, plan: Measures, user_plan: Array | None) -> float:
    """F(P), in the user's units. Only the user's regularizer needs `user_plan`."""
    (rows, columns), a = problem.penalties, problem.source_weights
    value = plan.reduced_cost + plan.entropy - float(plan.row_sums.sum())
    value += plan.row_sums @ problem.row_costs + plan.column_sums @ problem.column_costs
    value += rows.on_shape(plan.row_sums, a)
    value += columns.on_shape(plan.column_sums, problem.target_weights)
    value += problem.class_reg * plan.class_norms.sum()
    if problem.time_reg:
        masses = a if rows.exact else plan.row_sums
        value += problem.time_reg * time_penalty(plan.mapped, problem.anchor, masses)
    if problem.regularizer is not None:
        value += user_penalty(problem, user_plan, a.dtype)[0]
    return problem.restore_objective(float(value), plan.mass)


def lower_bound(plan: Plan, measures: Measures, potential: Array, user_plan: Array | None) -> float:
    """A bound on the least F, in the user's units, from one more pass.

    J lies above its tangent at P, which leaves an entropic problem. Any column potential, with the
    best row potential for it, bounds that from below by duality.
    """
    problem = plan.problem
    xp, a, target = namespace(potential), problem.source_weights, problem.target
    passes = fastest_forms(target, problem.shape, a.dtype)[0]
    pull = 2 * (problem.cost is None) * problem.source
    row_values, bound, user_gradient = safe_log(a) + problem.row_costs, -1.0, None
    if problem.time_reg:
        low_rank = problem.time_reg * time_gradient(measures.mapped, problem.anchor)
        pull -= low_rank
        row_values += time_row_gradient(low_rank, problem.anchor, problem.time_reg)
    if problem.regularizer is not None:
        value, user_gradient = user_penalty(problem, user_plan, a.dtype)
        bound += value
    unit = (problem.layout.mass / measures.mass) if measures.mass else 1.0

    def loop(start: int, stop: int) -> float:
        tangent = 0.0
        for rows, group, panel in plan.panels(start, stop, a.dtype):
            logits = pull[rows] @ target.T
            if problem.cost is not None:
                logits -= problem.cost[rows]
            if user_gradient is not None:
                logits -= user_gradient[rows]
                tangent += unit * inner(panel, user_gradient[rows])
            if problem.classes:
                panel += SMOOTHING
                panel *= problem.class_reg * unit / measures.class_norms[group]
            peaks = passes.exponentiate(logits, panel if problem.classes else None, 1.0, potential)
            row_values[rows] -= peaks + xp.log(logits.sum(1))
        return tangent

    bound -= over_rows(target, problem.shape, loop)
    bound += _soft_minimum(a, row_values, 1 + problem.source_penalty.strength)
    column_values = potential + problem.column_costs
    bound += _soft_minimum(problem.target_weights, column_values, problem.target_penalty.strength)
    best_mass = math.exp(min(best_log_mass(problem.penalties, bound), 700.0))
    return problem.restore_objective(bound, best_mass)


def _soft_minimum(weights: Array, values: Array, temperature: float) -> float:
    """A marginal's term in the dual, which for an exact one is the mean of its potential."""
    return float(
        weights @ values if temperature == math.inf else tilt(weights, values, temperature)[1]
    )
