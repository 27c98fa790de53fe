"""The transport step: assign a batch's rows to the classes, and refit the classes to them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, rel_entr

from ..coupling import Assignment
from ..em import Fit, MStep
from ..probability import softmax
from .base import Step


class Match(NamedTuple):
    fit: Fit
    assignment: Assignment
    objective: float


@dataclass(frozen=True)
class Matching:
    """Block coordinate ascent, over a plan P (rows, classes) and a mixture q, on

        Σ P_ic (log q(x_i | c) / temperature + log_prior_ic) + H(P) − ρ KL(Pᵀ1 ‖ class priors)

    The update of P is semi-relaxed entropic transport (Chizat et al. 2018), and that of q is an
    M-step.
    """

    step: Step
    m_step: MStep
    log_prior: NDArray

    def best(self, start: Fit, guesses: list[NDArray], relaxation: float) -> Match:
        """From the best of several first `guesses` at the scores, with ρ = `relaxation`.

        The means settle before the covariances move, which would lock early mistakes in.
        """
        plans = [self._assign(scores, relaxation) for scores in guesses]
        distinct = {plan.proba.argmax(axis=1).tobytes(): plan for plan in plans}.values()
        matches = [self._ascend(start, plan, relaxation, reshape=False) for plan in distinct]
        fit, plan, _ = max(matches, key=lambda match: match.objective)
        return self._ascend(fit, plan, relaxation, reshape=True)

    def _ascend(self, fit: Fit, plan: Assignment, relaxation: float, reshape: bool) -> Match:
        settings, shares = self.step.settings, self.step.source.shares
        for _ in range(5):
            weights, before = fit.weights(plan.proba), plan.proba
            if reshape:
                fit = self.m_step.reshape(fit, weights, settings.memory)
            else:
                fit = self.m_step.move(fit, weights)
            scores = fit.log_likelihoods / settings.temperature + self.log_prior
            plan = self._assign(scores, relaxation)
            if np.abs(plan.proba - before).sum() < 0.01 * len(scores):
                break
        proba = plan.proba
        value = (proba * (scores + np.log(shares)) + entr(proba)).sum(axis=1).mean()
        value += settings.label_trust * self.step.label_fit(softmax(scores + plan.offsets))
        divergence = rel_entr(proba.mean(axis=0), shares).sum()
        return Match(fit, plan, float(value - settings.shares_penalty * divergence))

    def _assign(self, scores: NDArray, relaxation: float) -> Assignment:
        step, shares = self.step, self.step.source.shares
        if "transport" in step.settings.without:
            offsets = np.log(shares)
            return Assignment(softmax(scores + step.barrier + offsets), offsets, {})
        return step.solver.assign(scores, step.barrier, shares, relaxation)


def log_ratios(proba: NDArray, shares: NDArray) -> NDArray:
    """A classifier's evidence for each class, bounded since any of its answers may be wrong."""
    return np.log((proba + 0.01) / (shares + 0.01))
