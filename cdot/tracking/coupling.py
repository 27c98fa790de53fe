"""The door from tracking to the solver: the weights of the objective, and the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..transport import solve


@dataclass(frozen=True)
class Coupling:
    """A solved plan as NumPy arrays, with the solver's figures for the step's report."""

    plan: NDArray
    mapped: NDArray
    figures: dict[str, Any]


@dataclass(frozen=True)
class Solver:
    """Forward-backward with fixed regularizer weights, on NumPy arrays or on a torch device."""

    reg: float
    class_reg: float
    time_reg: float
    device: str | None = None

    def couple(
        self, source: NDArray, target: NDArray, labels: NDArray, tol: float = 1e-4, **arrays: Any
    ) -> Coupling:
        solution = solve(
            self._to_device(source),
            self._to_device(target),
            labels,
            reg=self.reg,
            class_reg=self.class_reg,
            time_reg=self.time_reg,
            tol=tol,
            **{name: self._to_device(array) for name, array in arrays.items()},
        )
        figures = {
            "converged": bool(solution.converged),
            "n_iter": int(solution.n_iter),
            "residual": float(solution.residual),
        }
        return Coupling(self._to_host(solution.plan), self._to_host(solution.mapped), figures)

    def _to_device(self, array: NDArray) -> Any:
        if self.device is None:
            return array
        import torch

        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _to_host(self, array: Any) -> NDArray:
        return np.asarray(array if self.device is None else array.cpu(), dtype=np.float64)
