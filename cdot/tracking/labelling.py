"""A few labels: which rows to ask about, and where the answers put the classes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, rankdata
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances, pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from .mixture import POOLED_ROWS, Mixture, normalise
from .motion import moved, rotation
from .registration import Batch, Fit, Registration, fit_of_labels
from .source import Source

N_NEIGHBOURS = 5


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


def contradict(batch: Batch, proba: NDArray, usual_error: float) -> bool:
    """Whether more of the known labels differ from the predictions than chance allows.

    Rows are often labelled because they are hard, so the least sure ones of the batch count as
    coin tosses.
    """
    sureness = rankdata(proba.max(axis=1)) / len(proba)
    chances = np.where(sureness < 2 * usual_error + 0.05, 0.6, usual_error / 2 + 0.02)
    n_wrong = (proba.argmax(axis=1) != batch.known)[batch.labelled].sum()
    return bool(binom.sf(n_wrong - 1, batch.labelled.sum(), chances[batch.labelled].mean()) < 0.01)


def accuracy_by_labels(batch: Batch, proba: NDArray, mixture: Mixture) -> float:
    """Labelled rows are no random sample, so each counts for the rows that are nearest to it."""
    points, labelled = batch.points @ mixture.whitener, np.flatnonzero(batch.labelled)
    nearest = labelled[pairwise_distances_argmin(points, points[labelled])]
    return float((proba.argmax(axis=1) == batch.known)[nearest].mean())


def bear_out(batch: Batch, proba: NDArray, source: Source) -> bool:
    """Whether the labels put the accuracy at about that on the source."""
    chance = max(0.1, 2 * np.sqrt(source.error * (1 - source.error) / batch.labelled.sum()))
    return bool(accuracy_by_labels(batch, proba, source.mixture) > 1 - source.error - chance)


def doubt_after_labels(
    doubt: str | None, batch: Batch, proba: NDArray, source: Source
) -> str | None:
    """Labels settle a doubt if they agree with the track, and reach most classes of the batch."""
    if contradict(batch, proba, source.error + 0.1):
        return "the labels given contradict the track"
    predicted = proba.argmax(axis=1)
    present = np.flatnonzero(np.bincount(predicted) > 0.2 * len(proba) / proba.shape[1])
    if doubt is None or np.isin(present, predicted[predicted == batch.known]).mean() < 0.75:
        return doubt
    return None if bear_out(batch, proba, source) else doubt


def corrected_fit(registration: Registration, best: Fit, present: Mixture) -> Fit | None:
    """A fit that starts from the labelled rows and beats `best`, if there is one."""
    source, batch = registration.source, registration.batch
    starts = _moved_to_labels(source.mixture, batch) + _moved_to_labels(present, batch)
    fits = [
        registration.fit(start, free_shares, recentre=False)
        for start in starts
        for free_shares in (False, True)
    ]
    if not present.has_split_classes and len(batch.points) > 2 * N_NEIGHBOURS:
        fits.append(registration.fit(_regrown(source.mixture, batch), True))

    def merit(fit: Fit) -> float:
        """Every fit gets the batch's own covariances, as the regrown one has."""
        mixture = _reshaped(fit.mixture, batch, fit.shares)
        shares, log_likelihoods = normalise(mixture.log_joint(batch.points))
        label_fit = fit_of_labels((mixture.membership @ shares).T, batch)
        return log_likelihoods.mean() / source.temperature + 2 * label_fit

    if source.temperature > 1:
        fits = [fit for fit in fits if _is_called_for(fit, best, batch)]
    found = max([best, *fits], key=merit)
    return None if found is best else found


def _is_called_for(fit: Fit, best: Fit, batch: Batch) -> bool:
    """Overconfident likelihoods cannot judge a correction, so the labels must.

    The accuracy that it gains must be at least half the share of the rows that it would relabel.
    """
    old, new = (each.mixture.proba(batch.points) for each in (best, fit))
    before, after = (accuracy_by_labels(batch, proba, best.mixture) for proba in (old, new))
    return bool(after - before > (old.argmax(axis=1) != new.argmax(axis=1)).mean() / 2)


def _regrown(mixture: Mixture, batch: Batch) -> Mixture:
    """Classes drawn afresh, by spreading the labels between neighbouring rows."""
    graph = kneighbors_graph(batch.points @ mixture.whitener, N_NEIGHBOURS)
    walk = normalize(graph + graph.T, "l1")
    seeds = (batch.known[:, None] == mixture.labels).astype(float)
    spread = seeds
    for _ in range(50):
        spread = np.where(batch.labelled[:, None], seeds, walk @ spread)
    shares = ((spread.argmax(axis=1) == mixture.labels[:, None]) & spread.any(axis=1)) + 1e-9
    known = seeds.any(axis=0)[:, None]
    means = np.where(known, shares @ batch.points / shares.sum(axis=1)[:, None], mixture.means)
    return _reshaped(mixture.at(means), batch, shares)


def _reshaped(mixture: Mixture, batch: Batch, shares: NDArray) -> Mixture:
    """With covariances that have all but forgotten the time before the batch."""
    faded = replace(mixture, counts=np.minimum(mixture.counts, POOLED_ROWS))
    return faded.renewed(batch.points, shares)


def _moved_to_labels(mixture: Mixture, batch: Batch) -> list[Mixture]:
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
