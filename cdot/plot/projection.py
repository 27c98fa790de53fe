"""Rows of any width as points in the plane."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .style import plain

View = Callable[[ArrayLike], NDArray]
MAX_POINTS = 2000


@dataclass(frozen=True)
class Projection:
    """Onto the two columns of `plane`, from rows that are first centred and scaled."""

    middle: NDArray
    scale: NDArray
    plane: NDArray

    def __call__(self, X: ArrayLike) -> NDArray:
        return (_filled(as_points(X), self.middle) - self.middle) / self.scale @ self.plane


def view(clouds: Iterable[ArrayLike], labels: ArrayLike) -> View:
    """A projection to the plane, for several pictures to share.

    `clouds` are the mapped source at one step or more, and `labels` are one array for all or one
    for each. Two columns are shown as they are. More are scaled, and projected on the plane that
    best shows how the classes differ and how they move.
    """
    clouds_ = [_filled(as_points(cloud), 0) for cloud in clouds]
    if clouds_[0].shape[1] <= 2:
        return flat
    pairs = zip(clouds_, labels_of_each(labels, len(clouds_)), strict=True)
    groups = [cloud[own == label] for cloud, own in pairs for label in np.unique(own)]
    centres = np.array([np.median(group, axis=0) for group in groups])
    spread = np.sqrt(np.median([group.var(axis=0) for group in groups], axis=0))
    scale = np.hypot(spread, centres.std(axis=0))
    scale[scale < 1e-12 * np.abs(centres).max(axis=0) + 1e-300] = np.inf
    middle = centres.mean(axis=0)
    # The rows count a little, since two centres alone span only a line.
    rows = (sample(clouds_[0]) - middle) / scale
    between = (centres - middle) / scale / np.sqrt(len(centres))
    stacked = np.vstack([between, 0.1 * rows / np.sqrt(len(rows))])
    plane = np.linalg.svd(stacked, full_matrices=False)[2][:2].T
    return Projection(middle, scale, plane)


def labels_of_each(labels: Any, n_clouds: int) -> list[NDArray]:
    """The clouds' labels differ once a class has been added."""
    is_nested = isinstance(labels, list | tuple) and np.ndim(labels[0]) > 0
    return [np.asarray(own) for own in labels] if is_nested else [np.asarray(labels)] * n_clouds


def axis_names(project: View, columns: Sequence[Any]) -> list[str]:
    """What runs across and what runs up, in terms of the names of the `columns`."""
    if not isinstance(project, Projection):
        return [*map(plain, columns), "(spread out at random)"][:2]
    leaders = np.abs(project.plane).argmax(axis=0)
    return [f"Blend {n} (led by {plain(columns[c], 22)})" for n, c in enumerate(leaders, 1)]


def limits(project: View, clouds: Sequence[ArrayLike]) -> dict[str, Any]:
    """Axis limits that hold all rows but a few outliers."""
    points = np.vstack([project(sample(as_points(cloud))) for cloud in clouds])
    low, high = np.quantile(_filled(points, 0), [0.01, 0.99], axis=0)
    margin = np.where(high > low, 0.15 * (high - low), 1.0)
    return dict(zip(["xlim", "ylim"], zip(low - margin, high + margin, strict=True), strict=True))


def flat(X: ArrayLike) -> NDArray:
    """One column is spread out upward, so that its rows do not hide each other."""
    points = as_points(X)
    if points.shape[1] == 2:
        return points
    return np.column_stack([points, np.random.default_rng(0).random(len(points))])


def as_points(X: Any) -> NDArray:
    points = np.asarray(X.detach().cpu() if hasattr(X, "detach") else X)
    return points.reshape(len(points), int(np.prod(points.shape[1:])))


def sample(rows: NDArray) -> NDArray:
    if len(rows) <= MAX_POINTS:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), MAX_POINTS, replace=False)]


def _filled(points: NDArray, fallback: ArrayLike) -> NDArray:
    """An empty cell is drawn at its column's median, or one would hide a whole row."""
    empty = np.isnan(points)
    if not empty.any():
        return points
    medians = np.nanmedian(np.where(empty.all(axis=0), fallback, points), axis=0)
    return np.where(empty, medians, points)
