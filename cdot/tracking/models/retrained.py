"""The classifier has learned from the labels that came with the batches."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..classifier import N_TREES, Ensemble, Labelled
from ..sampling import stratified_sample
from ..source import Source
from .base import TRIAL_ROWS, DriftModel, Hypothesis, Query, Step


@dataclass(frozen=True)
class Retrained(DriftModel):
    """A forest and logistic regression, refitted on the source and the latest labels.

    `taught` are those labelled rows, whose weights decay as newer ones come. The model has no
    density for the rows, so its evidence is -inf, and only labels can give it weight.
    """

    name = "retrained"
    reason = "the classifier has learned from the labels given"

    taught: Labelled
    ensemble: Ensemble

    @classmethod
    def fit(cls, step: Step) -> Hypothesis | None:
        source, last = step.source, step.last.models.get(cls.name)
        assert last is None or isinstance(last, cls)
        if not step.labelled.any():
            return Hypothesis(last, -np.inf) if last else None
        encode, rows = source.ensemble.encoding, step.query.rows[step.labelled.nonzero()[0]]
        weights = np.full(len(rows), float(step.settings.label_weight))
        taught = Labelled(encode(rows.values), step.known[step.labelled], weights)
        if last:
            older = replace(last.taught, weights=step.settings.persistence * last.taught.weights)
            taught = (taught + older)[: max(len(source.labels), len(rows))]
        # Where the rule itself has changed, the source's rows would outvote the labels.
        holds = np.average(
            source.ensemble.encoded_proba(taught.features).argmax(axis=1) == taught.labels,
            weights=taught.weights,
        )
        share = max(holds, 0.1) ** 4
        size = round(share * len(source.labels))
        original = _thinned(source, share, min(size, TRIAL_ROWS) if step.is_trial else size)
        ensemble = source.ensemble.retrained(original + taught, 25 if step.is_trial else N_TREES)
        return Hypothesis(cls(taught, ensemble), -np.inf)

    def proba(self, query: Query) -> NDArray:
        return self.ensemble.proba(query.rows)


def _thinned(source: Source, share: float, size: int) -> Labelled:
    """A subsample of `size` rows, with `share` of the source's total weight.

    Lowering the weights alone would fail, since a fully grown tree fits every row.
    """
    kept = stratified_sample(source.labels, size, np.random.default_rng(0))
    labels = source.labels[kept]
    weights = share * len(source.labels) * (source.shares / np.bincount(labels))[labels]
    return Labelled(source.ensemble.encoding(source.values[kept]), labels, weights)
