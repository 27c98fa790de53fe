"""Accuracy without labels: calibrated confidence, less what drift gives reason to doubt."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betaincinv

from ..probability import sharpened

POWERS = 0.5, 4.0
# Under drift, an estimate made without labels is worth about this many labelled rows. It is worth
# the second figure where the moving mixture answers, which it does only while it fits.
WORTH, TRACKED_WORTH = 10.0, 50.0


class Doubt(NamedTuple):
    """The share of the answers that a cause may have spoiled, and what to do about it."""

    share: float
    reason: str
    advice: str = "Label a few of its rows (see suggest_labels)."


UNSURE = Doubt(0.0, "many rows lie between the classes")
MISSING = Doubt(0.0, "readings that decide the class are missing", "Check the sensors.")


@dataclass(frozen=True)
class Answers:
    """What a tracker says of a batch.

    Attributes
    ----------
    proba : (rows, classes), calibrated as far as the source can teach.
    labels, unadapted : the model's answers, and those of the source's classifier. Neither owes
        anything to the row's own label.
    alarm : a doubt that makes the step uncertain, whatever the estimate.
    worth : the labelled rows that `proba` is worth, once the columns have drifted.
    unsure : what to say if `proba` itself is less sure than it was.
    """

    proba: NDArray
    labels: NDArray
    unadapted: NDArray
    doubts: list[Doubt] = field(default_factory=list)
    alarm: Doubt | None = None
    worth: float = WORTH
    unsure: Doubt = UNSURE


@dataclass(frozen=True)
class Baseline:
    """How a classifier fared on held-out rows of the source.

    Attributes
    ----------
    power : raised to it, its probabilities are on average as sure as they are right.
    shares : of the classes among its answers.
    """

    accuracy: float
    n_rows: int
    power: float
    shares: NDArray

    @classmethod
    def of(cls, proba: NDArray, labels: NDArray, weights: NDArray) -> Self:
        """Temperature scaling (Guo et al. 2017), by matching the mean confidence."""
        answers, n_rows = proba.argmax(axis=1), len(labels)
        accuracy = float(np.average(answers == labels, weights=weights))
        smoothed = (n_rows * accuracy + 0.5) / (n_rows + 1)

        def excess(power: float) -> float:
            return np.average(sharpened(proba, power).max(axis=1), weights=weights) - smoothed

        low, high = POWERS
        power = low if excess(low) > 0 else high if excess(high) < 0 else brentq(excess, low, high)
        shares = np.bincount(answers, weights, proba.shape[1]) / weights.sum()
        return cls(accuracy, n_rows, float(power), shares)

    def shortfalls(self, labels: NDArray) -> NDArray:
        """How far each class's share of `labels` has fallen, beyond half a standard error."""
        seen = np.bincount(labels, minlength=len(self.shares)) / len(labels)
        chance = np.sqrt(self.shares * (1 - self.shares) / len(labels)) / 2
        return np.maximum(self.shares - seen - chance, 0)


def estimate(
    prior: float, worth: float, surplus: float, n_labels: float, n_rows: int
) -> tuple[float, tuple[float, float]]:
    """The mean and the central 90% of a beta distribution for a batch's accuracy.

    `prior` counts for `worth` rows. `surplus` is how many more of `n_labels` labelled rows were
    right than their own confidence foretold, so rows that were labelled because they are hard
    bias nothing (prediction-powered inference, Angelopoulos et al. 2023).
    """
    if n_labels:
        # Labels that a prior cannot explain show that it is worth less (empirical Bayes).
        variance = max(prior * (1 - prior), 0.05)
        worth = 1 / max(1 / worth, (surplus / n_labels) ** 2 / variance - 1 / n_labels)
    mean = float(np.clip(prior + surplus / (worth + n_labels), 0, 1))
    count = 1 / (1 / (worth + n_labels) + 1 / n_rows)
    low, high = betaincinv(mean * count + 0.25, (1 - mean) * count + 0.25, [0.05, 0.95]) * n_rows
    return mean, (min(math.floor(low) / n_rows, mean), max(math.ceil(high) / n_rows, mean))


def flattened(proba: NDArray, doubt: float) -> NDArray:
    """Give a share of each row's probability to all classes alike. No answer changes."""
    return (1 - doubt) * proba + doubt / proba.shape[1]
