"""Everything that is learned from the labelled source."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from . import selection
from .classifier import Ensemble, Labelled, UserClassifier
from .features import Encoding, Rows
from .mixture import Mixture
from .monitor import Baseline
from .probability import reweighted, softmax
from .sampling import Quantiles, distinct_rows, stratified_sample
from .settings import Settings
from .space import Space

RARE_GAPS = 0.02


@dataclass(frozen=True)
class Source:
    """A bounded sample of the source, its models, and how they fared on held-out rows.

    Attributes
    ----------
    values, labels : the sample, in the user's units. Rare classes have more than their share.
    shares : (classes,) the class priors of the whole source.
    is_named : whether the user named the drifting columns, which are those of `space`.
    optimism : the mixture's mean log-likelihood on its own rows, less that on held-out ones.
    mixture_loss : the mixture's Brier loss when it is left to find the classes without labels.
    baseline : how the ensemble fared on held-out rows.
    user_classifier : if there is one, it answers in place of the ensemble.
    """

    values: NDArray
    labels: NDArray
    shares: NDArray
    space: Space
    is_named: bool
    mixture: Mixture
    ensemble: Ensemble
    optimism: float
    mixture_loss: float
    baseline: Baseline
    user_classifier: UserClassifier | None = None

    @classmethod
    def fit(
        cls,
        values: NDArray,
        labels: NDArray,
        *,
        is_category: NDArray,
        drifting: NDArray | None,
        max_rows: int,
        settings: Settings,
        seed: int,
        shares: NDArray | None = None,
        encoding: Encoding | None = None,
    ) -> Self:
        """`shares` are the class priors, if the rows are a stratified sample."""
        shares = np.bincount(labels) / len(labels) if shares is None else shares
        # Models whose size does not grow with their rows learn from more than are kept.
        size = np.clip(2**22 // values.shape[1], max_rows, 20 * max_rows)
        many = stratified_sample(labels, size, np.random.default_rng(seed))
        distinct, repeats = np.arange(len(many)), np.ones(len(many))
        # A copied row would be found on both sides of a cross-validation. Rows of nothing but flags
        # and codes are alike by chance, and are no copies.
        if len(selection.measurements(values[many[:: 1 + len(many) // 5000]], is_category, None)):
            distinct, repeats = distinct_rows(values[many], labels[many])
        values, labels = values[many[distinct]].astype(float), labels[many[distinct]]
        encoding = encoding or Encoding.fit(values, is_category)
        data = Labelled(encoding(values), labels, repeats / repeats.mean())
        ensemble, kept, baseline = Ensemble.fit(encoding, data, shares, max_rows, seed)

        sample = values[kept], labels[kept]
        columns = selection.measurements(values[kept], is_category, drifting)
        space = selection.choose_space(*sample, columns, settings)
        clean = selection.clean_points(space, *sample)
        form, trial = selection.choose_form(*clean, settings)
        mixture = Mixture.fit(*selection.clean_points(space, values, labels), **form)
        return cls(
            *sample,
            shares,
            space,
            is_named=drifting is not None,
            mixture=replace(mixture, counts=mixture.counts * len(kept) / len(values)),
            ensemble=ensemble,
            optimism=trial.optimism * len(kept) / len(values),
            mixture_loss=selection.self_trained_loss(*clean, shares, **form),
            baseline=baseline,
        )

    def answers(self, rows: Rows) -> NDArray:
        """(rows, classes) probabilities, from the user's classifier or else from ours."""
        theirs = self.user_classifier
        if theirs and (gaps := self.gaps(rows.values)).any():
            # It never met such a gap, and may refuse one.
            encoding = self.ensemble.encoding
            has_gap = gaps[:, encoding.numeric].any(axis=0)
            columns = encoding.numeric[has_gap]
            filled = np.where(gaps[:, columns], encoding.centres[has_gap], rows.values[:, columns])
            rows = rows.replacing(columns, filled)
        if not (theirs and theirs.added):
            return (theirs or self.ensemble).proba(rows)
        proba, met = self.ensemble.proba(rows), np.delete(np.arange(len(self.shares)), theirs.added)
        proba[:, met] = theirs.proba(rows) * proba[:, met].sum(axis=1, keepdims=True)
        return proba

    def codes(self, proba: NDArray) -> NDArray:
        return self.user_classifier.codes(proba) if self.user_classifier else proba.argmax(axis=1)

    def retreat(self, values: NDArray, labels: NDArray) -> float:
        """How much nearer the boundary a class's rows are than in the source, in deviations."""
        usual, deviation = self._margins
        counts = np.bincount(labels, minlength=len(usual))
        seen = np.bincount(labels, self.ensemble.margins(values, labels), len(usual))
        retreats = (usual - seen / np.maximum(counts, 1)) / deviation
        return float(np.average(np.clip(retreats, 0, 3), weights=counts))

    def gaps(self, values: NDArray) -> NDArray:
        """The missing cells, in columns where the source had too few to learn from."""
        missing = np.isnan(values)
        return missing & self._is_complete if missing.any() else missing

    def in_shares(self, answers: NDArray, shares: NDArray) -> NDArray:
        """Probabilities under the class priors `shares`: Bayes' rule, tempered as they are."""
        return reweighted(answers, (shares / self.shares) ** (1 / self.ensemble.sharpness))

    def embed(self, values: NDArray, mixture: Mixture, draw: bool = False) -> NDArray:
        """A missing cell takes the mean of the components that the row's other cells point to.

        With `draw` it is sampled from them, since a fit would take filled-in means for a cluster.
        """
        scaled = self.space.scaled(values)
        if (missing := np.isnan(scaled)).any():
            means, seen = self.space.lift(mixture.means), np.where(missing, 0, scaled)
            variances = (self.space.lift(np.linalg.inv(mixture.whitener)) ** 2).sum(axis=0) + 1e-6
            logits = seen @ (means / variances).T - ~missing @ (means**2 / variances).T / 2
            filled = softmax(logits) @ means
            if draw:
                rng = np.random.default_rng(0)
                filled = means[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
                filled += rng.standard_normal(filled.shape) * np.sqrt(variances)
            scaled = np.where(missing, filled, scaled)
        return self.space.project(scaled)

    def familiar(self, readings: NDArray) -> NDArray:
        """Corrected readings of the tracked columns, brought within what a classifier has met.

        The user's may encode whole numbers as categories, so it gets none that the source lacked.
        """
        readings = np.clip(readings, *self._ranges)
        for position, seen in self._whole_numbers.items() if self.user_classifier else ():
            column = readings[:, position]
            nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, column)]
            readings[:, position] = np.where(np.isnan(column), np.nan, nearest)
        return readings

    def mixture_of(self, readings: NDArray) -> Mixture:
        """The mixture that the source would have had, with these in its tracked columns."""
        values = Rows(self.values).replacing(self.space.columns, readings).values
        points = selection.embed_labelled(self.space, values, self.labels)
        return self.mixture.refitted(points, self._responsibilities)

    @cached_property
    def row_weights(self) -> NDArray:
        """They put the sample's classes in their true shares, and average 1."""
        return (self.shares / np.bincount(self.labels))[self.labels] * len(self.labels)

    @cached_property
    def marginal(self) -> Mixture:
        """The rows' density as one component, which knows nothing of classes."""
        points = selection.embed_labelled(self.space, self.values, self.labels)
        weights = self._responsibilities.sum(axis=1) * self.row_weights
        one = replace(self.mixture, labels=np.zeros(1, int)).refitted(points, weights[:, None])
        ridge = one.ridge * self.mixture.pooled.trace() / (one.pooled.trace() + 1e-12)
        return replace(one, individuality=1.0, ridge=ridge)

    def quantiles(self, shares: NDArray) -> NDArray:
        """Those that the tracked columns would have, with the classes in these shares."""
        weights = (shares / np.bincount(self.labels))[self.labels]
        return self._quantiles(weights)

    @cached_property
    def _margins(self) -> tuple[NDArray, float]:
        margins = self.ensemble.margins(self.values, self.labels)
        means = np.bincount(self.labels, margins) / np.bincount(self.labels)
        return means, float((margins - means[self.labels]).std()) + 1e-6

    @cached_property
    def _is_complete(self) -> NDArray:
        is_complete = np.isnan(self.values).mean(axis=0) < RARE_GAPS
        if self.user_classifier:
            # Its categories are in the user's own words, which the source does not keep.
            is_complete &= np.isin(np.arange(len(is_complete)), self.ensemble.encoding.numeric)
        return is_complete

    @cached_property
    def _quantiles(self) -> Quantiles:
        return Quantiles(self.values[:, self.space.columns])

    @cached_property
    def _responsibilities(self) -> NDArray:
        """(rows, components). An outlier has none."""
        points = selection.embed_labelled(self.space, self.values, self.labels)
        inliers = selection.labelled_inliers(points, self.labels)
        return self.mixture.responsibilities(points, self.labels) * inliers[:, None]

    @cached_property
    def _ranges(self) -> tuple[NDArray, NDArray]:
        readings = self.values[:, self.space.columns]
        return np.fmin.reduce(readings), np.fmax.reduce(readings)

    @cached_property
    def _whole_numbers(self) -> dict[int, NDArray]:
        columns = (column[~np.isnan(column)] for column in self.values[:, self.space.columns].T)
        return {k: np.unique(column) for k, column in enumerate(columns) if not (column % 1).any()}
