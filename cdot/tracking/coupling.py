"""The door from tracking to the solver: the weights of the objective, and the device."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ..transport import solve

ROUGH_TOL = 5e-3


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

    def rough_plan(self, cost: NDArray, source_weights: NDArray) -> NDArray:
        """A plain entropic plan, good enough for one round of an alternation."""
        # With a cost of our own, the points only give the sizes.
        source, target = (self._to_device(np.zeros((size, 1))) for size in cost.shape)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solution = solve(
                source,
                target,
                reg=self.reg,
                source_weights=self._to_device(source_weights),
                tol=ROUGH_TOL,
                max_iter=3,
                cost=self._to_device(cost),
            )
        return self._to_host(solution.plan)

    def check_device(self) -> None:
        try:
            self._to_device(np.zeros(1))
        except ImportError as error:
            raise ImportError('device needs PyTorch: pip install ".[deep]"') from error
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(f"device={self.device!r} cannot be used: {error}") from error

    def _to_device(self, array: NDArray) -> Any:
        if self.device is None:
            return array
        import torch

        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _to_host(self, array: Any) -> NDArray:
        return np.asarray(array if self.device is None else array.cpu(), dtype=np.float64)
