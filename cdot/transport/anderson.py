"""Safeguarded Anderson acceleration of Sinkhorn's fixed-point iteration.

It extrapolates an ascent x -> T(x), and falls back on T(x) where that loses ground. For NumPy,
`fused_steps` compiles `propose` as it stands here.
"""

from typing import NamedTuple, Self

import numpy as np

from . import steps
from .arrays import Array, namespace

MEMORY = 12
FIRST_RADIUS = 2.0
# The places in `History.numbers`, and the values of its state.
LEARNT, RADIUS, MERIT, STATE = range(4)
FRESH, ASCENDING, FELL_BACK = range(3)


class History(NamedTuple):
    """What is known of T.

    What it has learnt of T's slow directions outlives `restart`, because the kernels of
    successive outer iterations share them.
    """

    weights: Array
    changes: Array
    gram: Array
    last: Array
    """The last point, and its image."""
    numbers: np.ndarray
    noise: float
    """A merit may fall by this much through rounding."""

    @classmethod
    def empty(cls, weights: Array, noise: float) -> Self:
        xp, like = namespace(weights), {"dtype": weights.dtype, "device": weights.device}
        shapes = (2, MEMORY, len(weights)), (MEMORY, MEMORY), (2, len(weights))
        changes, gram, last = (xp.zeros(shape, **like) for shape in shapes)
        return cls(weights, changes, gram, last, np.array([0, FIRST_RADIUS, 0, FRESH]), noise)

    def restart(self) -> None:
        """Note that T has changed."""
        self.numbers[STATE] = FRESH

    @property
    def fell_back(self) -> bool:
        """Whether the last point lost ground, so that it is no place to stop."""
        return bool(self.numbers[STATE] == FELL_BACK)


def propose(history: History, point: Array, image: Array, merit: float) -> Array:
    """The next point to try, given T at this one and the value being maximised."""
    weights, changes, gram, last, numbers, noise = history
    if numbers[STATE] == ASCENDING and merit < numbers[MERIT] - noise:
        numbers[LEARNT], numbers[STATE] = 0, FELL_BACK
        numbers[RADIUS] = max(numbers[RADIUS] / 4, 0.5)
        return steps.recall(last)
    if numbers[STATE] != FRESH:
        slot = int(numbers[LEARNT]) % MEMORY
        steps.learn(weights, changes, gram, slot, last[0], last[1], point, image)
        numbers[LEARNT] += 1
    steps.note(last, point, image)
    numbers[MERIT], numbers[STATE] = merit, ASCENDING
    if not numbers[LEARNT]:
        return image
    known, radius = min(int(numbers[LEARNT]), MEMORY), float(numbers[RADIUS])
    proposal, length = steps.extrapolate(weights, changes, gram, known, point, image, radius)
    if length > radius:
        numbers[RADIUS] *= 2
    return proposal
