"""The commonest drift of real sensors: each column changes its own zero and gain."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from ..probability import estimate_shares, log_sum_exp
from ..sampling import Quantiles
from ..source import Source
from .base import DriftModel, Hypothesis, Query, Step
from .moving_mixture import Registration


@dataclass(frozen=True)
class Recalibration(DriftModel):
    """Each tracked column reads ``gains * x + offsets``, where the source would have read x.

    Both are (columns,), and are found by quantile matching. `shares` are the batch's class priors.
    """

    name = "zero and gain"
    reason = "the columns have changed their zeros or gains"

    gains: NDArray
    offsets: NDArray
    shares: NDArray

    @classmethod
    def fit(cls, step: Step) -> Hypothesis:
        """Match the quantiles that the source would have in its class shares, or in new ones."""
        source = step.source
        seen = Quantiles(step.query.rows.values[:, source.space.columns])()
        present = step.last.mixture
        unmoved = estimate_shares(present.log_likelihoods(step.points), source.shares)
        options = [(source.shares, 0.0), (unmoved, step.shares_cost)]
        if (registration := Registration.of(step)) and registration.has_free_shares:
            options.append((registration.shares, step.shares_cost))
        hypotheses = []
        for shares, cost in options:
            model, n_free = cls.matching(source, shares, seen, len(step))
            mixture = source.mixture_of(model.carry(source, source.values))
            # Errors in the zeros too small to matter would ruin a density of correlated columns.
            mixture = mixture.at(
                mixture.means + step.points.mean(axis=0) - shares @ mixture.class_means
            )
            fit = log_sum_exp(mixture.log_likelihoods(step.points) + np.log(shares)).mean()
            # Only what lies along the tracked axes can have overfitted.
            cost += n_free * min(step.points.shape[1] / max(len(model.gains), 1), 1) / len(step)
            cost += step.settings.motion_penalty / 3 * (not source.is_named)
            # A change of shares can pass for a shift. The nearer to the last batch is the likelier,
            # unless the user has said that these columns drift.
            move = present.mean_square(mixture.means - present.means)
            score = fit - cost - step.settings.deformation_penalty * np.log1p(move)
            if source.is_named:
                score = (
                    fit
                    - cost
                    - step.settings.shares_penalty * rel_entr(shares, source.shares).sum()
                )
            hypotheses.append((score, Hypothesis(model, fit - cost, mixture=mixture)))
        return max(hypotheses, key=lambda pair: pair[0])[1]

    @classmethod
    def matching(
        cls, source: Source, shares: NDArray, seen: NDArray, n_rows: int
    ) -> tuple[Self, int]:
        """Fit a line from the source's quantiles to the batch's, `seen`, in each column.

        Returns the model and its number of free parameters. Each line is most exact where the
        tracked space stretches the readings most, since errors grow there.
        """
        usual, chance = source.quantiles(shares), 1 / n_rows + 1 / len(source.labels)
        variances = np.where(usual[-1] > usual[0], usual.var(axis=0), np.nan)
        # The floor keeps a column that is stuck from being given a gain of zero.
        log_gains = np.nan_to_num(np.log((seen.var(axis=0) / variances + 0.1) / 1.1) / 2)
        log_gains = garrote(log_gains, chance)
        weights = source.space.slopes(usual) ** 2
        old, new = (np.average(each, axis=0, weights=weights) for each in (usual, seen))
        spreads = np.sqrt(np.average((usual - old) ** 2, axis=0, weights=weights))
        shifts = np.nan_to_num((new - old) / np.where(variances > 0, spreads, np.nan))
        shifts, gains = garrote(shifts, chance), np.exp(log_gains)
        offsets = (1 - gains) * old + shifts * spreads
        return cls(gains, offsets, shares), int(np.count_nonzero([log_gains, shifts]))

    def proba(self, query: Query) -> NDArray:
        source, changed = query.source, (self.gains != 1) | (self.offsets != 0)
        if not changed.any():
            return source.in_shares(query.answers, self.shares)
        readings = source.familiar(self.carry_back(source, query.rows.values))[:, changed]
        corrected = query.rows.replacing(source.space.columns[changed], readings)
        return source.in_shares(source.answers(corrected), self.shares)

    def carry(self, source: Source, values: NDArray, labels: NDArray | None = None) -> NDArray:
        return values[:, source.space.columns] * self.gains + self.offsets

    def carry_back(self, source: Source, values: NDArray) -> NDArray:
        return (values[:, source.space.columns] - self.offsets) / self.gains


def garrote(estimates: NDArray, variance: float) -> NDArray:
    """Shrink estimates toward zero: fully within chance, hardly beyond (Breiman 1995; Zou 2006)."""
    return estimates * (1 - 1 / np.maximum(estimates**2 / (2 * variance), 1) ** 2)
