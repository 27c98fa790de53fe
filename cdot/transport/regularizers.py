"""The terms of J in the paper's equation 6, each as a value and a gradient."""

from collections.abc import Sequence

from .arrays import Array, cast, namespace, row_dots

SMOOTHING = 1e-15
"""Added to each entry inside a group's norm, so that an empty group has a gradient."""


def class_gradient(plan: Array, classes: Sequence[slice]) -> Array:
    """Of the group lasso (equation 4), the summed norms of each class's part of each column."""
    xp, plan = namespace(plan), plan + SMOOTHING
    return xp.concat([plan[rows] / xp.sqrt((plan[rows] ** 2).sum(0)) for rows in classes])


def time_penalty(mapped: Array, anchor: Array, weights: Array) -> Array:
    """The barycentric regularizer (equation 5): how far the source lands from its anchor."""
    stray = mapped - anchor
    return weights @ cast(row_dots(stray, stray), weights.dtype)


def time_gradient(mapped: Array, anchor: Array) -> Array:
    """The (n, d) factor of the gradient, which in full is this times the target's transpose."""
    return 2 * (mapped - anchor)


def time_row_gradient(low_rank: Array, anchor: Array, time_reg: float) -> Array:
    """The rest of the gradient, constant in each row, where a row's weight is its own mass.

    `low_rank` is `time_reg` times `time_gradient`. The term is then the perspective of a square,
    so it is convex, and lies above the linear function that these two make for any `low_rank`.
    """
    return -row_dots(low_rank, anchor + low_rank / (4 * time_reg))
