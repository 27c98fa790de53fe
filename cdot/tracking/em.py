"""Fitting a mixture to a batch by EM (Dempster et al. 1977), with leave-one-out likelihoods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .mixture import Mixture
from .motion import MotionPrior
from .probability import log_sum_exp

# EM has settled when its squared step is this fraction of the means' sampling variance.
SETTLED = 0.05


@dataclass(frozen=True)
class Fit:
    """A mixture fitted to a batch.

    Attributes
    ----------
    distances : (rows, components) squared Mahalanobis distances, leave-one-out.
    is_settled : whether the last step hardly moved the means.
    """

    mixture: Mixture
    distances: NDArray
    is_settled: bool = False

    @cached_property
    def _by_class(self) -> tuple[NDArray, NDArray | float]:
        return self.mixture.by_class(self.distances)

    @property
    def log_likelihoods(self) -> NDArray:
        """(rows, classes)."""
        return self._by_class[0]

    def evidence(self, shares: NDArray) -> float:
        """The mean log-likelihood of a row, under the class priors `shares`."""
        return float(log_sum_exp(self.log_likelihoods + np.log(shares)).mean())

    def weights(self, proba: NDArray) -> NDArray:
        """The E-step: (rows, components) robust responsibilities, from (rows, classes) `proba`."""
        responsibilities = proba[:, self.mixture.labels] * self._by_class[1]
        return self.mixture.robust(responsibilities, self.distances)


class MStep:
    """The M-step, which moves the components of `start` to a batch's (rows, d) `points`.

    Given weights w from the E-step, the means maximise

        −½ Σ_ik w_ik ‖x_i − mean_k‖² + log MotionPrior(means − start.means)

    in whitened units. Distances are leave-one-out, so a more flexible fit cannot overfit them.
    """

    def __init__(self, start: Mixture, points: NDArray) -> None:
        self.start, self.points = start, points
        self._prior, self._unwhitener = MotionPrior(start), np.linalg.inv(start.whitener)
        self._distances = start.measurer(points)

    def at(self, means: NDArray) -> Fit:
        return Fit(self.start.at(means), self._distances(means))

    def move(self, fit: Fit, weights: NDArray, common: bool = False) -> Fit:
        """New means, with the covariances of `start`. With `common`, all classes move together."""
        means, stretch, is_settled = self._means(fit, weights, common)
        return Fit(self.start.at(means), stretch**2 * self._distances(means), is_settled)

    def reshape(self, fit: Fit, weights: NDArray, memory: float) -> Fit:
        """New means and covariances. Sherman-Morrison gives the leave-one-out distances."""
        means, stretch, is_settled = self._means(fit, weights, common=False)
        mixture = self.start.at(means).renewed(self.points, weights, memory)
        distances = mixture.distances(self.points)
        own, pulls = mixture.own_weights[mixture.labels], weights * stretch * distances
        leverage = pulls * (own / mixture.class_counts[mixture.labels])
        leverage += np.outer(pulls.sum(axis=1), (1 - own) / mixture.counts.sum())
        left_out = stretch**2 * distances / np.maximum(1 - leverage, 0.02)
        return Fit(mixture, left_out, is_settled)

    def _means(self, fit: Fit, weights: NDArray, common: bool) -> tuple[NDArray, NDArray, bool]:
        """Also the factor by which each row's offset from each mean grows if it is left out."""
        start, (n, d) = self.start, self.points.shape
        totals = weights.sum(axis=0)
        counts = totals + 1e-6
        seen = (weights.T @ self.points - totals[:, None] * start.means) / counts[:, None]
        spread = max(float(np.vdot(weights, fit.distances)) / (n * d), 1.0)
        # A common motion also carries the sampling error of the starting means.
        noise = spread * (1 / counts + common / (start.counts + 0.1))
        moves, leverage = self._prior.smooth(seen @ start.whitener, noise, common)
        means = start.means + moves @ self._unwhitener
        step = counts @ (((means - fit.mixture.means) @ start.whitener) ** 2).sum(axis=1)
        return means, 1 / (1 - np.minimum(weights * (leverage / counts), 0.9)), step < SETTLED * d
