"""The regularizers' passes, for NumPy arrays: each one compiled loop, shared among the cores."""

from collections.abc import Sequence

import numpy as np
from numba.extending import overload, register_jitable

from .arrays import Array, namespace
from .intrinsics import OPTIONS, compiled, larger, log
from .pace import Pace, row_curvature, row_sensitivity, stride
from .passes import LIFT, RowState
from .regularizers import SMOOTHING
from .threads import ROWS_PER_PARTIAL_SUM, share_out

overload(namespace)(lambda array: lambda array: np)
for _formula in stride, row_curvature, row_sensitivity:
    register_jitable(**OPTIONS)(_formula)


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


def along_line(plan: Array, goal: Array, classes: Sequence[slice], share: float) -> Array:
    ends = [rows.stop for rows in classes] or [
        *range(0, len(plan), ROWS_PER_PARTIAL_SUM),
        len(plan),
    ][1:]
    arguments = plan, goal, np.array(ends), plan.dtype.type(share)
    return share_out(_along_line, len(plan), plan.size, *arguments) * [1, 1, 1, bool(classes)]


def read_gradient(plan: Array, *others: Array) -> Array:
    return share_out(_read_gradient, len(plan), plan.size, plan, *others)


def step_toward(gradient: Array, held: Array, velocity: Array, pace: Pace) -> None:
    arguments = gradient, held, velocity, tuple(map(held.dtype.type, pace))
    share_out(_step_toward, len(held), held.size // 2, *arguments)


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


@compiled
def _along_line(
    start: int, stop: int, plan: Array, goal: Array, ends: Array, share: float
) -> Array:
    real, width = plan.dtype.type, plan.shape[1]
    tiny, sums = real(np.finfo(real).tiny * LIFT), np.zeros(4)
    for group, end in enumerate(ends):
        first = ends[group - 1] if group else 0
        if not start <= (first + end) // 2 < stop:
            continue
        squares, slopes = np.zeros(width, real), np.zeros(width, real)
        for i in range(first, end):
            here, there = plan[i], goal[i]
            distance = divergence = slope = real(0)
            for j in range(width):
                origin, aim = here[j] * real(LIFT), there[j] * real(LIFT)
                direction = aim - origin
                trial = larger(origin + share * direction, real(0))
                ratio = log((trial + tiny) / (aim + tiny))
                distance += abs(direction)
                divergence += trial * ratio
                slope += direction * ratio
                trial += real(SMOOTHING * LIFT)
                squares[j] += trial * trial
                slopes[j] += trial * direction
            sums[0] += distance
            sums[1] += divergence
            sums[2] += slope
        for j in range(width):
            sums[3] += slopes[j] / np.sqrt(squares[j])
    return sums / LIFT


@compiled
def _read_gradient(
    start: int,
    stop: int,
    plan: Array,
    gradient: Array,
    last_plan: Array,
    last_gradient: Array,
    held: Array,
    velocity: Array,
) -> Array:
    # In float32 these products of small numbers are denormal, which Intel's CPUs are slow at.
    wide, tiny, sums = np.float64, np.finfo(plan.dtype.type).tiny, np.zeros(5)
    for i in range(start, stop):
        linear = square = along = rise = run = 0.0
        for j in range(plan.shape[1]):
            mass, slope, here = wide(plan[i, j]), wide(gradient[i, j]), wide(held[i, j])
            residual, change = slope - here, mass - last_plan[i, j]
            linear += mass * here
            square += mass * residual * residual
            along += mass * residual * velocity[i, j]
            rise += change * (slope - last_gradient[i, j])
            run += change * log((plan[i, j] + tiny) / (last_plan[i, j] + tiny))
        for k, value in enumerate((linear, square, along, rise, run)):
            sums[k] += value
    return sums


@compiled
def _step_toward(
    start: int, stop: int, gradient: Array, held: Array, velocity: Array, pace: tuple
) -> int:
    zero = held.dtype.type(0)
    for i in range(start, stop):
        slope, position, speed = gradient[i], held[i], velocity[i]
        for j in range(len(position)):
            speed[j], move = stride(pace, speed[j], slope[j] - position[j], zero)
            position[j] += move
    return 0
