"""The simplest accounts of a batch: nothing has moved, or everything has shifted together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from .mixture import normalise
from .registration import Batch, Fit, estimate_weights
from .source import Source

# The excess misfit, as a log-ratio of squared distances, that the source is allowed. Classes that
# are not clusters get more: there a moved batch is as likely a new season as a drifted sensor.
TOLERANCE, UNCLUSTERED_TOLERANCE = 0.15, 0.8
STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Rest:
    """The source's own mixture, moved by `shift` and reweighted, set against a batch."""

    shift: NDArray
    weights: NDArray
    shares: NDArray
    distances: NDArray
    log_likelihood: float
    labels: NDArray
    fits: bool


def at_rest(source: Source, batch: Batch, tracked: Fit | None = None) -> Rest:
    """The source where it was or, given the `tracked` fit, shifted as far as that has gone."""
    mixture, points = source.mixture, batch.points
    weights, shift = mixture.weights, np.zeros(points.shape[1])
    free_shares = tracked is None or tracked.free_shares
    if tracked is not None:
        weights = tracked.mixture.weights
        shift = tracked.shares.mean(axis=1) @ (tracked.mixture.means - mixture.means)
    score = mixture.scorer(points)
    log_densities, distances = score(mixture.means + shift)
    for _ in range(5 * free_shares):
        shares = normalise(log_densities + np.log(weights)[:, None])[0]
        weights = estimate_weights(shares, mixture.weights)
        if tracked is not None:
            shift = points.mean(axis=0) - shares.mean(axis=1) @ mixture.means
            log_densities, distances = score(mixture.means + shift)
    log_joint = log_densities + np.log(weights)[:, None]
    shares, log_likelihoods = normalise(log_joint)
    parts = log_joint.argmax(axis=0)
    excess, error = source.excess_misfit(points - shift, parts)
    tolerance = TOLERANCE if source.clustered else UNCLUSTERED_TOLERANCE
    return Rest(
        shift=shift,
        weights=weights,
        shares=normalise(log_joint + mixture.barrier(batch.known))[0],
        distances=distances,
        log_likelihood=float(log_likelihoods.mean()),
        labels=mixture.labels[parts],
        fits=bool((excess < np.maximum(tolerance, STANDARD_ERRORS * error)).all()),
    )


def share_evidence(source: Source, shares: NDArray) -> float:
    """The G-statistic of the batch's class counts against the source's shares, standardised."""
    classes = source.mixture.membership
    divergence = rel_entr(classes @ shares.mean(axis=1), classes @ source.mixture.weights).sum()
    freedom = len(classes) - 1
    return float((2 * shares.shape[1] * divergence - freedom) / np.sqrt(2 * freedom))
