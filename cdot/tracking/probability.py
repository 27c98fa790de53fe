"""Small operations on (rows, classes) arrays."""

import numpy as np
from numpy.typing import NDArray


def softmax(logits: NDArray) -> NDArray:
    """As SciPy's, with less overhead and no slow subnormal numbers."""
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -200))
    return odds / odds.sum(axis=1, keepdims=True)


def log_sum_exp(logits: NDArray) -> NDArray:
    peak = logits.max(axis=1)
    return peak + np.log(np.exp(np.maximum(logits - peak[:, None], -200)).sum(axis=1))


def reweighted(proba: NDArray, ratios: NDArray) -> NDArray:
    """Bayes' rule, for class priors that have been multiplied by `ratios`."""
    return proba * ratios / (proba @ ratios)[:, None]


def sharpened(proba: NDArray, power: float) -> NDArray:
    return proba**power / (proba**power).sum(axis=1, keepdims=True)


def brier_losses(proba: NDArray, labels: NDArray) -> NDArray:
    """Each row's Brier loss, halved so that a sure mistake costs 1."""
    return ((proba**2).sum(axis=1) + 1) / 2 - proba[np.arange(len(labels)), labels]


def label_log_likelihoods(proba: NDArray, labels: NDArray) -> NDArray:
    """Each label's log-likelihood, with a floor that allows for 5% label noise."""
    return np.log(proba[np.arange(len(labels)), labels] + 0.05)


def smoothed_shares(proba: NDArray, usual: NDArray) -> NDArray:
    """Class priors from (rows, classes) `proba`, shrunk toward `usual` by half a row a class."""
    counts = proba.sum(axis=0) + usual * len(usual) / 2
    return counts / counts.sum()


def estimate_shares(
    log_likelihoods: NDArray, usual: NDArray, n_rounds: int = 8, start: NDArray | None = None
) -> NDArray:
    """The class priors that best explain the rows, by EM (Saerens et al. 2002)."""
    likelihoods, shares = softmax(log_likelihoods), usual if start is None else start
    for _ in range(n_rounds):
        shares = smoothed_shares(reweighted(likelihoods, shares), usual)
    return shares


def normalised(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {name: float(weight / total) for name, weight in weights.items()}
