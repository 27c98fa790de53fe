"""A plan's objective, and a bound that no feasible plan's objective is below."""

from .arrays import Array, cast, column_blocks, namespace, row_dots, safe_log
from .problem import Problem
from .regularizers import class_gradient, class_penalty, time_gradient, time_penalty, user_penalty


def certify(problem: Problem, user_plan: Array, row_potential: Array) -> tuple[float, float]:
    """Return F(P) and a lower bound on the least F, in float64 and in the user's units.

    J lies above its tangent at P, which leaves an entropic problem. Any row potential, with the
    best column potential for it, bounds that from below by duality.
    """
    xp, a, b = namespace(user_plan), problem.source_weights, problem.target_weights
    blocks = list(column_blocks(*problem.shape))

    def part(block: slice) -> Array:
        return cast(problem.layout.select(user_plan, block), a.dtype) / problem.layout.mass

    row_sums = sum(part(block).sum(1) for block in blocks)
    column_sums = xp.concat([part(block).sum(0) for block in blocks])
    objective = problem.marginal_cost(row_sums, column_sums)
    bound = problem.marginal_cost(a, b) + a @ (row_potential + safe_log(a)) - 1
    if problem.time_reg:
        carried = sum(part(block) @ problem.target[block] for block in blocks)
        mapped = carried / xp.where(a > 0, a, 1.0)[:, None]
        low_rank = problem.time_reg * time_gradient(mapped, problem.anchor)
        value = problem.time_reg * time_penalty(mapped, problem.anchor, a)
        objective += value
        bound += value - a @ row_dots(low_rank, mapped)
    if problem.regularizer is not None:
        value, user_gradient = user_penalty(problem, user_plan, a.dtype)
        objective += value
        bound += value

    for block in blocks:
        plan, cost = part(block), problem.reduced_cost(block)
        objective += (plan * (cost + safe_log(plan) - 1)).sum()
        logits = xp.where(a > 0, row_potential + safe_log(a), -xp.inf)[:, None] - cost
        if problem.class_reg:
            objective += problem.class_reg * class_penalty(plan, problem.classes)
            logits -= problem.class_reg * class_gradient(plan, problem.classes)
        if problem.time_reg:
            logits -= low_rank @ problem.target[block].T
        if problem.regularizer is not None:
            bound -= (plan * user_gradient[:, block]).sum()
            logits -= user_gradient[:, block]
        peaks = xp.max(logits, axis=0)
        bound += b[block] @ (xp.log(b[block] / xp.exp(logits - peaks).sum(0)) - peaks)
    return problem.restore_objective(float(objective)), problem.restore_objective(float(bound))
