"""The rows come from somewhere new, as in another season, but the source's rule still holds."""

from dataclasses import dataclass

import numpy as np

from ..em import MStep
from .base import DriftModel, Hypothesis, Step


@dataclass(frozen=True)
class CovariateShift(DriftModel):
    """p(x) changes and p(y | x) holds (Shimodaira 2000).

    Its density is one Student-t, fitted to the batch without regard to classes. So a model that
    moves the boundary wins only if the classes show as clusters in the unlabelled rows.
    """

    name = "covariate shift"
    reason = "nothing shows that the source's rule has changed"

    @classmethod
    def fit(cls, step: Step) -> Hypothesis | None:
        if step.source.is_named:
            return None
        marginal, whole = step.source.marginal, np.ones((len(step), 1))
        m_step = MStep(marginal, step.points)
        start = m_step.at(step.points.mean(axis=0)[None])
        moved = m_step.move(start, start.weights(whole))
        memory = step.settings.memory * len(step) / marginal.counts.sum()
        reshaped = m_step.reshape(moved, moved.weights(whole), memory)
        return Hypothesis(cls(), max(fit.evidence(np.ones(1)) for fit in (moved, reshaped)))
