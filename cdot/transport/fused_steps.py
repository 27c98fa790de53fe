"""The functions of `steps`, for NumPy arrays: each one compiled call."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from . import anderson, steps
from .arrays import Array
from .intrinsics import OPTIONS, compiled, exp2, larger, smaller
from .steps import RIDGE


@compiled
def lift(potential: Array, absorbed: Array) -> tuple[Array, float]:
    scaling, reach = np.empty(len(potential)), 0.0
    for j in range(len(potential)):
        missing = potential[j] - absorbed[j]
        reach = larger(reach, abs(missing))
        scaling[j] = exp2(smaller(larger(missing, -700.0), 700.0) * (1 / math.log(2)))
    return scaling, reach


@compiled
def appraise(
    a: Array, b: Array, potential: Array, scaling: Array, row_sums: Array, column_sums: Array
) -> tuple[Array, float, float]:
    image, error, dual = np.empty(len(b)), 0.0, 0.0
    for j in range(len(b)):
        mass = scaling[j] * column_sums[j]
        image[j] = potential[j] + math.log(b[j] / mass)
        error += abs(mass - b[j])
        dual += b[j] * potential[j]
    for i in range(len(a)):
        dual -= a[i] * math.log(row_sums[i])
    return image, error, dual


@compiled
def tilt(weights: Array, values: Array, temperature: float) -> tuple[Array, float]:
    tilted, least, total, loss = np.zeros(len(weights)), 1e308, 0.0, 0.0
    for j in range(len(weights)):
        if weights[j] > 0:
            least = min(least, values[j])
    for j in range(len(weights)):
        if weights[j] > 0:
            exponent = (least - values[j]) / temperature
            tilted[j] = weights[j] * math.exp(exponent)
            total += tilted[j]
            loss += weights[j] * math.expm1(exponent)
    for j in range(len(weights)):
        tilted[j] /= total
    return tilted, least - temperature * (math.log1p(loss) if loss > -0.5 else math.log(total))


@compiled
def note(last: Array, point: Array, image: Array) -> None:
    for j in range(len(point)):
        last[0, j], last[1, j] = point[j], image[j]


@compiled
def recall(last: Array) -> Array:
    return last[1].copy()


@compiled
def learn(
    weights: Array,
    changes: Array,
    gram: Array,
    slot: int,
    last_point: Array,
    last_image: Array,
    point: Array,
    image: Array,
) -> None:
    residual_change, image_change = changes[0, slot], changes[1, slot]
    for j in range(len(point)):
        image_change[j] = image[j] - last_image[j]
        residual_change[j] = image_change[j] - (point[j] - last_point[j])
    scale = (_inner(weights, residual_change, residual_change) + 1e-100) ** -0.5
    for j in range(len(point)):
        residual_change[j] *= scale
        image_change[j] *= scale
    for k in range(len(gram)):
        gram[slot, k] = gram[k, slot] = _inner(weights, changes[0, k], residual_change)
    gram[slot, slot] = 1 + RIDGE


@compiled
def extrapolate(
    weights: Array,
    changes: Array,
    gram: Array,
    known: int,
    point: Array,
    image: Array,
    radius: float,
) -> tuple[Array, float]:
    work, system = np.empty(len(point)), np.empty((known, known + 1))
    for j in range(len(work)):
        work[j] = image[j] - point[j]
    for k in range(known):
        system[k, known] = _inner(weights, changes[0, k], work)
        for other in range(known):
            system[k, other] = gram[k, other]
    _eliminate(system)
    for j in range(len(work)):
        work[j] = 0
    for k in range(known):
        mix, change = system[k, known] / system[k, k], changes[1, k]
        for j in range(len(work)):
            work[j] += mix * change[j]
    length = 0.0
    for j in range(len(work)):
        length = larger(length, abs(work[j]))
    for j in range(len(work)):
        work[j] = image[j] - work[j] * (radius / larger(length, radius))
    return work, length


@compiled
def _inner(weights: Array, left: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] * left[j] * right[j]
    return total


@compiled
def _eliminate(system: Array) -> None:
    """Gauss-Jordan on a positive definite system. Numba takes seconds to compile its own solver."""
    for pivot in range(len(system)):
        for k in range(len(system)):
            ratio = (k != pivot) * system[k, pivot] / system[pivot, pivot]
            for column in range(pivot, len(system) + 1):
                system[k, column] -= ratio * system[pivot, column]


def _stand_in(plain: Any, fused: Any) -> None:
    """Let compiled code that calls the plain step get the fused one."""
    options: Any = OPTIONS
    overload(plain, jit_options=options, strict=False)(lambda *arguments: fused.py_func)


for _fused in note, recall, learn, extrapolate:
    _stand_in(getattr(steps, _fused.__name__), _fused)
propose = compiled(anderson.propose)
