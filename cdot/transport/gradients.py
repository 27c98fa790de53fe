"""Gradients of the least objective, read off the optimum by the envelope theorem."""

import math
from typing import Any

import torch

from .arrays import Array, namespace
from .back_ends import arithmetic
from .solution import Solution


def differentiable(value: float, solution: Solution, inputs: dict[str, Any]) -> torch.Tensor:
    """`value` as a tensor that depends on `inputs`, which are arguments of `solve` by name."""
    return _Envelope.apply(value, solution, list(inputs), *inputs.values())


class _Envelope(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, value: float, solution: Solution, names: list[str], *inputs: Any
    ) -> Any:
        context.solution, context.names = solution, names
        context.kinds = [(tensor.device, tensor.dtype) for tensor in inputs]
        dtype = (
            torch.float64 if solution._plan.problem.layout.dtype.itemsize == 8 else torch.float32
        )
        return torch.tensor(value, dtype=dtype, device=inputs[0].device)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "objective has first derivatives only, so create_graph must be False."
            )
        problem = context.solution._plan.problem
        with arithmetic(problem.target, problem.shape):
            gradients = [_GRADIENTS[name](context.solution) for name in context.names]
        pairs = zip(gradients, context.kinds, strict=True)
        return (
            None,
            None,
            None,
            *(upstream.item() * torch.as_tensor(g).to(*kind) for g, kind in pairs),
        )


def _anchor_pull(solution: Solution) -> Array:
    """2 time_reg (mapped − anchor), in the solver's units."""
    problem = solution._plan.problem
    if not problem.time_reg:
        return 0 * problem.source
    stray = solution._measures.mapped - problem.anchor - problem.anchor_offset
    return 2 * problem.time_reg * stray


def _by_row(solution: Solution, per_unit_mass: Array) -> Array:
    problem, plan = solution._plan.problem, solution._measures
    gradient = plan.mass * math.sqrt(problem.reg) * plan.row_sums[:, None] * per_unit_mass
    return problem.layout.restore_rows(gradient)


def _source(solution: Solution) -> Array:
    problem = solution._plan.problem
    slope = 2 * (problem.source + problem.offset - solution._measures.mapped)
    return _by_row(solution, slope * (problem.cost is None))


def _anchor(solution: Solution) -> Array:
    return _by_row(solution, -_anchor_pull(solution))


def _target(solution: Solution) -> Array:
    problem, plan = solution._plan.problem, solution._measures
    distance = 2 * (problem.cost is None)
    pull = _anchor_pull(solution) - distance * (problem.source + problem.offset)
    gradient = problem.layout.mass * solution._plan.transposed_times(pull)
    gradient += distance * plan.mass * plan.column_sums[:, None] * problem.target
    return problem.layout.restore_columns(math.sqrt(problem.reg) * gradient.T).T


def _weights(solution: Solution, side: int) -> Array:
    """A potential for an exact marginal, and ρ (1 − marginal / weight) for a relaxed one.

    A point that can carry no mass gets 0 and ρ, where the derivative may be infinite.
    """
    problem, potential = solution._plan.problem, solution.potentials[side]
    xp, penalty = namespace(potential), problem.penalties[side]
    has_mass = xp.isfinite(potential)
    potential = xp.where(has_mass, potential, 0.0)
    if penalty.exact:
        return potential
    weight = problem.reg * penalty.strength
    return xp.where(has_mass, -weight * xp.expm1(-potential / weight), weight)


_GRADIENTS = {
    "source": _source,
    "target": _target,
    "anchor": _anchor,
    "cost": lambda solution: solution.plan,
    "source_weights": lambda solution: _weights(solution, 0),
    "target_weights": lambda solution: _weights(solution, 1),
}
