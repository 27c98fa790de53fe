"""The passes over large arrays in which a solve spends its time.

They are defined here for any array, and never wait for a GPU. `fused` holds the same passes,
compiled for NumPy. Vectors are float64, whatever the matrices are.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from .arrays import Array, cast, column_blocks, namespace, row_dots, safe_log
from .pace import Pace, row_curvature, row_sensitivity, stride
from .regularizers import class_gradient, time_gradient, time_penalty

LOG_FLOOR = -60.0
"""Kernel entries stay above exp(LOG_FLOOR): no column is ever empty, and none is denormal."""
LIFT = 2.0**40
"""Entries of a plan are multiplied by this before a product of two, so as not to underflow."""
_SHORT_SUM = 1024


class RowState(NamedTuple):
    """What the time term keeps for each row."""

    weights: Array
    anchor: Array
    held: Array
    velocity: Array
    last_gradient: Array
    last_move: Array
    curvature: Array


def product(left: Array, right: Array, out: Array) -> None:
    namespace(left).matmul(left, right, out=out)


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
    row_sums = _long_product(kernel, scaling)
    return row_sums, _long_product(kernel.T, row_weights / row_sums)


def _long_product(matrix: Array, vector: Array) -> Array:
    """A CPU's BLAS drops the small terms of a long float32 sum, where a GPU's adds in a tree."""
    narrow, width = cast(vector, matrix.dtype), len(vector)
    step = width if getattr(matrix, "is_cuda", False) or matrix.itemsize == 8 else _SHORT_SUM
    strips = (slice(left, left + step) for left in range(0, width, step))
    return reduce(add, (cast(matrix[:, strip] @ narrow[strip], vector.dtype) for strip in strips))


def rescale(kernel: Array, row_scaling: Array, column_scaling: Array, out: Array) -> None:
    namespace(kernel).multiply(kernel, cast(column_scaling, kernel.dtype), out=out)
    out *= cast(row_scaling, kernel.dtype)[:, None]


def subtract_omega(logits: Array, rows: Array, columns: Array, strength: float) -> None:
    """Take min(ω(logits + rows + columns), strength) from `logits`, where ω + log ω is the sum."""
    xp = namespace(logits)
    z = xp.clip(logits + rows[:, None] + columns, LOG_FLOOR, strength + math.log(strength))
    # Winitzki's (2003) approximation, and then Newton's method.
    softplus = xp.logaddexp(z, xp.zeros_like(z[:1, :1]))
    omega = softplus * (1 - xp.log1p(softplus) / (2 + softplus))
    for _ in range(logits.itemsize // 2 - (logits.itemsize == 8)):
        omega *= (1 + z - xp.log(omega)) / (1 + omega)
    logits -= omega


def column_squares(kernel: Array, row_scaling: Array, column_scaling: Array) -> Array:
    """The sum of the squared plan over each column."""
    plan = kernel * cast(row_scaling, kernel.dtype)[:, None]
    plan *= cast(column_scaling * LIFT, kernel.dtype)
    plan *= plan
    return cast(plan.sum(0), column_scaling.dtype) / LIFT**2


def row_entropies(plan: Array) -> Array:
    """Σ_j P_ij log P_ij."""
    return row_dots(plan, safe_log(plan))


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
        position, speed = held[:, block], velocity[:, block]
        residual = gradient - position
        damped = residual / (1 + xp.maximum(gradient, position))
        plan *= residual
        sums.append(xp.stack([plan.sum(), (plan * damped).sum(), (plan * speed).sum()]))
        speed[...], move = stride(pace, speed, residual, damped)
        position += move
    return xp.stack(sums).sum(0)


def step_rows(
    moments: Array, row_sums: Array, state: RowState, strength: float, pace: Pace
) -> Array:
    """Move `state.held` toward the time gradient, and return the sums of a `Reading`.

    `moments` over `row_sums` is each row's mean of the target points and of their squared norms.
    Relative to the entropy, a row's curvature is at most 2 `strength` times its variance.
    """
    a, anchor, held, velocity, last_gradient, last_move, curvature = state
    moments = moments / cast(row_sums, moments.dtype)[:, None]
    mapped = moments[:, :-1]
    variance = cast(abs(moments[:, -1] - row_dots(mapped, mapped)), a.dtype)
    gradient = strength * time_gradient(mapped, anchor)
    residual, change = gradient - held, gradient - last_gradient
    bound, along = 2 * strength * variance, row_dots(residual, velocity)
    secant = row_dots(change, change) / (abs(row_dots(change, last_move)) + 1e-20)
    curvature[...] = row_curvature(bound, secant, curvature, along < 0)
    sums = [
        strength * time_penalty(mapped, anchor, a) - (a * row_dots(held, mapped)).sum(),
        a @ (row_dots(residual, residual) * row_sensitivity(bound, curvature, strength)),
        a @ (along * variance),
    ]
    damped = residual / cast(1 + curvature, residual.dtype)[:, None]
    velocity[...], last_move[...] = stride(pace, velocity, residual, damped)
    last_gradient[...] = gradient
    held += last_move
    return namespace(a).stack(sums)


def along_line(plan: Array, goal: Array, classes: Sequence[slice], share: float) -> Array:
    """Four sums at T = P + share D, where D = S − P leads from the plan to the goal.

    They are ‖D‖₁, ⟨T, log(T / S)⟩, ⟨D, log(T / S)⟩, and the class term's slope along D.
    """
    xp, sums = namespace(plan), []
    for block in column_blocks(*plan.shape):
        direction = goal[:, block] - plan[:, block]
        trial = plan[:, block] + share * direction
        ratio = safe_log(trial) - safe_log(goal[:, block])
        by_class = class_gradient(trial, classes) if classes else 0
        terms = abs(direction), trial * ratio, direction * ratio, direction * by_class
        sums.append(xp.stack([term.sum() for term in terms]))
    return xp.stack(sums).sum(0)


def read_gradient(
    plan: Array,
    gradient: Array,
    last_plan: Array,
    last_gradient: Array,
    held: Array,
    velocity: Array,
) -> Array:
    """For a user's regularizer: ⟨P, held⟩, the two other sums of a `Reading`, and its secant.

    The secant is the change of the gradient along the last move, and that of the entropy's.
    """
    residual, change = gradient - held, plan - last_plan
    weighted, log_change = plan * residual, safe_log(plan) - safe_log(last_plan)
    pairs = (plan, held), (weighted, residual), (weighted, velocity)
    secant = (change, gradient - last_gradient), (change, log_change)
    return namespace(plan).stack([row_dots(*pair).sum() for pair in (*pairs, *secant)])


def step_toward(gradient: Array, held: Array, velocity: Array, pace: Pace) -> None:
    """Move `held` toward `gradient`, with no damping."""
    velocity[...], move = stride(pace, velocity, gradient - held, 0.0)
    held += move
