"""Sinkhorn's algorithm on each of a stack of small NumPy kernels, in one compiled call.

On so small a problem, the calls from Python would take far longer than the sweeps.
"""

import numpy as np

from .anderson import FIRST_RADIUS, FRESH, LEARNT, RADIUS, STATE, History
from .arrays import Array
from .fused import exponentiate_panel, rescale, sweep
from .fused_steps import appraise, lift, propose
from .intrinsics import compiled
from .steps import LARGEST_LOG_SCALING

_MOST_SWEEPS = 500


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
        kernel, potential, absorbed = plans[k], columns[k].copy(), columns[k]
        for sweeps in range(_MOST_SWEEPS):
            scaling, reach = lift(potential, absorbed)
            if reach > LARGEST_LOG_SCALING or not sweeps:
                _copy(logits[k].reshape(-1), kernel.reshape(-1))
                peaks = exponentiate_panel(kernel, kernel[:0], real(1), potential)
                absorbed, scaling = potential, lift(potential, potential)[0]
            row_sums, column_sums = sweep(kernel, a[k], scaling)
            image, errors[k], dual = appraise(a[k], b[k], potential, scaling, row_sums, column_sums)
            if errors[k] <= tolerance:
                break
            for i in range(len(peaks)):
                dual -= a[k, i] * peaks[i]
            potential = propose(history, potential, image, dual)
        _copy(potential, columns[k])
        for i in range(len(peaks)):
            rows[k, i], row_sums[i] = -peaks[i] - np.log(row_sums[i]), a[k, i] / row_sums[i]
        rescale(kernel, row_sums, scaling, kernel)


@compiled
def _copy(source: Array, out: Array) -> None:
    """Numba takes seconds to compile the assignment of a slice."""
    for j in range(len(out)):
        out[j] = source[j]
