"""A few labels: which rows to ask about, and where the answers put the classes."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from .mixture import Mixture
from .motion import moved, rotation
from .registration import Batch


def representative_rows(points: NDArray, interest: NDArray, n: int, seed: int) -> NDArray:
    """The row at the heart of each of `n` clusters, the heaviest cluster first."""
    n = min(n, len(points))
    n_clusters = min(n, len(np.unique(points, axis=0)))
    clusters = KMeans(n_clusters, random_state=seed).fit(points, sample_weight=interest)
    order = np.argsort(-np.bincount(clusters.labels_, interest, n_clusters), kind="stable")
    distances = euclidean_distances(clusters.cluster_centers_[order], points, squared=True)
    chosen = np.empty(n, dtype=int)
    for rank in range(n):
        chosen[rank] = distances[rank % n_clusters].argmin()
        distances[:, chosen[rank]] = np.inf
    return chosen


def contradict(batch: Batch, predicted: NDArray, usual_error: float) -> bool:
    """Whether the known labels differ from `predicted` more often than chance allows."""
    n_wrong = (predicted != batch.known)[batch.labelled].sum()
    return bool(binom.sf(n_wrong - 1, batch.labelled.sum(), max(usual_error, 0.02)) < 0.02)


def starts_from_labels(mixture: Mixture, batch: Batch) -> list[Mixture]:
    """The mixture carried to the labelled rows: turned as a whole, and shifted class by class."""
    classes = np.unique(batch.known[batch.labelled])
    seen = np.array([batch.points[batch.known == label].mean(axis=0) for label in classes])
    parts = mixture.membership[classes] * mixture.weights
    weights = parts.sum(axis=1)
    centres = parts @ mixture.means / weights[:, None]
    weights /= weights.sum()

    turn = rotation(centres, seen, weights, mixture.whitener)
    turned = (mixture.means - weights @ centres) @ turn.T + weights @ seen
    shifts = np.zeros((len(mixture.membership), seen.shape[1]))
    shifts[classes] = seen - centres
    return [moved(mixture, turned), mixture.at(mixture.means + shifts[mixture.labels])]
