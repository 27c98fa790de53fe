"""Label shift: each class looks as it did, but some have become commoner."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..probability import estimate_shares, log_sum_exp
from .base import DriftModel, Hypothesis, Query, Step


@dataclass(frozen=True)
class ClassShares(DriftModel):
    """p(x | y) holds, and the class priors are estimated by EM (Saerens et al. 2002).

    The classifier's probabilities are reweighted to the new priors, `shares`, by Bayes' rule.
    """

    name = "class shares"
    reason = "the classes look as they did, but their shares have changed"

    shares: NDArray

    @classmethod
    def fit(cls, step: Step) -> Hypothesis:
        shares = estimate_shares(step.unmoved, step.source.shares)
        evidence = log_sum_exp(step.unmoved + np.log(shares)).mean() - step.shares_cost
        return Hypothesis(cls(shares), evidence)

    def proba(self, query: Query) -> NDArray:
        return query.source.in_shares(query.answers, self.shares)
