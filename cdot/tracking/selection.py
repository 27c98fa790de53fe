"""Choose the scaling and the form of the mixture by cross-validation on the source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .mixture import Mixture, normalise, rows_for_a_covariance
from .space import Space, share_units

N_FOLDS = 4
RIDGES = (0.003, 0.02, 0.1, 0.5, 2.0)
PARTS = (1, 2, 4, 8)
MAX_PARTS = 64
# Logarithms must gain this much log-likelihood a column: they distort a drift that is additive.
LOGARITHM_PRICE = 0.1


@dataclass(frozen=True)
class Form:
    """One candidate: a scaling, and the shape of the mixture."""

    shared_scale: bool = False
    logarithmic: bool = False
    n_parts: int = 1
    ridge: float = 0.02
    tied: bool = True

    def mixture(self, points: NDArray, labels: NDArray) -> Mixture:
        return Mixture.fit(points, labels, self.n_parts, self.ridge, self.tied)


@dataclass(frozen=True)
class Trial:
    """Each row's held-out Brier loss and log-likelihood under one form."""

    losses: NDArray
    log_likelihoods: NDArray


def folds(labels: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Stratified masks of training and held-out rows. A class's only row is always trained on."""
    fold = np.empty(len(labels), dtype=int)
    fold[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % N_FOLDS
    alone = np.bincount(labels)[labels] == 1
    for held_out in np.unique(fold):
        yield (fold != held_out) | alone, fold == held_out


def choose_form(rows: NDArray, labels: NDArray) -> tuple[Form, Space]:
    """Settle one choice at a time: by accuracy, and where that ties, by likelihood.

    Likelihood says little about a covariance that has too few rows behind it, or about columns
    that are bounded like pixels. There a tie goes to the more regular form instead.
    """

    @cache
    def embedded(shared_scale: bool, logarithmic: bool) -> tuple[Space, NDArray]:
        space = Space.fit(rows, shared_scale=shared_scale, logarithmic=logarithmic)
        return space, space.embed(rows)

    @cache
    def trial(form: Form) -> Trial:
        space, points = embedded(form.shared_scale, form.logarithmic)
        result = _cross_validate(form, points, labels)
        offset = space.log_jacobian(rows) - LOGARITHM_PRICE * (space.knees > 0).sum()
        return replace(result, log_likelihoods=result.log_likelihoods + offset)

    def best_of(forms: list[Form], by_likelihood: bool = True) -> Form:
        return forms[_simplest_of_the_best([trial(form) for form in forms], by_likelihood)]

    def best(form: Form, name: str, values: Sequence[Any], by_likelihood: bool = True) -> Form:
        return best_of([replace(form, **{name: value}) for value in values], by_likelihood)

    alike = share_units(rows)
    form = best(Form(), "shared_scale", (alike, not alike), by_likelihood=not alike)
    if not (form.shared_scale and alike):
        form = best_of([form, Form(logarithmic=True)])
    points = embedded(form.shared_scale, form.logarithmic)[1]
    counts = np.bincount(labels)
    ample = counts.mean() >= rows_for_a_covariance(points) - 5
    most_parts = min(counts.max() // rows_for_a_covariance(points), MAX_PARTS // len(counts))
    part_counts = [n for n in PARTS if n == 1 or n < 2 * most_parts]
    for _ in range(2):
        isotropic = form.shared_scale and not ample
        form = best(form, "ridge", RIDGES[::-1] if isotropic else RIDGES, not isotropic)
        form = best(form, "tied", (True, False), ample)
        # k-means cuts classes along whatever is widest, so the scaling decides what parts can do.
        scales = (form.shared_scale, not form.shared_scale)[: 1 + (most_parts > 1)]
        form = best_of(
            [replace(form, shared_scale=s, n_parts=n) for s in scales for n in part_counts]
        )
    return form, embedded(form.shared_scale, form.logarithmic)[0]


def _cross_validate(form: Form, points: NDArray, labels: NDArray) -> Trial:
    losses, log_likelihoods = np.empty((2, len(labels)))
    for train, test in folds(labels):
        mixture = form.mixture(points[train], labels[train])
        log_joint = mixture.log_joint(points[test])
        proba = mixture.membership @ normalise(log_joint)[0]
        truth = np.eye(len(proba))[:, labels[test]]
        losses[test] = ((proba - truth) ** 2).sum(axis=0) / 2
        log_likelihoods[test] = normalise(log_joint + mixture.barrier(labels[test]))[1]
    return Trial(losses, log_likelihoods)


def _simplest_of_the_best(trials: list[Trial], by_likelihood: bool) -> int:
    tied = _close_to_least({index: trial.losses for index, trial in enumerate(trials)}, 0.005)
    if by_likelihood:
        tied = _close_to_least({index: -trials[index].log_likelihoods for index in tied}, 0.025)
    return tied[0]


def _close_to_least(losses: dict[int, NDArray], margin: float) -> list[int]:
    """The keys whose mean loss is within a paired standard error and `margin` of the least."""
    least = min(losses.values(), key=np.mean)
    return [
        key
        for key, loss in losses.items()
        if (loss - least).mean() <= (loss - least).std() / np.sqrt(len(least)) + margin
    ]
