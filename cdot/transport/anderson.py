"""Safeguarded Anderson acceleration of Sinkhorn's fixed-point iteration."""

from typing import NamedTuple

from .arrays import Array, namespace

_MEMORY = 12
_RIDGE = 1e-6


class _Visit(NamedTuple):
    residual: Array
    image: Array
    merit: float


class Anderson:
    """Extrapolates an ascent x -> T(x), and falls back on T(x) where that loses ground.

    What it has learnt of T's slow directions outlives `restart`, because the kernels of
    successive outer iterations share them.
    """

    def __init__(self, weights: Array, noise: float) -> None:
        xp, like = namespace(weights), {"dtype": weights.dtype, "device": weights.device}
        self._xp, self._weights, self._noise = xp, weights, noise
        self._residual_changes = xp.zeros((_MEMORY, len(weights)), **like)
        self._image_changes = xp.zeros((_MEMORY, len(weights)), **like)
        self._gram = xp.eye(_MEMORY, **like)
        self._learnt = 0
        self._radius = 2.0
        self._last: _Visit | None = None

    def restart(self) -> None:
        """Note that T has changed."""
        self._last = None

    def propose(self, point: Array, image: Array, merit: float) -> Array:
        """The next point to try, given T at this one and the value being maximised."""
        last, visit = self._last, _Visit(image - point, image, merit)
        if last is not None and merit < last.merit - self._noise:
            self._learnt, self._radius = 0, max(self._radius / 4, 0.5)
            self._last = last._replace(merit=-float("inf"))
            return last.image
        if last is not None:
            self._learn(visit.residual - last.residual, image - last.image)
        self._last = visit
        return image - self._correction(visit.residual) if self._learnt else image

    def _learn(self, residual_change: Array, image_change: Array) -> None:
        slot, weighted = self._learnt % _MEMORY, residual_change * self._weights
        scale = (weighted @ residual_change + 1e-100) ** -0.5
        self._residual_changes[slot] = residual_change * scale
        self._image_changes[slot] = image_change * scale
        products = (self._residual_changes @ weighted) * scale
        products[slot] = 1 + _RIDGE
        self._gram[slot] = self._gram[:, slot] = products
        self._learnt += 1

    def _correction(self, residual: Array) -> Array:
        known = min(self._learnt, _MEMORY)
        products = self._residual_changes[:known] @ (residual * self._weights)
        mix = self._xp.linalg.solve(self._gram[:known, :known], products)
        correction = mix @ self._image_changes[:known]
        length = float(abs(correction).max())
        if length > self._radius:
            correction *= self._radius / length
            self._radius *= 2
        return correction
