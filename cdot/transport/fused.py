"""The passes of `passes`, for NumPy arrays: each one compiled loop over a panel of rows."""

import math

import numpy as np

from .arrays import Array
from .fused_terms import along_line, read_gradient, step_classes, step_rows, step_toward
from .intrinsics import (
    OMEGA_RANGE,
    compiled,
    exp2,
    larger,
    log,
    rough_omega,
    smaller,
)
from .passes import LIFT, LOG_FLOOR
from .threads import ROWS_PER_PARTIAL_SUM

__all__ = ["along_line", "read_gradient", "step_classes", "step_rows", "step_toward"]

_LONG_ENOUGH, _STRIP = 2048, 1024


def product(left: Array, right: Array, out: Array) -> None:
    np.matmul(left, right, out=out)


def exponentiate(logits: Array, penalty: Array | None, scale: float, potential: Array) -> Array:
    penalty = logits[:0] if penalty is None else penalty
    return exponentiate_panel(logits, penalty, logits.dtype.type(scale), potential)


@compiled
def exponentiate_panel(logits: Array, penalty: Array, scale: float, potential: Array) -> Array:
    real, (stop, width) = logits.dtype.type, logits.shape
    peaks, done, shift = np.empty(stop), 0, _in_dtype(potential, logits)
    for i in range(stop):
        row = logits[i]
        if len(penalty):
            row_penalty = penalty[i]
            for j in range(width):
                row[j] -= row_penalty[j]
        peak = real(-np.finfo(real).max)
        for j in range(width):
            row[j] = scale * row[j] + shift[j]
            peak = larger(peak, row[j])
        peaks[i] = peak
        for j in range(width):
            row[j] -= peak
        # Short rows go together, or the ends that no vector covers would take most of the time.
        if (i + 1 - done) * width >= _LONG_ENOUGH or i + 1 == stop:
            entries, done = logits.reshape(-1)[done * width : (i + 1) * width], i + 1
            for j in range(len(entries)):
                entries[j] = exp2(larger(entries[j], real(LOG_FLOOR)) * real(1 / math.log(2)))
    return peaks


@compiled
def _in_dtype(vector: Array, like: Array) -> Array:
    """`astype`, which Numba is slow to compile."""
    copy = np.empty(len(vector), like.dtype)
    for j in range(len(vector)):
        copy[j] = vector[j]
    return copy


@compiled
def sweep(kernel: Array, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
    real, (stop, width), row_sums = kernel.dtype.type, kernel.shape, np.empty(len(kernel))
    column_sums, partial, v = np.zeros(width), np.zeros(width, real), _in_dtype(scaling, kernel)
    for first in range(0, stop, ROWS_PER_PARTIAL_SUM):
        # Four rows at once share their loads of v and partial. Past the end, the last row repeats.
        for i in range(first, min(first + ROWS_PER_PARTIAL_SUM, stop), 4):
            i1, i2, i3 = min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
            k0, k1, k2, k3 = kernel[i], kernel[i1], kernel[i2], kernel[i3]
            s0 = s1 = s2 = s3 = 0.0
            # One long sum in float32 would drop its small terms, and so overfill every column.
            for left in range(0, width, _LONG_ENOUGH):
                t0 = t1 = t2 = t3 = real(0)
                for j in range(np.uint64(left), np.uint64(min(left + _LONG_ENOUGH, width))):
                    t0, t1 = t0 + k0[j] * v[j], t1 + k1[j] * v[j]
                    t2, t3 = t2 + k2[j] * v[j], t3 + k3[j] * v[j]
                s0, s1, s2, s3 = s0 + t0, s1 + t1, s2 + t2, s3 + t3
            row_sums[i], row_sums[i1], row_sums[i2], row_sums[i3] = s0, s1, s2, s3
            u0, u1 = real(row_weights[i] / s0), real(row_weights[i1] * (i1 > i) / s1)
            u2, u3 = real(row_weights[i2] * (i2 > i1) / s2), real(row_weights[i3] * (i3 > i2) / s3)
            for j in range(width):
                partial[j] += u0 * k0[j] + u1 * k1[j] + u2 * k2[j] + u3 * k3[j]
        for j in range(width):
            column_sums[j] += partial[j]
            partial[j] = 0
    return row_sums, column_sums


@compiled
def rescale(kernel: Array, row_scaling: Array, column_scaling: Array, out: Array) -> None:
    real, v = kernel.dtype.type, _in_dtype(column_scaling, kernel)
    in_place = kernel.ctypes.data == out.ctypes.data
    for i in range(len(kernel)):
        row, u, result = kernel[i], real(row_scaling[i]), out[i]
        # LLVM vectorises neither loop where the two arrays may be one.
        if in_place:
            for j in range(len(v)):
                row[j] *= u * v[j]
        else:
            for j in range(len(v)):
                result[j] = row[j] * (u * v[j])


@compiled
def subtract_omega(logits: Array, rows: Array, columns: Array, strength: float) -> None:
    """A guess at ω, and third-order steps on ω = exp(z − ω): one in float32, three in float64.

    Each stage has its own loop, since the processor cannot overlap one long chain with the next.
    """
    real, width = logits.dtype.type, logits.shape[1]
    low, high, most = real(OMEGA_RANGE[0]), real(OMEGA_RANGE[1]), real(strength + np.log(strength))
    z, omega, image = np.empty(_STRIP, real), np.empty(_STRIP, real), np.empty(_STRIP, real)
    for i in range(len(logits)):
        for first in range(0, width, _STRIP):
            table = columns[first : first + _STRIP]
            row, offset, count = logits[i, first : first + _STRIP], rows[i], len(table)
            for j in range(count):
                z[j] = smaller(larger(row[j] + offset + table[j], real(LOG_FLOOR)), most)
                omega[j] = rough_omega(smaller(larger(z[j], low), high))
            for j in range(count * (most > high)):
                beyond = larger(z[j], high)
                omega[j] += beyond - high - real(1.1) * log(beyond / high)
            for _ in range(1 if logits.itemsize == 4 else 3):
                for j in range(count):
                    image[j] = exp2((z[j] - omega[j]) * real(1 / math.log(2)))
                for j in range(count):
                    damping = real(1) / (real(1) + image[j])
                    newton = (image[j] - omega[j]) * damping
                    omega[j] += newton + real(0.5) * image[j] * damping * newton * newton
            for j in range(count):
                row[j] -= omega[j]


@compiled
def column_squares(kernel: Array, row_scaling: Array, column_scaling: Array) -> Array:
    real, v = kernel.dtype.type, _in_dtype(column_scaling, kernel)
    squares = np.zeros_like(v)
    for i in range(len(kernel)):
        row, u = kernel[i], real(row_scaling[i] * LIFT)
        for j in range(len(v)):
            # The floor keeps denormal numbers out.
            mass = larger(row[j] * (u * v[j]), real(1 / LIFT))
            squares[j] += mass * mass
    return squares.astype(np.float64) / LIFT**2


@compiled
def row_entropies(plan: Array) -> Array:
    real, entropies = plan.dtype.type, np.empty(len(plan))
    for i in range(len(plan)):
        row, total = plan[i], real(0)
        for j in range(len(row)):
            total += row[j] * log(row[j] + np.finfo(real).tiny)
        entropies[i] = total
    return entropies
