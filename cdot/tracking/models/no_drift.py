"""The batch is a fresh sample of the source."""

from dataclasses import dataclass

import numpy as np

from ..probability import log_sum_exp
from .base import DriftModel, Hypothesis, Step


@dataclass(frozen=True)
class NoDrift(DriftModel):
    """The evidence is the mean of ``log Σ_c π_c q(x | c)``, under the source's priors π and q."""

    name = "no drift"
    reason = "the batch looks like the source"

    @classmethod
    def fit(cls, step: Step) -> Hypothesis:
        return Hypothesis(cls(), log_sum_exp(step.unmoved + np.log(step.source.shares)).mean())
