"""Safeguarded Anderson acceleration of Sinkhorn's fixed-point iteration."""

import math
from typing import Any, NamedTuple

from .arrays import Array, namespace

_MEMORY = 12


class _Visit(NamedTuple):
    point: Array
    image: Array
    merit: float


class Anderson:
    """Extrapolates an ascent x -> T(x), and falls back on T(x) where that loses ground.

    What it has learnt of T's slow directions outlives `restart`, because the kernels of
    successive outer iterations share them.
    """

    def __init__(self, weights: Array, noise: float, steps: Any) -> None:
        xp, like = namespace(weights), {"dtype": weights.dtype, "device": weights.device}
        self._noise, self._steps = noise, steps
        changes = xp.zeros((2, _MEMORY, len(weights)), **like)
        self._history = weights, changes, xp.zeros((_MEMORY, _MEMORY), **like)
        self._learnt = 0
        self._radius = 2.0
        self._last: _Visit | None = None

    def restart(self) -> None:
        """Note that T has changed."""
        self._last = None

    @property
    def fell_back(self) -> bool:
        """Whether the last point lost ground, so that it is no place to stop."""
        return self._last is not None and self._last.merit == -math.inf

    def propose(self, point: Array, image: Array, merit: float) -> Array:
        """The next point to try, given T at this one and the value being maximised."""
        last = self._last
        if last is not None and merit < last.merit - self._noise:
            self._learnt, self._radius = 0, max(self._radius / 4, 0.5)
            self._last = last._replace(merit=-math.inf)
            return last.image
        if last is not None:
            slot = self._learnt % _MEMORY
            self._steps.learn(*self._history, slot, last.point, last.image, point, image)
            self._learnt += 1
        self._last = _Visit(point, image, merit)
        if not self._learnt:
            return image
        known = min(self._learnt, _MEMORY)
        proposal, length = self._steps.extrapolate(
            *self._history, known, point, image, self._radius
        )
        if length > self._radius:
            self._radius *= 2
        return proposal
