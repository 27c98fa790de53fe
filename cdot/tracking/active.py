"""Which rows to ask labels for."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances


def representative_rows(points: NDArray, interest: NDArray, n: int, seed: int) -> NDArray:
    """The row nearest the centre of each of `n` k-means clusters, weighted by `interest`."""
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
