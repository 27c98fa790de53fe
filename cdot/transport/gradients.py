"""Gradients of the least objective, read off the optimum by the envelope theorem.

With the plan and the potentials held fixed, the Lagrangian has the same gradient in the points,
the cost and the weights as the least objective has. So autograd differentiates that.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from . import checks


@dataclass(frozen=True)
class Inputs:
    """Copies of the arrays that `solve` was given, still in autograd's graph, in float64."""

    arrays: dict[str, Tensor]
    time_reg: float
    unbalanced: tuple[float, float]
    dtype: torch.dtype

    @classmethod
    def of(
        cls, arguments: dict[str, Any], time_reg: float, unbalanced: tuple[float, float]
    ) -> Self:
        leader = next(x for x in arguments.values() if getattr(x, "requires_grad", False))
        arrays = {
            name: x if isinstance(x, Tensor) else torch.tensor(checks.as_floats(name, x, None))
            for name, x in arguments.items()
            if x is not None and name != "labels"
        }
        arrays = {name: x.to(leader.device, torch.float64, copy=True) for name, x in arrays.items()}
        return cls(arrays, time_reg, unbalanced, torch.promote_types(leader.dtype, torch.float32))

    def attach(self, value: Any, solution: Any) -> Tensor:
        """`value`, the objective of a solution or of a stack of them, with its gradient."""
        with torch.enable_grad():
            lagrangian = self._points(solution) + self._weights(solution)
            if "cost" in self.arrays and self.arrays["cost"].requires_grad:
                plan = self._tensor(solution.plan)
                lagrangian = lagrangian + (plan * self.arrays["cost"]).sum((-2, -1))
            return _Standing.apply(lagrangian, self._tensor(value)).to(self.dtype)

    def _points(self, solution: Any) -> Any:
        arrays = self.arrays
        if not any(name in arrays and arrays[name].requires_grad for name in _POINTS):
            return 0.0
        centre = arrays["target"].detach().mean(-2, keepdim=True)
        source, target = arrays["source"] - centre, arrays["target"] - centre
        powers = [target, target.square().sum(-1, keepdim=True), torch.ones_like(target[..., :1])]
        moments = _Product.apply(torch.cat(powers, -1), solution)
        carried, squares, masses = moments[..., :-2], moments[..., -2], moments[..., -1].detach()
        distances = squares + masses * source.square().sum(-1) - 2 * (source * carried).sum(-1)
        mapped = carried / masses.clamp(min=1e-300)[..., None]
        anchor = arrays["anchor"] - centre if "anchor" in arrays else source
        stray = self.time_reg * masses * (mapped - anchor).square().sum(-1)
        return (distances * ("cost" not in arrays) + stray).sum(-1)

    def _weights(self, solution: Any) -> Any:
        """A weight's derivative is its potential, or ρ (1 − marginal / weight) where relaxed.

        A point that can carry no mass gets 0 and ρ, though its derivative may be infinite.
        """
        total: Any = 0.0
        for name, potential, rho in zip(
            _WEIGHTS, solution.potentials, self.unbalanced, strict=True
        ):
            if name in self.arrays:
                potential = self._tensor(potential)
                is_exact = rho == math.inf
                slope = potential if is_exact else -rho * torch.expm1(-potential / rho)
                slope = slope.where(potential.isfinite(), 0.0 if is_exact else rho)
                total = total + (slope * self.arrays[name]).sum(-1)
        return total

    def _tensor(self, array: Any) -> Tensor:
        like = next(iter(self.arrays.values()))
        return torch.as_tensor(array, dtype=like.dtype, device=like.device)


_POINTS, _WEIGHTS = ("source", "target", "anchor"), ("source_weights", "target_weights")


class _Product(torch.autograd.Function):
    """The plan times a matrix, whether or not the plan is stored."""

    @staticmethod
    def forward(context: Any, values: Tensor, solution: Any) -> Tensor:
        context.solution, context.shape = solution, values.shape
        return torch.as_tensor(solution.apply(values.detach())).to(values)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        product = torch.as_tensor(context.solution.apply(upstream, transpose=True)).to(upstream)
        return product.sum_to_size(context.shape), None


class _Standing(torch.autograd.Function):
    """A value with another's gradient. A second derivative would miss the plan's change."""

    @staticmethod
    def forward(context: Any, lagrangian: Tensor, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("objective has first derivatives only: leave create_graph False.")
        return upstream, None
