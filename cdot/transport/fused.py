"""The passes of `passes`, for NumPy arrays: each one compiled loop, shared among the cores."""

import math
from collections.abc import Sequence

import numpy as np
from numba.extending import overload, register_jitable

from .arrays import Array, namespace
from .intrinsics import OPTIONS, compiled, exp2, larger
from .pace import Pace, row_curvature, row_sensitivity, stride
from .passes import LOG_FLOOR, RowState
from .regularizers import SMOOTHING
from .threads import ROWS_PER_PARTIAL_SUM, share_out

_LONG_ENOUGH = 2048

overload(namespace)(lambda array: lambda array: np)
for _formula in stride, row_curvature, row_sensitivity:
    register_jitable(**OPTIONS)(_formula)


def product(left: Array, right: Array, out: Array) -> None:
    def multiply(start: int, stop: int) -> int:
        np.matmul(left[start:stop], right, out=out[start:stop])
        return 0

    share_out(multiply, len(left), left.size * right.shape[1] // 32 + max(left.size, out.size) // 2)


def exponentiate(logits: Array, penalty: Array | None, scale: float, potential: Array) -> Array:
    peaks, real = np.empty(len(logits)), logits.dtype.type
    penalty = np.empty((0, 0), real) if penalty is None else penalty
    arguments = logits, penalty, real(scale), potential.astype(real), peaks
    share_out(_exponentiate, len(logits), logits.size, *arguments)
    return peaks


def sweep(kernel: Array, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
    row_sums = np.empty(len(kernel))
    arguments = kernel, row_weights, scaling, row_sums
    return row_sums, share_out(_sweep, len(kernel), kernel.size // 3, *arguments)


def rescale(kernel: Array, row_scaling: Array, column_scaling: Array) -> None:
    scalings = row_scaling.astype(kernel.dtype), column_scaling.astype(kernel.dtype)
    share_out(_rescale, len(kernel), kernel.size // 2, kernel, *scalings)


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
    real = kernel.dtype.type
    ends = np.array([rows.stop for rows in classes])
    scalings = row_scaling.astype(real), column_scaling.astype(real)
    arguments = kernel, *scalings, ends, held, velocity, np.array([strength, *pace], real)
    return share_out(_step_classes, len(kernel), kernel.size, *arguments)


def step_rows(
    moments: Array, row_sums: Array, state: RowState, strength: float, pace: Pace
) -> Array:
    settings = np.array([strength, *pace], moments.dtype)
    return share_out(
        _step_rows, len(moments), 2 * moments.size, moments, row_sums, *state, settings
    )


@compiled
def _exponentiate(
    start: int,
    stop: int,
    logits: Array,
    penalty: Array,
    scale: float,
    potential: Array,
    peaks: Array,
) -> int:
    real, width = logits.dtype.type, logits.shape[1]
    done = start
    for i in range(start, stop):
        row = logits[i]
        if len(penalty):
            row_penalty = penalty[i]
            for j in range(width):
                row[j] -= row_penalty[j]
        peak = real(-np.finfo(real).max)
        for j in range(width):
            row[j] = scale * row[j] + potential[j]
            peak = larger(peak, row[j])
        peaks[i] = peak
        for j in range(width):
            row[j] -= peak
        # Short rows go together, or the ends that no vector covers would take most of the time.
        if (i + 1 - done) * width >= _LONG_ENOUGH or i + 1 == stop:
            entries, done = logits.reshape(-1)[done * width : (i + 1) * width], i + 1
            for j in range(len(entries)):
                entries[j] = exp2(larger(entries[j], real(LOG_FLOOR)) * real(1 / math.log(2)))
    return 0


@compiled
def _sweep(
    start: int, stop: int, kernel: Array, row_weights: Array, scaling: Array, row_sums: Array
) -> Array:
    real, width = kernel.dtype.type, kernel.shape[1]
    column_sums, partial, v = np.zeros(width), np.zeros(width, real), np.empty(width, real)
    for j in range(width):
        v[j] = scaling[j]
    for first in range(start, stop, ROWS_PER_PARTIAL_SUM):
        # Four rows at once share their loads of v and partial. Past the end, the last row repeats.
        for i in range(first, min(first + ROWS_PER_PARTIAL_SUM, stop), 4):
            i1, i2, i3 = min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
            k0, k1, k2, k3 = kernel[i], kernel[i1], kernel[i2], kernel[i3]
            s0 = s1 = s2 = s3 = real(0)
            for j in range(width):
                s0, s1 = s0 + k0[j] * v[j], s1 + k1[j] * v[j]
                s2, s3 = s2 + k2[j] * v[j], s3 + k3[j] * v[j]
            row_sums[i], row_sums[i1], row_sums[i2], row_sums[i3] = s0, s1, s2, s3
            u0, u1 = real(row_weights[i]) / s0, real(row_weights[i1] * (i1 > i)) / s1
            u2, u3 = real(row_weights[i2] * (i2 > i1)) / s2, real(row_weights[i3] * (i3 > i2)) / s3
            for j in range(width):
                partial[j] += u0 * k0[j] + u1 * k1[j] + u2 * k2[j] + u3 * k3[j]
        for j in range(width):
            column_sums[j] += partial[j]
            partial[j] = 0
    return column_sums


@compiled
def _rescale(start: int, stop: int, kernel: Array, u: Array, v: Array) -> int:
    for i in range(start, stop):
        row, scaling = kernel[i], u[i]
        for j in range(len(row)):
            row[j] *= scaling * v[j]
    return 0


@compiled
def _step_classes(
    start: int,
    stop: int,
    kernel: Array,
    row_scaling: Array,
    column_scaling: Array,
    ends: Array,
    held: Array,
    velocity: Array,
    settings: Array,
) -> Array:
    real, width = kernel.dtype.type, kernel.shape[1]
    strength, pace = settings[0], (settings[1], settings[2], settings[3])
    v, factor, sums = column_scaling, np.zeros(width, real), np.zeros(3)
    for group, end in enumerate(ends):
        first = ends[group - 1] if group else 0
        if not start <= (first + end) // 2 < stop:
            continue
        for i in range(first, end):
            row, u = kernel[i], row_scaling[i]
            for j in range(width):
                mass = row[j] * (u * v[j]) + real(SMOOTHING)
                factor[j] += mass * mass
        for j in range(width):
            factor[j] = strength / np.sqrt(factor[j])
        for i in range(first, end):
            row, u = kernel[i], row_scaling[i]
            position, speed = held[i], velocity[i]
            linear = square = along = real(0)
            for j in range(width):
                mass = row[j] * (u * v[j]) + real(SMOOTHING)
                gradient, here, last = mass * factor[j], position[j], speed[j]
                residual = gradient - here
                damped = residual / (real(1) + larger(gradient, here))
                linear += mass * residual
                square += mass * residual * damped
                along += mass * residual * last
                speed[j], move = stride(pace, last, residual, damped)
                position[j] = here + move
            sums[0] += linear
            sums[1] += square
            sums[2] += along
        for j in range(width):
            factor[j] = 0
    return sums


@compiled
def _step_rows(
    start: int,
    stop: int,
    moments: Array,
    row_sums: Array,
    weights: Array,
    anchor: Array,
    held: Array,
    velocity: Array,
    last_gradient: Array,
    last_move: Array,
    curvature: Array,
    settings: Array,
) -> Array:
    real, width, sums = moments.dtype.type, anchor.shape[1], np.zeros(3)
    strength, pace = settings[0], (settings[1], settings[2], settings[3])
    for i in range(start, stop):
        position, speed, gradient, move = held[i], velocity[i], last_gradient[i], last_move[i]
        carried, home, share = moments[i], anchor[i], real(1 / row_sums[i])
        norm = excess = square = along = rise = run = real(0)
        for k in range(width):
            mapped = carried[k] * share
            stray = mapped - home[k]
            slope = real(2) * strength * stray
            residual, change = slope - position[k], slope - gradient[k]
            gradient[k] = slope
            norm += mapped * mapped
            excess += strength * stray * stray - position[k] * mapped
            square += residual * residual
            along += residual * speed[k]
            rise += change * change
            run += change * move[k]
        variance = abs(carried[width] * share - norm)
        bound = 2 * strength * variance
        curvature[i] = row_curvature(bound, rise / (abs(run) + 1e-20), curvature[i], along < 0)
        damping = real(1 / (1 + curvature[i]))
        for k in range(width):
            residual = gradient[k] - position[k]
            speed[k], move[k] = stride(pace, speed[k], residual, residual * damping)
            position[k] += move[k]
        sums[0] += weights[i] * excess
        sums[1] += weights[i] * square * row_sensitivity(bound, curvature[i], strength)
        sums[2] += weights[i] * along * variance
    return sums
