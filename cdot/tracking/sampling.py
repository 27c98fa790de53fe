"""Which rows to learn from: a bounded number, and none that are wildly off."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

# A row is wild if it lies this many times farther out than nine rows in ten.
WILD_DISTANCE = 6.0
BLOCK_ENTRIES = 2**20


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


def is_tame(points: NDArray) -> NDArray:
    """False for the few rows that are so far out that they would drag every mean with them."""
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    usual = np.quantile(distances, 0.9, method="lower")
    return distances <= (WILD_DISTANCE * usual or np.inf)


def is_tame_in_source(rows: NDArray, labels: NDArray) -> NDArray:
    """A row of a far-off class is not wild: it must stand out in its class and in the whole."""
    low, high = np.quantile(rows, [0.05, 0.95], axis=0, method="nearest")
    spread = np.where(high > low, high - low, np.ptp(rows, axis=0))
    points = rows / np.where(spread > 0, spread, 1.0)
    tame = is_tame(points)
    for label in np.unique(labels[~tame]):
        tame[labels == label] |= is_tame(points[labels == label])
    return tame


def in_blocks(function: Callable[[NDArray], NDArray], rows: NDArray, width: int) -> NDArray:
    """Apply a row-wise function that needs `width` numbers a row, in bounded memory."""
    blocks = gen_batches(len(rows), max(256, BLOCK_ENTRIES // width))
    return np.concatenate([function(rows[block]) for block in blocks])
