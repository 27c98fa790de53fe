"""Sinkhorn's rounds on a small NumPy kernel, or on each of a stack, in one compiled call.

On so small a problem, the calls from Python would take longer than the sweeps.
"""

import numpy as np

from .anderson import FIRST_RADIUS, FRESH, LEARNT, RADIUS, STATE, History
from .arrays import Array
from .fused import exponentiate_panel, rescale, sweep
from .fused_steps import appraise, lift, propose
from .intrinsics import compiled
from .steps import LARGEST_LOG_SCALING

_MOST_SWEEPS = 500


@compiled
def rounds(
    kernel: Array,
    a: Array,
    history: History,
    absorbed: Array,
    absorbed_dual: float,
    potential: Array,
    tolerance: float,
    most: int,
) -> tuple[Array, Array, Array, Array, float, float, int]:
    """Sweep from `potential`, within the kernel's reach, until done or in need of a new kernel.

    Returns the next potential; the last sweep's potential, scaling, row sums, error and dual;
    and the number of sweeps.
    """
    b, (scaling, _), sweeps = history.weights, lift(potential, absorbed), 0
    while True:
        row_sums, column_sums = sweep(kernel, a, scaling)
        image, error, dual = appraise(a, b, potential, scaling, row_sums, column_sums)
        dual, sweeps = dual + absorbed_dual, sweeps + 1
        if error > tolerance:
            image = propose(history, potential, image, dual)
        next_scaling, reach = lift(image, absorbed)
        if not error > tolerance or sweeps >= most or reach > LARGEST_LOG_SCALING:
            return image, potential, scaling, row_sums, error, dual, sweeps
        potential, scaling = image, next_scaling


def balance_each(
    start: int, stop: int, logits: Array, a: Array, b: Array, tolerance: float, *outputs: Array
) -> int:
    """Fill in the plans, the column and row potentials, and the errors, of a share of a stack.

    The column potentials hold their starting points.
    """
    history = History.empty(b[0].copy(), 4 * float(np.finfo(logits.dtype).eps))
    _balance_each(start, stop, logits, a, b, tolerance, history, *outputs)
    return 0


@compiled
def _balance_each(
    start: int,
    stop: int,
    logits: Array,
    a: Array,
    b: Array,
    tolerance: float,
    history: History,
    plans: Array,
    columns: Array,
    rows: Array,
    errors: Array,
) -> None:
    real, numbers = logits.dtype.type, history.numbers
    for k in range(start, stop):
        _copy(b[k], history.weights)
        numbers[LEARNT], numbers[RADIUS], numbers[STATE] = 0, FIRST_RADIUS, FRESH
        kernel, following, left = plans[k], columns[k].copy(), _MOST_SWEEPS
        while left > 0:
            _copy(logits[k].reshape(-1), kernel.reshape(-1))
            peaks, dual = exponentiate_panel(kernel, kernel[:0], real(1), following), 0.0
            for i in range(len(peaks)):
                dual -= a[k, i] * peaks[i]
            following, potential, scaling, row_sums, errors[k], _, sweeps = rounds(
                kernel, a[k], history, following, dual, following, tolerance, left
            )
            left = left - sweeps if errors[k] > tolerance else 0
        _copy(potential, columns[k])
        for i in range(len(peaks)):
            rows[k, i], row_sums[i] = -peaks[i] - np.log(row_sums[i]), a[k, i] / row_sums[i]
        rescale(kernel, row_sums, scaling, kernel)


@compiled
def _copy(source: Array, out: Array) -> None:
    """Numba takes seconds to compile the assignment of a slice."""
    for j in range(len(out)):
        out[j] = source[j]
