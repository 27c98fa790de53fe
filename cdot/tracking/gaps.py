"""Missing cells that the source did not have: the prediction is averaged over imputations."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .features import Rows
from .sampling import robust_moments

N_DONORS, N_NEIGHBOURS = 512, 24
# A class with less than this fraction of the commonest one's neighbours is not tried.
NEGLIGIBLE = 0.1


def averaged(
    answer: Callable[[Rows], NDArray],
    rows: Rows,
    gaps: NDArray,
    donors: NDArray,
    labels: NDArray,
    weights: NDArray,
    is_category: NDArray,
) -> NDArray:
    """Σ_c P(c | the row's other cells) · answer(the row, completed as one of class c).

    Both come from the row's nearest `donors`, which have `labels` and `weights`. So a gap that
    does not matter changes nothing, and one that decides the class leaves the answer open.
    """
    centres, variances = robust_moments(donors)
    donors = np.where(np.isnan(donors), np.where(is_category, -1, centres), donors)
    nearness = -_distances(rows.values, donors, centres, variances, is_category)
    rank = max(len(donors) - N_NEIGHBOURS, 0)
    near = (nearness >= np.partition(nearness, rank, axis=1)[:, [rank]] - 1e-6) * weights
    votes = near @ np.eye(labels.max() + 1)[labels]
    votes *= votes > NEGLIGIBLE * votes.max(axis=1, keepdims=True)

    which, classes = votes.nonzero()
    columns = np.flatnonzero(gaps.any(axis=0))
    fills = np.empty((len(which), len(columns)))
    for label in np.unique(classes):
        asking, cells = which[classes == label], donors[labels == label][:, columns]
        means = near[asking][:, labels == label] @ cells / votes[asking, [label]][:, None]
        nearest = cells[nearness[asking][:, labels == label].argmax(axis=1)]
        fills[classes == label] = np.where(is_category[columns], nearest, means)
    readings = np.where(gaps[:, columns][which], fills, rows.values[:, columns][which])
    proba = answer(rows[which].replacing(columns, readings))
    total = np.zeros((len(rows), proba.shape[1]))
    np.add.at(total, which, proba * votes[which, classes, None])
    return total / votes.sum(axis=1, keepdims=True)


def _distances(
    values: NDArray, donors: NDArray, centres: NDArray, variances: NDArray, is_category: NDArray
) -> NDArray:
    """(rows, donors) squares over each row's own cells, up to a constant for each row."""
    scales = np.sqrt(np.where((variances > 0) & ~is_category, variances, np.inf))
    mine, theirs = (np.nan_to_num((each - centres) / scales) for each in (values, donors))
    squares = ~np.isnan(values) @ (theirs**2).T - 2 * mine @ theirs.T
    for column in np.flatnonzero(is_category):
        squares -= 2 * (values[:, [column]] == donors[:, column])
    return squares
