"""The tracker's interface to the solver: the weights of the objective, and the device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..transport import solve

# The largest log-likelihood ratio between classes, so that the marginals can move any row.
MAX_COST = 30.0


@dataclass(frozen=True)
class Assignment:
    """A soft assignment of rows to classes.

    Attributes
    ----------
    proba : (rows, classes). For a row with no label, it is ``softmax(scores / reg + offsets)``.
    figures : the solver's, for the step's report.
    """

    proba: NDArray
    offsets: NDArray
    figures: dict[str, Any]


@dataclass(frozen=True)
class Solver:
    """`cdot.solve` with fixed regularizer weights, on NumPy arrays or on a torch device."""

    reg: float
    class_reg: float
    time_reg: float
    device: str | None = None

    def barycentres(
        self, source: NDArray, target: NDArray, labels: NDArray, anchor: NDArray
    ) -> tuple[NDArray, dict[str, Any]]:
        """Where the paper's problem (eq. 3) maps the source, and the solver's figures."""
        solution = solve(
            self._to_device(source),
            self._to_device(target),
            labels,
            reg=self.reg,
            class_reg=self.class_reg,
            time_reg=self.time_reg,
            anchor=self._to_device(anchor),
        )
        return self._to_host(solution.mapped), _figures(solution)

    def assign(
        self, scores: NDArray, barrier: NDArray | float, shares: NDArray, relaxation: float
    ) -> Assignment:
        """Transport the class priors `shares` to the rows, at a cost of -`scores` (rows, classes).

        Each row takes exactly its own mass. The classes' totals may leave `shares`, at a penalty of
        `relaxation` times their KL divergence (Chizat et al. 2018).
        """
        solution = solve(
            cost=self._to_device(-floored(scores + barrier).T - np.transpose(barrier)),
            source_weights=self._to_device(shares),
            reg=self.reg,
            unbalanced=(relaxation, np.inf),
            tol=3e-3,
            max_iter=20,
            warn=False,
        )
        plan = self._to_host(solution.plan)
        offsets = self._to_host(solution.potentials[0]) / self.reg
        # A class that the labels leave no row has a potential of -inf. New rows may still be its.
        offsets = np.where(np.isfinite(offsets), offsets, offsets[np.isfinite(offsets)].min())
        return Assignment((plan / plan.sum(axis=0)).T, offsets - offsets.max(), _figures(solution))

    def check_device(self) -> None:
        try:
            self._to_device(np.zeros(1))
        except ImportError as error:
            raise ImportError(
                "device= needs PyTorch. From the folder of cdot's source, run: "
                'pip install ".[deep]"'
            ) from error
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(f"device={self.device!r} cannot be used: {error}") from error

    def _to_device(self, array: NDArray) -> Any:
        if self.device is None:
            return array
        import torch

        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _to_host(self, array: Any) -> NDArray:
        return np.asarray(array if self.device is None else array.cpu(), dtype=np.float64)


def floored(scores: NDArray) -> NDArray:
    """Each row's scores against its best, and no more than MAX_COST below it."""
    return np.maximum(scores - scores.max(axis=1, keepdims=True), -MAX_COST)


def _figures(solution: Any) -> dict[str, Any]:
    return {
        "converged": bool(solution.converged),
        "n_iter": int(solution.n_iter),
        "residual": float(solution.residual),
    }
