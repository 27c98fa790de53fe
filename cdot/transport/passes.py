"""The three passes over an n x m matrix in which a solve spends its time.

They are defined here for any array. `fused` holds the same three, compiled for NumPy.
Vectors are float64, whatever the matrices are.
"""

from collections.abc import Sequence

from .arrays import Array, cast, column_blocks, namespace
from .pace import Pace
from .regularizers import class_gradient

LOG_FLOOR = -60.0
"""Kernel entries stay above exp(LOG_FLOOR): no column is ever empty, and none is denormal."""


def exponentiate(logits: Array, penalty: Array | None, scale: float, potential: Array) -> Array:
    """Turn `logits` into exp(scale (logits - penalty) + potential - peak); return row peaks."""
    xp = namespace(logits)
    if penalty is not None:
        logits -= penalty
    if scale != 1:
        logits *= scale
    logits += cast(potential, logits.dtype)
    peaks = xp.max(logits, axis=1)
    logits -= peaks[:, None]
    xp.maximum(logits, xp.full_like(peaks[:1], LOG_FLOOR), out=logits)
    xp.exp(logits, out=logits)
    return cast(peaks, potential.dtype)


def sweep(kernel: Array, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
    """One Sinkhorn iteration: K v, and the transpose of K times (a / K v)."""
    row_sums = cast(kernel @ cast(scaling, kernel.dtype), scaling.dtype)
    return row_sums, cast(cast(row_weights / row_sums, kernel.dtype) @ kernel, scaling.dtype)


def step_classes(
    kernel: Array,
    row_scaling: Array,
    column_scaling: Array,
    classes: Sequence[slice],
    held: Array,
    velocity: Array,
    strength: float,
    pace: Pace,
) -> Array:
    """Move `held` toward the class gradient at the plan, and return the sums of a `Reading`.

    Relative to the entropy, an entry's curvature is at most its gradient.
    """
    xp = namespace(kernel)
    row_scaling = cast(row_scaling, kernel.dtype)[:, None]
    column_scaling = cast(column_scaling, kernel.dtype)
    sums = []
    for block in column_blocks(*kernel.shape):
        plan = kernel[:, block] * row_scaling * column_scaling[block]
        gradient = strength * class_gradient(plan, classes)
        position, move = held[:, block], velocity[:, block]
        residual = gradient - position
        damped = residual / (1 + xp.maximum(gradient, position))
        plan *= residual
        sums.append(xp.stack([plan.sum(), (plan * damped).sum(), (plan * move).sum()]))
        pace.advance(position, move, residual, damped)
    return xp.stack(sums).sum(0)
