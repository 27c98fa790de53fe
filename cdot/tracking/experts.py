"""The best classifier for rows that are distributed as the source was."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from .selection import folds

N_NEIGHBOURS = 5
# Neighbours are slow to find. They must lower the Brier loss by this much to take part.
NEIGHBOURS_PRICE = 0.001


@dataclass(frozen=True)
class Experts:
    """A logistic model and nearest neighbours, blended with the mixture's own probabilities.

    The logistic model sees all the features, and the neighbours only their main axes, `points`.
    `blend` holds the weights of the mixture, the logistic model and the neighbours.
    """

    points: NDArray
    labels: NDArray
    slopes: NDArray
    intercepts: NDArray
    blend: NDArray

    @classmethod
    def fit(
        cls, features: NDArray, points: NDArray, labels: NDArray, mixture_proba: NDArray
    ) -> tuple[Self, float]:
        """Stack on held-out probabilities. Also returns the blend's held-out error rate."""
        proba = np.stack([mixture_proba] * 3)
        for train, test in folds(labels):
            experts = cls._unblended(features[train], points[train], labels[train])
            proba[1, test] = experts._logistic(features[test])
            proba[2, test] = experts._neighbours.predict_proba(points[test])
        truth = np.eye(proba.shape[2])[labels]
        blend, loss = _stack(proba, truth)
        cheap_blend, cheap_loss = _stack(proba[:2], truth)
        if cheap_loss < loss + NEIGHBOURS_PRICE:
            blend = np.append(cheap_blend, 0.0)
        error = float((np.tensordot(blend, proba, 1).argmax(axis=1) != labels).mean())
        return replace(cls._unblended(features, points, labels), blend=blend), error

    @classmethod
    def _unblended(cls, features: NDArray, points: NDArray, labels: NDArray) -> Self:
        with warnings.catch_warnings():
            # Stacking judges the model as it is, and the user could do nothing about a warning.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression().fit(features.astype(np.float32), labels)
        slopes, intercepts = model.coef_, model.intercept_
        if len(slopes) == 1:
            slopes, intercepts = np.vstack([0 * slopes, slopes]), np.append(0, intercepts)
        return cls(points, labels, np.ascontiguousarray(slopes), intercepts, np.eye(3)[0])

    def proba(self, features: NDArray, points: NDArray, mixture_proba: NDArray) -> NDArray:
        """The blend. Neighbours are asked only about rows whose class they could change."""
        proba = self.blend[0] * mixture_proba
        if self.blend[1] > 1e-3:
            proba += self.blend[1] * self._logistic(features)
        if self.blend[2]:
            second, first = np.partition(proba, -2, axis=1)[:, -2:].T
            if (close := first - second < self.blend[2]).any():
                proba[close] += self.blend[2] * self._neighbours.predict_proba(points[close])
        return proba / proba.sum(axis=1, keepdims=True)

    def _logistic(self, features: NDArray) -> NDArray:
        return softmax(features @ self.slopes.T + self.intercepts, axis=1)

    @cached_property
    def _neighbours(self) -> KNeighborsClassifier:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            neighbours = KNeighborsClassifier(min(N_NEIGHBOURS, len(self.points)))
            return neighbours.fit(self.points, self.labels)


def _stack(proba: NDArray, truth: NDArray) -> tuple[NDArray, float]:
    """The least-squares weights of the experts' probabilities, and the blend's Brier loss."""
    blend = nnls(proba.reshape(len(proba), -1).T, truth.ravel())[0] + 1e-9
    blend /= blend.sum()
    return blend, float(((np.tensordot(blend, proba, 1) - truth) ** 2).sum() / (2 * len(truth)))
