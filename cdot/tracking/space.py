"""The coordinates in which a stream is tracked, whatever units it comes in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

MAX_DIMENSIONS = 200
FARTHEST = 1e12


@dataclass(frozen=True)
class Space:
    """Drop constant columns, take signed logarithms, standardise, and keep the main axes.

    A column with a positive `knee` is linear below it and logarithmic above. `axes` is None
    unless there are more than MAX_DIMENSIONS columns.
    """

    columns: NDArray
    knees: NDArray
    centre: NDArray
    scale: NDArray
    axes: NDArray | None = None

    @classmethod
    def fit(cls, rows: NDArray, *, shared_scale: bool, logarithmic: bool) -> Self:
        varies = np.ptp(rows, axis=0) > 0
        columns = np.flatnonzero(varies) if varies.any() else np.arange(1)
        kept = rows[:, columns]
        knees = np.zeros(len(columns))
        if logarithmic:
            # The logarithm of a column that is often exactly zero means nothing.
            dense = (kept == 0).mean(axis=0) < 0.05
            knees = 0.1 * np.median(np.abs(kept), axis=0) * dense
        warped = _warp(kept, knees)
        variances = warped.var(axis=0)
        scale = np.sqrt(np.full_like(variances, variances.mean()) if shared_scale else variances)
        space = cls(columns, knees, warped.mean(axis=0), np.where(scale > 0, scale, 1.0))
        if len(columns) <= MAX_DIMENSIONS:
            return space
        axes = randomized_svd(space.embed(rows), MAX_DIMENSIONS, n_iter=2, random_state=0)[2]
        return replace(space, axes=np.ascontiguousarray(axes.T))

    def embed(self, rows: NDArray) -> NDArray:
        return self.project(self.standardise(rows))

    def standardise(self, rows: NDArray) -> NDArray:
        features = (_warp(rows[:, self.columns], self.knees) - self.centre) / self.scale
        return np.clip(features, -FARTHEST, FARTHEST, out=features)

    def project(self, features: NDArray) -> NDArray:
        return features if self.axes is None else features @ self.axes

    def lift(self, points: NDArray) -> NDArray:
        return points if self.axes is None else points @ self.axes.T

    def move(self, rows: NDArray, moves: NDArray) -> NDArray:
        """The rows, in the user's units, after `moves` in this space."""
        values = _warp(rows[:, self.columns], self.knees) + self.lift(moves) * self.scale
        bent = self.knees > 0
        values[:, bent] = np.sinh(values[:, bent]) * self.knees[bent]
        moved = rows.astype(np.float64)
        moved[:, self.columns] = values
        return moved

    def log_jacobian(self, rows: NDArray) -> NDArray:
        """What to add to a log-density here to make it one in the user's units."""
        bent = self.knees > 0
        slopes = np.hypot(rows[:, self.columns[bent]], self.knees[bent])
        return -np.log(slopes).sum(axis=1) - np.log(self.scale).sum()


def share_units(rows: NDArray) -> bool:
    """Whether most columns span the same range, as pixels and flags do."""
    ranges = np.ptp(rows, axis=0)
    return bool(ranges.any() and np.median(ranges[ranges > 0]) > 0.75 * ranges.max())


def _warp(values: NDArray, knees: NDArray) -> NDArray:
    values = values.astype(np.float64)
    bent = knees > 0
    values[:, bent] = np.arcsinh(values[:, bent] / knees[bent])
    return values
