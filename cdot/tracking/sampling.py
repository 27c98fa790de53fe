"""Which rows to learn from: a bounded number, and no gross outliers."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# How many times the spread of the bulk makes a cell, or a row, an outlier. pcada shares the rule.
OUTLIER_RATIO = 6.0
N_FOLDS = 4
LEVELS = np.linspace(0.02, 0.98, 25)


def stratified_sample(groups: NDArray, size: int, rng: np.random.Generator) -> NDArray:
    """The positions of about `size` rows, in order.

    Half of the room is shared equally among the groups, so that rare ones survive, and the rest
    in proportion to what each has left.
    """
    if len(groups) <= size:
        return np.arange(len(groups))
    names, counts = np.unique(groups, return_counts=True)
    quotas = np.minimum(counts, max(1, size // (2 * len(names))))
    left = counts - quotas
    quotas += left * max(0, size - quotas.sum()) // max(1, left.sum())
    chosen = [
        rng.choice(np.flatnonzero(groups == name), quota, replace=False)
        for name, quota in zip(names, quotas, strict=True)
    ]
    return np.sort(np.concatenate(chosen))


def distinct_rows(values: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The position of each distinct labelled row, in order, and how often it occurs."""
    cells = np.ascontiguousarray(np.c_[values, labels], dtype=float)
    keys = cells.view(f"V{cells.itemsize * cells.shape[1]}").ravel()
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    order = first.argsort()
    return first[order], counts[order]


def folds(labels: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Stratified masks of training and held-out rows. A class's only row is always trained on."""
    fold = np.empty(len(labels), dtype=int)
    fold[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % N_FOLDS
    alone = np.bincount(labels)[labels] == 1
    for held_out in np.unique(fold):
        yield (fold != held_out) | alone, fold == held_out


def winsorised(values: NDArray) -> NDArray:
    """Each column, clipped to its central 90% widened on both sides by OUTLIER_RATIO widths."""
    ordered = np.sort(values, axis=0)
    last, columns = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0), np.arange(values.shape[1])
    low, high = ordered[(last + 10) // 20, columns], ordered[last - (last + 10) // 20, columns]
    margin = np.where(high > low, OUTLIER_RATIO * (high - low), np.inf)
    return np.clip(values, low - margin, high + margin)


def robust_moments(values: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's mean and variance, winsorised and without missing cells. NaN if all are."""
    values = winsorised(values.astype(float))
    # Measured from one of its own cells, a constant column has a variance of exactly zero.
    origin = np.fmax.reduce(values, axis=0)
    counts = np.where(np.isnan(origin), np.nan, (~np.isnan(values)).sum(axis=0))
    means = np.nansum(values - origin, axis=0) / counts
    return origin + means, np.nansum((values - origin - means) ** 2, axis=0) / counts


class Quantiles:
    """Those of each column at LEVELS, without missing cells, under any weights of the rows."""

    def __init__(self, values: NDArray) -> None:
        columns = np.ascontiguousarray(values.T, dtype=float)
        self._order = columns.argsort(axis=1)
        self._sorted = np.take_along_axis(columns, self._order, axis=1)

    def __call__(self, weights: NDArray | None = None) -> NDArray:
        """(LEVELS, columns). NaN for a column with no cell."""
        masses = ~np.isnan(self._sorted) * (1.0 if weights is None else weights[self._order])
        ranks = [np.searchsorted(mass, LEVELS * mass[-1] - 1e-9) for mass in masses.cumsum(axis=1)]
        return np.take_along_axis(self._sorted, np.array(ranks, int).reshape(-1, len(LEVELS)), 1).T


def is_inlier(points: NDArray, centres: NDArray, quantile: float = 0.9) -> NDArray:
    """A (rows,) mask of the `points` that are not gross outliers.

    An outlier's distance from the nearest of `centres` is over OUTLIER_RATIO times the `quantile`
    of all such distances.
    """
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    nearest = np.maximum(squares.min(axis=1), 0)
    usual = np.quantile(nearest, quantile, method="lower")
    return nearest <= (OUTLIER_RATIO**2 * usual if usual > 1e-9 else np.inf)
