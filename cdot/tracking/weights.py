"""The one rule that weighs the drift models."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from .models import Step
from .probability import normalised

# A model with less weight is left out of the prediction.
NEGLIGIBLE = 0.01
# The log-weight at which a model starts, against 0 for no drift.
NEWCOMER = -2.0


@dataclass(frozen=True)
class Belief:
    """The drift models' weights, by dynamic model averaging (Raftery et al. 2010).

    Attributes
    ----------
    log_weights : the log-posterior over the drift models.
    weights : each model's weight in the prediction, after `Hypothesis.hedge` has moved some.
    support : a running mean of each model's posterior, over the batches so far.
    label_fits, n_labels : discounted sums of each model's log-likelihood of the known labels, and
        of their number.
    staleness : the discounted sum of the log-likelihood that the retrained model loses by being
        one batch old.
    """

    log_weights: dict[str, float]
    weights: dict[str, float]
    support: dict[str, float] = field(default_factory=dict)
    label_fits: dict[str, float] = field(default_factory=dict)
    n_labels: float = 0.0
    staleness: float = 0.0

    @classmethod
    def in_model(cls, name: str) -> Self:
        return cls({name: 0.0}, {name: 1.0}, {name: 1.0})

    def after(self, step: Step) -> Self:
        """The weights after a batch of n rows, normalised from

        log w ← persistence · log w + min(n, evidence_rows) · (evidence − switching penalty)
                + label_trust · log-likelihood of the known labels
        """
        settings, names = step.settings, list(step.hypotheses)
        proba = [step.held_out(hypothesis.blend) for hypothesis in step.hypotheses.values()]
        n_rows = min(len(step), settings.evidence_rows)
        past = np.array([self.log_weights.get(name, NEWCOMER) for name in names])

        # A symmetric cloud that has turned looks like the source. Only its history can tell.
        labels = np.array([each.argmax(axis=1) for each in proba])
        relabelled = (labels[:, None] != labels).mean(axis=2)
        switching = settings.switching_penalty * relabelled**2 @ np.exp(log_softmax(past))
        evidence = np.array([hypothesis.evidence for hypothesis in step.hypotheses.values()])
        # The floor lets a model that one bad batch has ruled out come back at the next.
        past = np.maximum(past, -settings.switching_penalty * n_rows)
        log_weights = log_softmax(settings.persistence * past + n_rows * (evidence - switching))

        # Labels are replaced by newer labels faster than time alone wears them out.
        fade = settings.persistence ** (1 if step.labelled.any() else 1 / 3)
        n_labels = fade * self.n_labels + int(step.labelled.sum())
        unadapted = self.label_fits.get("no drift", 0.0)
        label_fits = fade * np.array([self.label_fits.get(name, unadapted) for name in names])
        label_fits += [step.label_fit(step.held_out({name: 1.0})) for name in names]
        staleness = fade * self.staleness + _staleness(step)
        weights = _passed_on(np.exp(log_weights), step)
        if n_labels:
            # No density can overrule labels: each model keeps a reserve for them to act on.
            reserve = np.where(np.isfinite(evidence), 0.1, 1.0) * n_labels / (n_labels + 10)
            # Half, since a rule that changed once looks like one that keeps changing.
            is_stale = np.isinf(evidence) & ~step.labelled.any()
            fits = settings.label_trust * (label_fits - is_stale * max(staleness, 0) / 2)
            weights = np.exp(_given_labels(weights, reserve, fits))
            log_weights = _given_labels(np.exp(log_weights), reserve, fits)

        posterior = dict(zip(names, np.exp(log_weights).tolist(), strict=True))
        faded = {name: settings.persistence * self.support.get(name, 0.0) for name in names}
        return type(self)(
            dict(zip(names, np.maximum(log_weights, -1e9).tolist(), strict=True)),
            normalised({n: w for n, w in zip(names, weights, strict=True) if w > NEGLIGIBLE}),
            {name: faded[name] + (1 - settings.persistence) * posterior[name] for name in names},
            dict(zip(names, label_fits.tolist(), strict=True)),
            n_labels,
            staleness,
        )

    @property
    def leader(self) -> str:
        return max(self.log_weights, key=self.log_weights.__getitem__)


def _staleness(step: Step) -> float:
    last = step.last.models.get("retrained")
    if last is None or not step.labelled.any():
        return 0.0
    return step.label_fit(step.held_out({last.name: 1.0})) - step.label_fit(last.proba(step.query))


def _given_labels(weights: NDArray, reserve: NDArray, fits: NDArray) -> NDArray:
    """Log-weights, given each model's log-likelihood of the labels, `fits`.

    A model that fits them better than the weighted mean first gains up to its `reserve` of weight.
    """
    lead = np.maximum(fits - weights @ fits, 0)
    return log_softmax(np.log(weights - reserve * np.expm1(-lead) + 1e-300) + fits)


def _passed_on(posterior: NDArray, step: Step) -> NDArray:
    names = list(step.hypotheses)
    blends = [[each.blend.get(name, 0.0) for name in names] for each in step.hypotheses.values()]
    return posterior @ blends
