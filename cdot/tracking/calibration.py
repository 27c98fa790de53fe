"""The commonest drift of real sensors: each column changes its own zero and gain."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .space import Space

LEVELS = np.linspace(0.03, 0.97, 24)


@dataclass(frozen=True)
class Calibration:
    """A reading is `gains` times what the source would have read, plus `offsets`."""

    gains: NDArray
    offsets: NDArray

    @classmethod
    def candidates(cls, space: Space, usual: NDArray, rows: NDArray) -> list[Self]:
        """Lines through the rows' quantiles against the `usual` ones: of slope 1, and free.

        A quantile counts for as much as `space` stretches it.
        """
        seen, weights = quantiles(rows), np.ones_like(usual)
        bent = space.knees > 0
        columns = space.columns[bent]
        weights[:, columns] /= usual[:, columns] ** 2 + space.knees[bent] ** 2
        (old, old_spread), (new, new_spread) = (_moments(each, weights) for each in (usual, seen))
        varies, ones = (old_spread > 0) & (new_spread > 0), np.ones_like(old)
        gains = np.divide(new_spread, old_spread, out=ones.copy(), where=varies)
        return [cls(each, new - each * old) for each in (ones, gains)]

    def apply(self, rows: NDArray) -> NDArray:
        return rows * self.gains + self.offsets

    def undo(self, rows: NDArray) -> NDArray:
        return (rows - self.offsets) / self.gains


def quantiles(rows: NDArray) -> NDArray:
    return np.sort(rows, axis=0)[(LEVELS * len(rows)).astype(int)].astype(np.float64)


def _moments(values: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's mean and spread. A constant one has a spread of exactly zero."""
    rises = values - values[0]
    mean = np.average(rises, axis=0, weights=weights)
    return values[0] + mean, np.sqrt(np.average((rises - mean) ** 2, axis=0, weights=weights))
