"""The classes have changed in some other way, but they are still the batch's clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..coupling import floored
from ..em import MStep
from ..probability import normalised, smoothed_shares, softmax
from .assignment import Matching, log_ratios
from .base import Hypothesis, Query, Step
from .moving_mixture import MixtureModel, MovingMixture, Registration

# A KL weight that holds the class shares all but exactly, and still leaves a plan for any labels.
EXACT = 1e3


@dataclass(frozen=True)
class Clusters(MixtureModel):
    """The mixture refitted to the batch by the transport step, with the other models as a prior.

    Attributes
    ----------
    prior : the weights of the models whose mean is that prior.
    offsets, temperature, reg : the transport step's, which extend its plan to new rows.
    balance : the discounted evidence that batches have exactly the source's class priors.
    """

    name = "clusters"
    reason = "the classes were matched to the batch's own clusters"

    prior: dict[str, float]
    offsets: NDArray
    temperature: float
    reg: float
    balance: float

    @classmethod
    def fit(cls, step: Step) -> Hypothesis:
        source, settings, last = step.source, step.settings, step.last.models.get(cls.name)
        incumbents = _incumbents(step)
        voters = {"no drift": 1, "zero and gain": 1, MovingMixture.name: 1, "retrained": 3.0}
        if not step.labelled.any():
            # It may have gone stale, so it now counts only as far as it has earned.
            voters["retrained"] *= step.last.belief.weights.get("retrained", 0.0)
        prior = normalised(
            {n: w + 3 * incumbents.get(n, 0) for n, w in voters.items() if n in step.hypotheses}
        )
        anchored = {name: weight for name, weight in prior.items() if name != MovingMixture.name}
        proba = step.held_out(anchored)
        guesses = [log_ratios(proba / sum(anchored.values()), source.shares)]
        if registration := Registration.of(step):
            m_step, start = registration.m_step, registration.fit
            guesses.append(start.log_likelihoods / settings.temperature)
            proba += prior[MovingMixture.name] * registration.proba
        else:
            m_step = MStep(source.mixture, step.points)
            start = m_step.at(source.mixture.means)

        if step.labelled.any() and "retrained" in step.hypotheses:
            guesses.append(log_ratios(step.query.proba("retrained"), source.shares))
        log_prior = log_ratios(proba, source.shares)
        matching = Matching(step, m_step, log_prior)
        exact, relaxed = (matching.best(start, guesses, r) for r in (EXACT, settings.relaxation))
        balance = exact.objective - relaxed.objective + settings.balance_bonus
        balance += settings.persistence * last.balance if isinstance(last, cls) else 0
        fit, assignment, _ = exact if balance > 0 else relaxed

        shares = smoothed_shares(assignment.proba, source.shares)
        # Refitting gains this much without any drift, until the track has seen a few batches.
        optimism = source.optimism / 2 * settings.persistence**step.last.momentum.n_moves
        overlap = 1 - softmax(fit.log_likelihoods + np.log(shares)).max(axis=1).mean()
        model = cls(
            fit.mixture, prior, assignment.offsets, settings.temperature, step.solver.reg, balance
        )
        return Hypothesis(
            model,
            fit.evidence(shares) - settings.misfit_penalty - optimism,
            held_out=model._proba(fit.log_likelihoods, log_prior),
            mixture=fit.mixture,
            hedge=_hedge(step, overlap, incumbents),
            figures=assignment.figures,
        )

    def proba(self, query: Query) -> NDArray:
        log_prior = log_ratios(query.combined(self.prior), query.source.shares)
        return self._proba(self.mixture.log_likelihoods(query.points), log_prior)

    def _proba(self, log_likelihoods: NDArray, log_prior: NDArray) -> NDArray:
        """The plan, extended to new rows and tempered, since it is overconfident."""
        scores = floored(log_likelihoods / self.temperature + log_prior)
        return softmax((scores / self.reg + self.offsets) / self.temperature)


def _incumbents(step: Step) -> dict[str, float]:
    """The weights of the drift models to fall back on, which sum to 1.

    The moving mixture and the recalibration have their recent posterior. The rest goes to a model
    that keeps the source's rule.
    """
    weights = {
        name: step.last.belief.support.get(name, 0.0)
        for name in (MovingMixture.name, "zero and gain")
        if name in step.hypotheses
    }
    rule = next(n for n in ("covariate shift", "zero and gain", "no drift") if n in step.hypotheses)
    weights[rule] = weights.get(rule, 0.0) + max(1 - sum(weights.values()), 0.0)
    return weights


def _hedge(step: Step, overlap: float, incumbents: dict[str, float]) -> dict[str, float]:
    """The fractions of the clusters model's weight that go to other models.

    A batch that no simpler model explains is no proof that its clusters are the classes. So the
    prediction is shrunk toward the `incumbents`. It leaves them only as far as the classifier's
    expected error exceeds the clusters' own `overlap`, the batch has enough rows, and the source's
    classes were clusters.
    """
    source, settings = step.source, step.settings
    tolerated = settings.tolerated_error + settings.overlap_penalty * overlap
    odds = (source.ensemble.uncertainty(step.query.rows) / tolerated) ** 4
    ample = (len(step) / (settings.rows_per_dimension * step.points.shape[1])) ** 2
    need = odds / (1 + odds) * ample / (1 + ample)
    trust = settings.cluster_odds / (1 + settings.cluster_odds)
    trust /= 1 + (source.mixture_loss / settings.tolerated_error) ** 2
    recalibrated = need * (1 - trust) / 2 * ("zero and gain" in step.hypotheses)
    hedge = {name: (1 - need * trust - recalibrated) * w for name, w in incumbents.items()}
    if recalibrated:
        hedge["zero and gain"] += recalibrated
    return hedge
