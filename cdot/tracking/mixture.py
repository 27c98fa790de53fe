"""Each class as a few Student-t components, which share that class's covariance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq
from scipy.linalg import lapack
from sklearn.cluster import kmeans_plusplus

from .probability import softmax

# A class with this many rows has half of the `individuality` that a large one has.
FEW_ROWS = 10.0


@dataclass(frozen=True)
class Mixture:
    """Class-conditional densities, regularized as in Friedman's discriminant analysis (1989).

    ``q(x | c) = Σ_k weights_k · t(x; means_k, covariances_c, tail)``, over the components k of c.

    Attributes
    ----------
    labels : (components,) the class of each, sorted.
    counts : (components,) the effective number of rows behind each.
    weights : (components,) the mixing weights, which sum to 1 within each class.
    means : (components, d).
    covariances : (classes, d, d), before they are regularized.
    individuality : the weight of a class's own covariance, against that of all classes pooled.
    ridge : what is added to the diagonal, as a fraction of the mean variance.
    tail : the degrees of freedom.
    """

    labels: NDArray
    counts: NDArray
    weights: NDArray
    means: NDArray
    covariances: NDArray
    individuality: float
    ridge: float
    tail: float

    @classmethod
    def fit(cls, points: NDArray, labels: NDArray, n_components: int, **shape: float) -> Self:
        """Up to `n_components` components a class, by k-means and then EM within each class."""
        owners, responsibilities = _split_classes(points, labels, n_components)
        mixture = cls._estimate(points, owners, responsibilities, **shape)
        for _ in range(4 if mixture.has_split_classes else 0):
            responsibilities = mixture.responsibilities(points, labels)
            mixture = cls._estimate(points, owners, responsibilities, **shape)
        return mixture

    @classmethod
    def _estimate(
        cls, points: NDArray, labels: NDArray, responsibilities: NDArray, **shape: float
    ) -> Self:
        counts = responsibilities.sum(axis=0) + 1e-6
        means = responsibilities.T @ points / counts[:, None]
        covariances = _scatter(points, responsibilities, means, labels)
        covariances /= np.bincount(labels, counts)[:, None, None]
        weights = (counts + 1) / np.bincount(labels, counts + 1)[labels]
        return cls(labels, counts, weights, means, covariances, **shape)

    def refitted(self, points: NDArray, responsibilities: NDArray) -> Self:
        """The same components, estimated afresh from other points."""
        shape = {"individuality": self.individuality, "ridge": self.ridge, "tail": self.tail}
        return self._estimate(points, self.labels, responsibilities, **shape)

    @property
    def has_split_classes(self) -> bool:
        return len(self.labels) > len(self.covariances)

    @cached_property
    def membership(self) -> NDArray:
        """(components, classes): multiplying by it sums components into their classes."""
        return np.eye(len(self.covariances))[self.labels]

    @cached_property
    def class_counts(self) -> NDArray:
        return self.counts @ self.membership

    @property
    def gap(self) -> float:
        """The mean whitened distance to the nearest component of another class, at least 2.5."""
        means = self.means @ self.whitener
        distances = np.linalg.norm(means[:, None] - means, axis=2)
        distances[self.labels[:, None] == self.labels] = np.inf
        return max(float(np.average(distances.min(axis=1), weights=self.counts)), 2.5)

    @property
    def class_means(self) -> NDArray:
        return self.membership.T @ (self.weights[:, None] * self.means)

    @cached_property
    def pooled(self) -> NDArray:
        return np.tensordot(self.class_counts / self.counts.sum(), self.covariances, 1)

    @cached_property
    def own_weights(self) -> NDArray:
        """(classes,) the weight of each class's own covariance. The rest is the pooled one's."""
        return self.individuality * self.class_counts / (self.class_counts + FEW_ROWS)

    @cached_property
    def whitener(self) -> NDArray:
        """``points @ whitener`` has unit noise within a typical component."""
        return _whitener(self.pooled + self._floor)

    @cached_property
    def _floor(self) -> NDArray:
        return np.eye(len(self.pooled)) * (self.ridge * self.pooled.diagonal().mean() + 1e-6)

    @cached_property
    def _class_whiteners(self) -> NDArray:
        """A class borrows the pooled covariance's shape, at a size nearer its own."""
        precision = self.whitener @ self.whitener.T
        sizes = np.tensordot(self.covariances, precision) / (
            np.vdot(self.pooled, precision) + 1e-12
        )
        sizes = (self.class_counts * sizes + FEW_ROWS) / (self.class_counts + FEW_ROWS)
        sizes **= self.individuality
        terms = zip(self.own_weights, self.covariances, sizes, strict=True)
        blends = (own * mine + (1 - own) * size * self.pooled for own, mine, size in terms)
        return np.array([_whitener(blend + self._floor) for blend in blends])

    def at(self, means: NDArray) -> Self:
        """The same shapes elsewhere, without factorising them again."""
        other = replace(self, means=means)
        cached = ("membership", "class_counts", "pooled", "whitener", "_class_whiteners")
        vars(other).update({name: getattr(self, name) for name in cached})
        return other

    def mean_square(self, moves: NDArray) -> float:
        """The mean squared length of the components' moves, in units of their noise."""
        return float(self.counts @ ((moves @ self.whitener) ** 2).sum(axis=1) / self.counts.sum())

    def split(self, moves: NDArray) -> tuple[float, float]:
        """The squared size of the moves' common shift, and the mean square of what is left."""
        shift = np.average(moves, axis=0, weights=self.counts)
        return float(((shift @ self.whitener) ** 2).sum()), self.mean_square(moves - shift)

    def measurer(self, points: NDArray) -> Callable[[NDArray], NDArray]:
        """A cheap function from trial means to (rows, components) squared Mahalanobis distances."""
        origin = self.means.mean(axis=0)
        points, whiteners = points - origin, self._class_whiteners[self.labels]
        norms = np.array([_squares(points @ each) for each in self._class_whiteners]).T[
            :, self.labels
        ]

        def distances(means: NDArray) -> NDArray:
            centres = (means - origin)[:, None] @ whiteners
            pulls = (centres @ whiteners.mT)[:, 0]
            return np.maximum(norms - points @ (2 * pulls.T) + _squares(centres[:, 0]), 0)

        return distances

    def distances(self, points: NDArray) -> NDArray:
        return self.measurer(points)(self.means)

    def by_class(self, distances: NDArray) -> tuple[NDArray, NDArray | float]:
        """(rows, classes) log-densities up to a constant, and responsibilities within classes."""
        decay = (self.tail + self.means.shape[1]) / 2 * np.log1p(distances / self.tail)
        log_densities = self._log_heights - decay
        if not self.has_split_classes:
            return log_densities, 1.0
        peak = log_densities.max(axis=1, keepdims=True)
        densities = np.exp(np.maximum(log_densities - peak, -200))
        totals = densities @ self.membership
        return np.log(totals) + peak, densities / totals[:, self.labels]

    @cached_property
    def _log_heights(self) -> NDArray:
        volumes = np.log(self._class_whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return volumes[self.labels] + np.log(self.weights)

    def log_likelihoods(self, points: NDArray) -> NDArray:
        """(rows, classes) ``log q(x | c)``, up to a constant."""
        return self.by_class(self.distances(points))[0]

    def responsibilities(self, points: NDArray, labels: NDArray | None = None) -> NDArray:
        """(rows, components), given each row's class if that is known."""
        log_likelihoods, within = self.by_class(self.distances(points))
        proba = (
            softmax(log_likelihoods) if labels is None else np.eye(len(self.covariances))[labels]
        )
        return proba[:, self.labels] * within

    def robust(self, responsibilities: NDArray, distances: NDArray) -> NDArray:
        """Student-t EM weights (Peel and McLachlan 2000), scaled to keep their sum."""
        weights = responsibilities / (self.tail + distances)
        return weights * (responsibilities.sum() / weights.sum())

    def renewed(self, points: NDArray, weights: NDArray, memory: float) -> Self:
        """Update the covariances from a batch's (rows, components) `weights`, with forgetting."""
        new = weights.sum(axis=0)
        # Small batches must not wear a covariance down to fewer rows than it needs.
        needed = np.minimum(self.counts, 5 * FEW_ROWS * self.weights) - new
        kept = np.maximum(memory * self.counts, needed)
        covariances = _scatter(points, weights, self.means, self.labels)
        covariances += (kept @ self.membership)[:, None, None] * self.covariances
        covariances /= ((kept + new) @ self.membership)[:, None, None]
        return replace(self, covariances=covariances, counts=kept + new)


def _whitener(covariance: NDArray) -> NDArray:
    return lapack.dtrtri(np.linalg.cholesky(covariance).T)[0]


def _squares(rows: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", rows, rows)


def _split_classes(points: NDArray, labels: NDArray, n_components: int) -> tuple[NDArray, NDArray]:
    owners: list[int] = []
    components = np.empty(len(points), dtype=int)
    for label in range(labels.max() + 1):
        members = points[labels == label]
        found = np.zeros(len(members), dtype=int)
        if (affordable := min(n_components, affordable_components(*members.shape))) > 1:
            seeds = kmeans_plusplus(members, affordable, random_state=0)[0]
            nearest = vq(members, kmeans(members, seeds, thresh=1e-3)[0])[0]
            found = np.unique(nearest, return_inverse=True)[1]
        components[labels == label] = len(owners) + found
        owners += [label] * (found.max() + 1)
    return np.array(owners), np.eye(len(owners))[components]


def affordable_components(n_rows: int, d: int) -> int:
    return n_rows // (4 * d + 5)


def _scatter(points: NDArray, weights: NDArray, means: NDArray, labels: NDArray) -> NDArray:
    scatter = np.zeros((labels[-1] + 1, points.shape[1], points.shape[1]))
    for weight, mean, label in zip(weights.T, means, labels, strict=True):
        near = weight > 1e-3
        offsets = (points[near] - mean) * np.sqrt(weight[near])[:, None]
        scatter[label] += offsets.T @ offsets
    return scatter
