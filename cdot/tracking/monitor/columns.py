"""How far each column has moved, whatever the model makes of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..features import MAX_INDICATORS
from ..sampling import robust_moments

MAX_CELLS = 2**22


@dataclass(frozen=True)
class Profile:
    """Each column of some rows, in a few numbers.

    Attributes
    ----------
    means, deviations : winsorised. NaN for a column of categories, or one with no cell.
    missing : the share of the cells that are.
    categories : for each column of categories, the shares of the commonest and of all others.
    """

    n_rows: int
    is_category: NDArray
    means: NDArray
    deviations: NDArray
    missing: NDArray
    categories: NDArray

    @classmethod
    def of(cls, values: NDArray, is_category: NDArray) -> Self:
        size = max(MAX_CELLS // values.shape[1], 5000)
        if len(values) > size:
            values = values[np.random.default_rng(0).choice(len(values), size, replace=False)]
        means, variances = np.where(is_category, np.nan, robust_moments(values))
        counts = [
            np.bincount(_lumped(column[~np.isnan(column)]), minlength=MAX_INDICATORS + 1)
            for column in values[:, is_category].T
        ]
        shares = np.reshape(counts, (-1, MAX_INDICATORS + 1)) / len(values)
        missing = np.isnan(values).mean(axis=0)
        return cls(len(values), is_category, means, np.sqrt(variances), missing, shares)

    def distances(self, one: Self, other: Self) -> NDArray:
        """Between two profiles, in this one's standard deviations, less what chance would give.

        For numbers it is the 2-Wasserstein distance between Gaussians of the same moments, so a
        shift reads as its size. A share of the rows that changes category, or goes missing, counts
        twice that share, as it would in an evenly split 0/1 column. A column that was constant
        counts 1 if it has moved.
        """
        chance = 1 / one.n_rows + 1 / other.n_rows
        moves = np.hypot(one.means - other.means, one.deviations - other.deviations)
        scales = np.where(self.deviations > 0, self.deviations, np.where(moves > 0, moves, 1))
        squares = np.nan_to_num(np.minimum(moves / scales, 1e9) ** 2 - 1.5 * chance)
        flips = (one.categories - other.categories) ** 2 - chance * _variances(self.categories)
        squares[self.is_category] = 2 * flips.sum(axis=1)
        gaps = (one.missing - other.missing) ** 2 - chance * _variances(self.missing)
        return np.sqrt(np.maximum(squares + np.where(self.is_category, 2, 4) * gaps, 0))


def _lumped(codes: NDArray) -> NDArray:
    return np.where((codes < 0) | (codes > MAX_INDICATORS), MAX_INDICATORS, codes).astype(int)


def _variances(shares: NDArray) -> NDArray:
    return shares * (1 - shares)
