"""Accuracy without labels: calibrated confidence, discounted by the risks that drift brings."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betaincinv

from ..probability import sharpened

# The least and the greatest inverse temperature that calibration may choose.
POWERS = 0.5, 4.0
# The effective sample size of an estimate that is made under drift without labels.
EFFECTIVE_ROWS = 10.0
# The same where the moving mixture gives the labels, which it does only while it fits.
EFFECTIVE_ROWS_TRACKED = 50.0
# The least variance of one row's correctness, so that a prior near 1 survives a single mistake.
MIN_VARIANCE = 0.05


class Risk(NamedTuple):
    """A possible cause of errors, the `share` of the labels that it may spoil, and the remedy."""

    share: float
    reason: str
    advice: str = "Label a few of its rows (see suggest_labels)."


UNSURE = Risk(0.0, "many rows lie between the classes")
MISSING = Risk(0.0, "readings that decide the class are missing", "Check the sensors.")


@dataclass(frozen=True)
class Answers:
    """A tracker's predictions for a batch, as the monitor needs them.

    Attributes
    ----------
    proba : (rows, classes), calibrated on the source.
    labels, unadapted : (rows,) the model's predictions, and those of the source's classifier.
        Both are held out: neither depends on the row's own label.
    risks : causes of errors that `proba` does not show.
    alarm : a risk that makes the step uncertain, whatever the estimated accuracy.
    effective_rows : the number of labelled rows that `proba` counts for, once columns have drifted.
    unsure : the cause to report if `proba` itself is less confident than on the source.
    """

    proba: NDArray
    labels: NDArray
    unadapted: NDArray
    risks: list[Risk] = field(default_factory=list)
    alarm: Risk | None = None
    effective_rows: float = EFFECTIVE_ROWS
    unsure: Risk = UNSURE


@dataclass(frozen=True)
class Baseline:
    """How a classifier fared on held-out rows of the source.

    Attributes
    ----------
    power : the inverse temperature at which its mean confidence equals its accuracy.
    shares : (classes,) the share of each class among its predictions.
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
        target = (n_rows * accuracy + 0.5) / (n_rows + 1)

        def excess(power: float) -> float:
            return np.average(sharpened(proba, power).max(axis=1), weights=weights) - target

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
    prior: float, effective_rows: float, surplus: float, n_labels: float, n_rows: int
) -> tuple[float, tuple[float, float]]:
    """The mean and the central 90% of a beta distribution for the accuracy on `n_rows` rows.

    The mean is ``prior + surplus / (effective_rows + n_labels)``. `surplus` is the number of the
    `n_labels` labelled rows that were predicted right, less the sum of their confidences. So rows
    that were labelled because they are hard bias nothing (as in prediction-powered inference,
    Angelopoulos et al. 2023).
    """
    if n_labels:
        # Labels that a prior cannot explain lower its effective sample size (empirical Bayes).
        variance = max(prior * (1 - prior), MIN_VARIANCE)
        effective_rows = 1 / max(
            1 / effective_rows, (surplus / n_labels) ** 2 / variance - 1 / n_labels
        )
    mean = float(np.clip(prior + surplus / (effective_rows + n_labels), 0, 1))
    count = 1 / (1 / (effective_rows + n_labels) + 1 / n_rows)
    low, high = betaincinv(mean * count + 0.25, (1 - mean) * count + 0.25, [0.05, 0.95]) * n_rows
    return mean, (min(math.floor(low) / n_rows, mean), max(math.ceil(high) / n_rows, mean))


def smoothed(proba: NDArray, smoothing: float) -> NDArray:
    """Label smoothing: mix each row with the uniform distribution. No label changes."""
    return (1 - smoothing) * proba + smoothing / proba.shape[1]
