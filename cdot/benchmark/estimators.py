"""Published ways to estimate a classifier's accuracy on a batch that has no labels.

Each is made from held-out source rows: the classifier's (rows, classes) probabilities, and the
rows' classes as positions among those columns. Calling it on a batch's probabilities gives an
accuracy between 0 and 1. As in the papers, probabilities are first calibrated on the held-out rows.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import entr, log_softmax

# Trees give probabilities of zero, which no temperature could move.
MIN_PROBABILITY = 1e-4


class AccuracyEstimator(ABC):
    """`calibrate` applies temperature scaling (Guo et al., ICML 2017)."""

    def __init__(self, proba: np.ndarray, codes: np.ndarray, calibrate: bool = True) -> None:
        proba, codes = np.asarray(proba, dtype=float), np.asarray(codes)
        if proba.ndim != 2 or codes.shape != proba.shape[:1] or not len(codes):
            raise ValueError(
                f"Give (rows, classes) probabilities and a class for each row, not the shapes "
                f"{proba.shape} and {codes.shape}."
            )
        if codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= proba.shape[1]:
            raise ValueError(f"Classes are positions, from 0 to {proba.shape[1] - 1}.")
        self.temperature = _best_temperature(proba, codes) if calibrate else None
        self.held_out, self.codes = self._calibrated(proba), codes

    def __call__(self, proba: np.ndarray) -> float:
        proba = np.asarray(proba, dtype=float)
        if proba.shape[1:] != self.held_out.shape[1:] or not len(proba):
            raise ValueError(
                f"The batch has the shape {proba.shape}, and needs rows of "
                f"{self.held_out.shape[1]} probabilities."
            )
        return float(self._estimate(self._calibrated(proba)))

    @abstractmethod
    def _estimate(self, proba: np.ndarray) -> float: ...

    def _calibrated(self, proba: np.ndarray) -> np.ndarray:
        return proba if self.temperature is None else np.exp(_tempered(proba, self.temperature))


class AverageConfidence(AccuracyEstimator):
    """The mean of each row's largest probability (Hendrycks and Gimpel, ICLR 2017)."""

    def _estimate(self, proba: np.ndarray) -> float:
        return proba.max(axis=1).mean()


class ATC(AccuracyEstimator):
    """Average thresholded confidence, by negative entropy (Garg et al., ICLR 2022).

    The share of the batch that scores above a threshold, which is set so that the share of the
    held-out rows below it is their error rate. A forest's scores often tie, so rows just at the
    threshold count in the part that keeps that so.
    """

    def _estimate(self, proba: np.ndarray) -> float:
        source, batch = (-entr(each).sum(axis=1).round(12) for each in (self.held_out, proba))
        n_wrong = (self.held_out.argmax(axis=1) != self.codes).sum()
        if not n_wrong:
            return (batch >= source.min()).mean()
        threshold = np.sort(source)[n_wrong - 1]
        passing = ((source <= threshold).sum() - n_wrong) / (source == threshold).sum()
        return (batch > threshold).mean() + passing * (batch == threshold).mean()


class COT(AccuracyEstimator):
    """Confidence optimal transport (Lu et al., arXiv 2302.05018).

    The error is half the earth mover's distance, in the L1 norm, from the batch's probabilities to
    one-hot labels in the source's class shares. Half of |p − e_k|₁ is 1 − p_k.
    """

    def _estimate(self, proba: np.ndarray) -> float:
        import ot

        shares = np.bincount(self.codes, minlength=proba.shape[1]) / len(self.codes)
        return 1 - ot.emd2(ot.unif(len(proba)), shares, 1 - proba, numItermax=10**8)


def _tempered(proba: np.ndarray, temperature: float) -> np.ndarray:
    return log_softmax(np.log(proba.clip(MIN_PROBABILITY)) / temperature, axis=1)


def _best_temperature(proba: np.ndarray, codes: np.ndarray) -> float:
    """Bounded, since held-out rows with no mistake would drive it to zero."""

    def log_loss(temperature: float) -> float:
        return -_tempered(proba, temperature)[np.arange(len(codes)), codes].mean()

    return float(minimize_scalar(log_loss, bounds=(0.2, 10), method="bounded").x)
