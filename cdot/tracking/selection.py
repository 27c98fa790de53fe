"""Choose the tracked space and the form of the mixture, by cross-validation on the source."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .em import MStep
from .mixture import Mixture, affordable_components
from .probability import brier_losses, softmax
from .sampling import folds, is_inlier, robust_moments, stratified_sample, winsorised
from .settings import Settings
from .space import Space, fit_warp

# A column with no more distinct values than this, each several times over, is a flag or a code.
FEW_VALUES = 10
CHOICES = {
    "n_components": (1, 2, 4, 8),
    "ridge": (0.003, 0.02, 0.1, 0.5),
    "individuality": (0.1, 0.8),
}


class Trial(NamedTuple):
    """One form of mixture on held-out rows. `optimism` is how much better it fits its own rows."""

    brier_loss: float
    log_likelihood: float
    optimism: float


def measurements(values: NDArray, is_category: NDArray, drifting: NDArray | None) -> NDArray:
    """The columns to track: the named ones that vary, or else all but flags and codes."""
    n_distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1
    if drifting is not None:
        return drifting[n_distinct[drifting] > 1]
    return np.flatnonzero(~is_category & (n_distinct > np.clip(len(values) // 4, 1, FEW_VALUES)))


def embed_labelled(space: Space, values: NDArray, labels: NDArray) -> NDArray:
    """Points, with each missing cell at its class's mean."""
    scaled = space.scaled(values)
    if (missing := np.isnan(scaled)).any():
        means = [robust_moments(scaled[labels == c])[0] for c in range(labels.max() + 1)]
        scaled = np.where(missing, np.nan_to_num(means)[labels], scaled)
    return space.project(scaled)


def labelled_inliers(points: NDArray, labels: NDArray) -> NDArray:
    """A class that lies far off, or is spread far wider than the others, is no outlier."""
    medians = [np.median(points[labels == c], axis=0) for c in range(labels.max() + 1)]
    inliers = is_inlier(points, np.array(medians))
    return inliers | (np.bincount(labels, inliers) <= np.bincount(labels) / 2)[labels]


def clean_points(space: Space, values: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The inliers' points and labels."""
    points = embed_labelled(space, values, labels)
    inliers = labelled_inliers(points, labels)
    return points[inliers], labels[inliers]


def choose_space(values: NDArray, labels: NDArray, columns: NDArray, settings: Settings) -> Space:
    """Standardised, and warped if that is likelier; or by range, if that is more accurate."""
    plain = likeliest = Space.standardised(values, columns)
    if not len(columns):
        return plain
    if "warp" not in settings.without:
        some = stratified_sample(labels, 1000, np.random.default_rng(0))
        points, point_labels = clean_points(plain, values[some], labels[some])
        origins, knees, gain = fit_warp(winsorised(points), point_labels)
        if gain > settings.complexity_penalty:
            origins, knees = plain.centres + origins * plain.scales, knees * plain.scales
            likeliest = Space.standardised(values, columns, origins=origins, knees=knees)
    ranged = plain.by_range(values[labelled_inliers(embed_labelled(plain, values, labels), labels)])
    spaces = [space.reduced(values, settings.max_dimensions) for space in (likeliest, ranged)]
    form: dict[str, Any] = {
        "n_components": 1,
        "individuality": 0.5,
        "ridge": 0.25,
        "tail": settings.tail,
    }
    first, second = (cross_validate(*clean_points(s, values, labels), **form) for s in spaces)
    return spaces[int(second.brier_loss < first.brier_loss - 0.003)]


def choose_form(points: NDArray, labels: NDArray, settings: Settings) -> tuple[dict, Trial]:
    """The arguments of `Mixture.fit`, settled one at a time by held-out likelihood and accuracy."""
    d = points.shape[1]
    most = affordable_components(np.bincount(labels).max(), d)
    most *= "components" not in settings.without
    trial = cache(lambda **form: cross_validate(points, labels, **form))

    def score(form: dict[str, Any]) -> float:
        if form["n_components"] >= max(2 * most, 2):
            return -np.inf
        penalty = settings.complexity_penalty * np.log(form["n_components"])
        return trial(**form).log_likelihood / d - 10 * trial(**form).brier_loss - penalty

    form = {"n_components": 1, "ridge": 0.02, "individuality": 0.8, "tail": settings.tail}
    for name, options in CHOICES.items():
        form = max((form | {name: option} for option in options), key=score)
    return form, trial(**form)


def cross_validate(points: NDArray, labels: NDArray, **form: Any) -> Trial:
    losses, held_out = np.empty((2, len(labels)))
    log_shares = np.log(np.bincount(labels))
    for train, test in folds(labels):
        mixture = Mixture.fit(points[train], labels[train], **form)
        log_likelihoods = mixture.log_likelihoods(points[test])
        losses[test] = brier_losses(softmax(log_likelihoods + log_shares), labels[test])
        held_out[test] = log_likelihoods[np.arange(test.sum()), labels[test]]
    seen = mixture.log_likelihoods(points[train])[np.arange(train.sum()), labels[train]]
    return Trial(losses.mean(), held_out.mean(), max(seen.mean() - held_out.mean(), 0.0))


def self_trained_loss(points: NDArray, labels: NDArray, shares: NDArray, **form: Any) -> float:
    """The Brier loss of a mixture once EM, started from the labels, has run on without them.

    This tests the cluster assumption: where classes are not clusters, EM wanders away from them.
    """
    mixture, counts = Mixture.fit(points, labels, **form), np.bincount(labels)
    m_step, proba = MStep(mixture, points), np.eye(len(counts))[labels]
    fit = m_step.at(mixture.means)
    for _ in range(15):
        fit = m_step.reshape(fit, fit.weights(proba), memory=0.1)
        proba = softmax(fit.log_likelihoods + np.log(counts))
    return float(brier_losses(proba, labels) @ (shares / counts)[labels])
