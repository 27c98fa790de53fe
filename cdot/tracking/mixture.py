"""The cloud that is tracked: each class as a few heavy-tailed, elliptical parts.

Arrays over parts and rows are (parts, rows), like a transport plan from parts to rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq
from sklearn.cluster import kmeans_plusplus

from .inputs import UNLABELLED

DEGREES_OF_FREEDOM = 12.0
# A part's own covariance is blended with this many rows' worth of the pooled one.
POOLED_ROWS = 10.0
# The share of its rows that a covariance remembers from one batch to the next. A part's own is its
# shape, which drifts. A tied one is noise, and gains from every direction that drift has taken.
MEMORY, TIED_MEMORY = 0.4, 0.9
LEAST_MEMORY = 50
# Two Gaussians this many deviations apart barely show as two.
LEAST_GAP = 2.5
FORBIDDEN = 1e3


@dataclass(frozen=True)
class Mixture:
    """Student-t parts, sorted by class. `counts` are the rows behind each covariance."""

    labels: NDArray
    weights: NDArray
    means: NDArray
    covariances: NDArray
    counts: NDArray
    ridge: float
    tied: bool

    @classmethod
    def fit(cls, points: NDArray, labels: NDArray, n_parts: int, ridge: float, tied: bool) -> Self:
        """Up to `n_parts` parts a class, by k-means and then EM within each class."""
        part_labels, shares = _split_classes(points, labels, n_parts)
        mixture = cls._from_shares(points, part_labels, shares, ridge, tied)
        for _ in range(3 if mixture.has_split_classes else 0):
            shares = normalise(mixture.log_joint(points) + mixture.barrier(labels))[0]
            mixture = cls._from_shares(points, part_labels, shares, ridge, tied)
        return mixture

    @classmethod
    def _from_shares(
        cls, points: NDArray, labels: NDArray, shares: NDArray, ridge: float, tied: bool
    ) -> Self:
        counts = shares.sum(axis=1) + 1e-6
        means = shares @ points / counts[:, None]
        covariances = _scatter(points, shares, means) / counts[:, None, None]
        return cls(labels, counts / counts.sum(), means, covariances, counts, ridge, tied)

    @property
    def has_split_classes(self) -> bool:
        return len(self.labels) > self.labels[-1] + 1

    @cached_property
    def membership(self) -> NDArray:
        """(classes, parts): multiplying by it sums parts into their classes."""
        return np.eye(self.labels[-1] + 1)[:, self.labels]

    @cached_property
    def _pooled(self) -> tuple[NDArray, NDArray]:
        pooled = np.tensordot(self.counts / self.counts.sum(), self.covariances, 1)
        return pooled, np.eye(len(pooled)) * (self.ridge * pooled.diagonal().mean() + 1e-6)

    @cached_property
    def whitener(self) -> NDArray:
        """``points @ whitener`` has unit noise within a typical part."""
        return np.linalg.inv(np.linalg.cholesky(np.add(*self._pooled))).T

    @cached_property
    def _part_whiteners(self) -> NDArray:
        if self.tied:
            return self.whitener.T[None]
        pooled, ridge = self._pooled
        own = (self.counts / (self.counts + POOLED_ROWS))[:, None, None]
        blended = own * self.covariances + (1 - own) * pooled + ridge
        return np.linalg.inv(np.linalg.cholesky(blended))

    @cached_property
    def nearest_rivals(self) -> tuple[NDArray, NDArray]:
        """For each part, the nearest part of another class, and the whitened distance to it."""
        means = self.means @ self.whitener
        distances = np.linalg.norm(means[:, None] - means, axis=2)
        distances[self.labels[:, None] == self.labels] = np.inf
        return distances.argmin(axis=1), distances.min(axis=1)

    @property
    def gap(self) -> float:
        """The usual distance to a rival part, or what would just separate classes that overlap."""
        return max(float(self.weights @ self.nearest_rivals[1]), LEAST_GAP)

    @property
    def row_width(self) -> int:
        """How many numbers it takes to score one row."""
        n_parts, d = self.means.shape
        return n_parts + d * (1 if self.tied else n_parts)

    def at(self, means: NDArray, weights: NDArray | None = None) -> Self:
        """The same shapes elsewhere, or in other shares, without factorising them again."""
        other = replace(self, means=means, weights=self.weights if weights is None else weights)
        shapes = {"whitener", "_part_whiteners"} & vars(self).keys()
        vars(other).update({name: vars(self)[name] for name in shapes})
        return other

    def mean_square(self, moves: NDArray) -> float:
        """The mean squared length of the parts' moves, in units of their noise."""
        return float(self.weights @ ((moves @ self.whitener) ** 2).sum(axis=1))

    def scorer(self, points: NDArray) -> Callable[[NDArray], tuple[NDArray, NDArray]]:
        """A cheap function from trial means to log-densities and squared Mahalanobis distances."""
        whiteners, origin = self._part_whiteners, self.weights @ self.means
        d = len(origin)
        white = (whiteners.reshape(-1, d) @ (points - origin).T).reshape(-1, d, len(points))
        norms = np.einsum("kdm,kdm->km", white, white)
        log_heights = np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)

        def score(means: NDArray) -> tuple[NDArray, NDArray]:
            centres = (whiteners @ (means - origin)[:, :, None])[:, :, 0]
            products = centres @ white[0] if self.tied else (centres[:, None] @ white)[:, 0]
            distances = np.maximum(norms - 2 * products + (centres**2).sum(axis=1)[:, None], 0)
            decay = (DEGREES_OF_FREEDOM + d) / 2 * np.log1p(distances / DEGREES_OF_FREEDOM)
            return log_heights - decay, distances

        return score

    def log_joint(self, points: NDArray) -> NDArray:
        return self.scorer(points)(self.means)[0] + np.log(self.weights)[:, None]

    def proba(self, points: NDArray) -> NDArray:
        """(rows, classes), as scikit-learn has it."""
        return normalise(self.log_joint(points))[0].T @ self.membership.T

    def barrier(self, known: NDArray) -> NDArray:
        """A log-weight that keeps each labelled row out of the parts of other classes."""
        return -FORBIDDEN * ((known != UNLABELLED) & (self.labels[:, None] != known))

    def renewed(self, points: NDArray, shares: NDArray) -> Self:
        """Blend the batch's scatter about the means into the covariances."""
        new = shares.sum(axis=1)
        # Small batches must not wear a covariance down to fewer rows than it needs.
        needed = np.minimum(self.counts, max(rows_for_a_covariance(points), LEAST_MEMORY)) - new
        remembered = np.maximum((TIED_MEMORY if self.tied else MEMORY) * self.counts, needed)
        counts = remembered + new
        total = remembered[:, None, None] * self.covariances + _scatter(points, shares, self.means)
        return replace(self, covariances=total / counts[:, None, None], counts=counts)


def normalise(log_joint: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's shares among the parts, and its log-likelihood."""
    peak = log_joint.max(axis=0)
    shares = np.exp(np.maximum(log_joint - peak, -200))
    totals = shares.sum(axis=0)
    return shares / totals, peak + np.log(totals)


def without_outliers(shares: NDArray, distances: NDArray) -> tuple[NDArray, float]:
    """Shares that fade for rows far from their part, and the mean squared distance of the rest."""
    misfits = (shares * distances).sum(axis=0)
    usual = float(np.minimum(misfits, 10 * np.median(misfits)).mean()) + 1e-9
    return shares * np.minimum(1, 5 * usual / (distances + 1e-12)), usual


def _split_classes(points: NDArray, labels: NDArray, n_parts: int) -> tuple[NDArray, NDArray]:
    part_labels, shares = [], []
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        parts = np.zeros(len(members), dtype=int)
        if (affordable := min(n_parts, len(members) // rows_for_a_covariance(points))) > 1:
            seeds = kmeans_plusplus(points[members], affordable, random_state=0)[0]
            parts = vq(points[members], kmeans(points[members], seeds, thresh=1e-3)[0])[0]
        for part in np.unique(parts):
            part_labels.append(label)
            shares.append(np.bincount(members[parts == part], minlength=len(points)))
    return np.array(part_labels), np.array(shares, dtype=float)


def rows_for_a_covariance(points: NDArray) -> int:
    return 4 * points.shape[1] + 5


def _scatter(points: NDArray, shares: NDArray, means: NDArray) -> NDArray:
    scatter = np.empty((len(means), points.shape[1], points.shape[1]))
    for part, (share, mean) in enumerate(zip(shares, means, strict=True)):
        near = share > 1e-3
        offsets = (points[near] - mean) * np.sqrt(share[near])[:, None]
        scatter[part] = offsets.T @ offsets
    return scatter
