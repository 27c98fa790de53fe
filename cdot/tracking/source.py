"""Everything that the labelled source teaches."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .calibration import quantiles
from .experts import Experts
from .mixture import FORBIDDEN, LEAST_GAP, Mixture, normalise
from .sampling import is_tame_in_source, stratified_sample
from .selection import Form, choose_form, folds
from .space import Space

# Classes show in unlabelled rows if the density between them is below this share of their peaks'.
MAX_VALLEY = 0.9
# A log-odds between rival classes that counts as plain. Larger ones are overconfidence.
PLAIN_MARGIN = 20.0
# The final mixture is fitted on up to this many numbers.
MIXTURE_ENTRIES = 2**21


@dataclass(frozen=True)
class Source:
    """A bounded summary of the source, its models, and how they fared on held-out rows.

    Attributes
    ----------
    rows, labels : the summary, in the user's units.
    mixture : weighted by the class shares of the whole source.
    quantiles : of each column, in the whole source.
    distinct : whether the mixture tells the classes apart.
    valley : how many rows have been seen halfway between rival parts, and at the parts' means.
    temperature : what to divide log-likelihoods by before weighing them against priors.
    usual_misfit, misfit_spread : `misfits` of held-out rows: the mean by class, and the spread.
    error : the experts' held-out error rate.
    """

    rows: NDArray
    labels: NDArray
    space: Space
    mixture: Mixture
    experts: Experts
    quantiles: NDArray
    distinct: bool
    valley: NDArray
    temperature: float
    usual_misfit: NDArray
    misfit_spread: NDArray
    error: float

    @classmethod
    def fit(cls, rows: NDArray, labels: NDArray, max_rows: int, rng: np.random.Generator) -> Self:
        summary, summary_labels = _sample(rows, labels, max_rows, rng)
        tame = is_tame_in_source(summary, summary_labels)
        tame_labels = summary_labels[tame]
        form, space = choose_form(summary[tame], tame_labels)
        features = space.standardise(summary[tame])
        points = space.project(features)
        proba, misfit, margins, crossings = _held_out(form, points, tame_labels)
        experts, error = Experts.fit(features, points, tame_labels, proba)

        if len(rows) > max_rows:
            # Means and covariances take no more room for having seen more rows.
            size = max(max_rows, MIXTURE_ENTRIES // rows.shape[1])
            more, more_labels = _sample(rows, labels, size, rng)
            tame = is_tame_in_source(more, more_labels)
            mixture = form.mixture(space.embed(more[tame]), more_labels[tame])
        else:
            mixture = form.mixture(points, tame_labels)
        usual = np.array([misfit[:, tame_labels == c].mean(axis=1) for c in range(proba.shape[1])])
        return cls(
            rows=summary,
            labels=summary_labels,
            space=space,
            mixture=_in_proportion(mixture, np.bincount(labels), np.bincount(tame_labels)),
            experts=experts,
            quantiles=quantiles(rows[stratified_sample(np.zeros(len(rows)), max_rows, rng)]),
            distinct=mixture.gap > LEAST_GAP and _is_accurate(proba, tame_labels),
            valley=_valley(crossings),
            temperature=max(1.0, float(np.median(margins)) / PLAIN_MARGIN),
            usual_misfit=usual,
            misfit_spread=(misfit - usual[tame_labels].T).std(axis=1),
            error=error,
        )

    @property
    def clustered(self) -> bool:
        """Whether valleys part the classes. If not, no batch can show where a boundary has gone.

        Both rival parts feed the density halfway between them.
        """
        halfway, at_mean = self.valley
        return self.distinct and bool(2 * (halfway + np.sqrt(halfway)) < MAX_VALLEY * (at_mean + 1))

    def having_seen(self, points: NDArray) -> Self:
        """A small source may be too few rows to show its valleys. Unlabelled ones count as well."""
        mixture = self.mixture
        # Many small parts find dips in any cloud, given enough rows.
        if self.clustered or not self.distinct or mixture.has_split_classes:
            return self
        points = points - points.mean(axis=0) + mixture.weights @ mixture.means
        crossings = _crossings(mixture, points, mixture.log_joint(points).argmax(axis=0))
        return replace(self, valley=self.valley + _valley(crossings))

    def proba(self, rows: NDArray, shift: NDArray, weights: NDArray) -> NDArray:
        """Class probabilities of rows that have only shifted, with parts in the given shares."""
        features = self.space.standardise(rows) - self.space.lift(shift)
        mixture, points = self.mixture, self.space.project(features)
        # The experts learned from the summary, where rare classes have more than their share.
        learned = mixture.counts / mixture.counts.sum()
        log_densities = mixture.scorer(points)(mixture.means)[0]
        shares = normalise(log_densities + np.log(learned)[:, None])[0]
        proba = self.experts.proba(features, points, shares.T @ mixture.membership.T)
        proba *= (mixture.membership @ weights) / (mixture.membership @ learned)
        return proba / proba.sum(axis=1, keepdims=True)

    def excess_misfit(
        self, points: NDArray, distances: NDArray, parts: NDArray
    ) -> tuple[NDArray, NDArray]:
        """How much worse than held-out rows the points fit their parts, and the standard error."""
        usual = self.usual_misfit[self.mixture.labels[parts]].T
        excess = (misfits(self.mixture, points, distances, parts) - usual).mean(axis=1)
        return excess, self.misfit_spread * np.sqrt(1 / len(points) + 1 / len(self.labels))


def misfits(mixture: Mixture, points: NDArray, distances: NDArray, parts: NDArray) -> NDArray:
    """Each row's log squared distance from its part: in all directions, and between the parts.

    The second finds a drift across the class boundaries that many idle columns would hide.
    """
    overall = distances[parts, np.arange(len(points))]
    centres = (mixture.means - mixture.means.mean(axis=0)) @ mixture.whitener
    between = np.linalg.svd(centres, full_matrices=False)[2][: len(centres) - 1]
    offsets = (points - mixture.means[parts]) @ (mixture.whitener @ between.T)
    return np.log1p([overall, (offsets**2).sum(axis=1)])


def _sample(
    rows: NDArray, labels: NDArray, size: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    chosen = stratified_sample(labels, size, rng)
    return rows[chosen].astype(np.float64), labels[chosen]


def _in_proportion(mixture: Mixture, in_source: NDArray, in_summary: NDArray) -> Mixture:
    """Weighted by the class counts of the source, and counted by those of the summary."""
    within = mixture.weights / (mixture.membership @ mixture.weights)[mixture.labels]
    weights = within * in_source[mixture.labels] / in_source.sum()
    return replace(mixture, weights=weights, counts=within * in_summary[mixture.labels])


def _held_out(form: Form, points: NDArray, labels: NDArray) -> tuple[NDArray, ...]:
    """Each row's class probabilities, misfits, margin and crossing, from the other folds."""
    proba = np.empty((len(labels), labels.max() + 1))
    misfit, (margins, crossings) = np.empty((2, 2, len(labels)))
    for train, test in folds(labels):
        mixture = form.mixture(points[train], labels[train])
        log_densities, distances = mixture.scorer(points[test])(mixture.means)
        log_joint = log_densities + np.log(mixture.weights)[:, None]
        parts = log_joint.argmax(axis=0)
        proba[test] = (mixture.membership @ normalise(log_joint)[0]).T
        misfit[:, test] = misfits(mixture, points[test], distances, parts)
        margins[test] = _margins(mixture, log_joint)
        crossings[test] = _crossings(mixture, points[test], parts)
    return proba, misfit, margins, crossings


def _margins(mixture: Mixture, log_joint: NDArray) -> NDArray:
    """The log-odds of each row's best part against the best part of another class."""
    own_class = mixture.labels[:, None] == mixture.labels[log_joint.argmax(axis=0)]
    return log_joint.max(axis=0) - (log_joint - FORBIDDEN * own_class).max(axis=0)


def _crossings(mixture: Mixture, points: NDArray, parts: NDArray) -> NDArray:
    """Where each row lies on the way from its part (0) to that part's nearest rival (1)."""
    rivals, gaps = mixture.nearest_rivals
    ways = (mixture.means[rivals] - mixture.means)[parts] @ mixture.whitener
    offsets = (points - mixture.means[parts]) @ mixture.whitener
    return (offsets * ways).sum(axis=1) / (gaps[parts] ** 2 + 1e-12)


def _valley(crossings: NDArray) -> NDArray:
    return np.array([(np.abs(crossings - place) < 0.15).sum() for place in (0.5, 0.0)])


def _is_accurate(proba: NDArray, labels: NDArray) -> bool:
    """Whether the mixture makes under half the errors of always naming the commonest class."""
    errors = (proba.argmax(axis=1) != labels).sum()
    return bool(errors < (len(labels) - np.bincount(labels).max()) / 2)
