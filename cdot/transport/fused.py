"""The passes of `passes`, each fused into one compiled loop over NumPy arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .arrays import Array
from .pace import Pace
from .passes import LOG_FLOOR
from .regularizers import SMOOTHING
from .threads import ROWS_PER_PARTIAL_SUM, share_out

_intrinsic: Any = intrinsic
_compile = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


def exponentiate(logits: Array, penalty: Array | None, scale: float, potential: Array) -> Array:
    peaks, real = np.empty(len(logits)), logits.dtype.type
    penalty = np.empty((0, 0), real) if penalty is None else penalty
    arguments = logits, penalty, real(scale), potential.astype(real), peaks
    share_out(_exponentiate, len(logits), logits.size, arguments)
    return peaks


def sweep(kernel: Array, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
    row_sums = np.empty(len(kernel))
    arguments = kernel, row_weights, scaling, row_sums
    return row_sums, share_out(_sweep, len(kernel), kernel.size // 3, arguments)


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
    return share_out(_step_classes, len(kernel), kernel.size, arguments)


@_intrinsic
def _larger(_: Any, real: Any, other: Any) -> tuple[Any, Callable[..., Any]]:
    """`max` in the one form whose running value LLVM vectorises."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        floating = arguments[0].type
        signature = ir.FunctionType(floating, [floating, floating])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [floating], signature)
        return builder.call(maximum, arguments)

    return real(real, real), generate


@_intrinsic
def _exp2(_: Any, real: Any) -> tuple[Any, Callable[..., Any]]:
    """2^x as plain arithmetic, since a call to the C library keeps a loop from being vectorised.

    The whole part of x goes into a float's exponent bits, and the rest into Taylor's series.
    """
    info, terms = np.finfo(real.name), 7 if real.bitwidth == 32 else 13
    series = [math.log(2) ** k / math.factorial(k) for k in reversed(range(terms))]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (power,), integer = arguments, context.get_value_type(getattr(numba, f"int{info.bits}"))
        floating = power.type
        whole = builder.call(builder.module.declare_intrinsic("llvm.rint", [floating]), [power])
        rest, value = builder.fsub(power, whole), floating(series[0])
        for coefficient in series[1:]:
            value = builder.fadd(builder.fmul(value, rest), floating(coefficient))
        biased = builder.add(builder.fptosi(whole, integer), integer(info.maxexp - 1))
        scale = builder.bitcast(builder.shl(biased, integer(info.nmant)), floating)
        return builder.fmul(value, scale)

    return real(real), generate


@_compile
def _exponentiate(
    start: int,
    stop: int,
    logits: Array,
    penalty: Array,
    scale: float,
    potential: Array,
    peaks: Array,
) -> int:
    real = logits.dtype.type
    for i in range(start, stop):
        row = logits[i]
        if len(penalty):
            row_penalty = penalty[i]
            for j in range(len(row)):
                row[j] -= row_penalty[j]
        peak = real(-np.finfo(real).max)
        for j in range(len(row)):
            row[j] = scale * row[j] + potential[j]
            peak = _larger(peak, row[j])
        peaks[i] = peak
        for j in range(len(row)):
            row[j] = _exp2(_larger(row[j] - peak, real(LOG_FLOOR)) * real(1 / math.log(2)))
    return 0


@_compile
def _sweep(
    start: int, stop: int, kernel: Array, row_weights: Array, scaling: Array, row_sums: Array
) -> Array:
    real, width = kernel.dtype.type, kernel.shape[1]
    column_sums, partial, v = np.zeros(width), np.zeros(width, real), np.empty(width, real)
    for j in range(width):
        v[j] = scaling[j]
    for first in range(start, stop, ROWS_PER_PARTIAL_SUM):
        for i in range(first, min(first + ROWS_PER_PARTIAL_SUM, stop)):
            row, total = kernel[i], real(0)
            for j in range(width):
                total += row[j] * v[j]
            row_sums[i] = total
            u = real(row_weights[i]) / total
            for j in range(width):
                partial[j] += u * row[j]
        for j in range(width):
            column_sums[j] += partial[j]
            partial[j] = 0
    return column_sums


@_compile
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
    strength, plain, scaled, momentum = settings[0], settings[1], settings[2], settings[3]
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
            position, move = held[i], velocity[i]
            linear = square = along = real(0)
            for j in range(width):
                mass = row[j] * (u * v[j]) + real(1e-10 * SMOOTHING)  # keeps clear of denormals
                gradient, here, last = mass * factor[j], position[j], move[j]
                residual = gradient - here
                damped = residual / (real(1) + _larger(gradient, here))
                linear += mass * residual
                square += mass * residual * damped
                along += mass * residual * last
                step = plain * residual + scaled * damped
                move[j] = last = momentum * last + step
                position[j] = here + step + momentum * last
            sums[0] += linear
            sums[1] += square
            sums[2] += along
        for j in range(width):
            factor[j] = 0
    return sums
