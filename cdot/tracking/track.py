"""The default tracker: one immutable state, and the step that leads to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from . import gaps
from .classifier import UserClassifier
from .coupling import Solver
from .em import MStep
from .features import Rows
from .fitting import fit_models
from .format_1_rule import Rule
from .mixture import Mixture
from .models import MODELS, DriftModel, Query, Step
from .models.moving_mixture import MixtureModel, MovingMixture
from .monitor import Monitor, Profile, risks
from .monitor.accuracy import smoothed
from .monitor.alarm import JumpDetector
from .motion import Momentum
from .probability import sharpened, smoothed_shares
from .report import StepReport
from .sampling import is_inlier, stratified_sample
from .settings import Settings
from .source import Source
from .weights import Belief

# The moving mixture goes on from its own fit while it agrees with this fraction of the labels.
AGREEMENT = 0.8
# The label smoothing that is taken for chance, and is not applied to a user's classifier.
MIN_SMOOTHING = 0.02


@dataclass(frozen=True)
class Track:
    """The default tracker's state: the fitted drift models, their weights, and the class mixture.

    Attributes
    ----------
    models : the drift models as fitted to the latest batch, by name.
    belief : their weights.
    mixture, earlier_mixture : the class mixtures that the next step starts from, and that the
        latest one did.
    shares : (classes,) the class priors of the latest batch.
    monitor, detector : estimate the accuracy and raise alarms. They change no label.
    inherited : the rule of a model saved in format 1, which predicts until the next batch.
    """

    source: Source
    settings: Settings
    models: dict[str, DriftModel]
    belief: Belief
    mixture: Mixture
    earlier_mixture: Mixture
    momentum: Momentum
    shares: NDArray
    monitor: Monitor
    detector: JumpDetector
    inherited: Rule | None = None

    @classmethod
    def start(cls, source: Source, settings: Settings, columns: Profile) -> Self:
        """The track before any batch. `columns` are the statistics of the whole source."""
        mixture = source.mixture
        return cls(
            source,
            settings,
            {"no drift": MODELS["no drift"]()},
            Belief.in_model("no drift"),
            mixture,
            mixture,
            Momentum.none(mixture),
            source.shares,
            Monitor(source.baseline, columns, columns),
            JumpDetector.start(source),
        )

    @property
    def labels(self) -> NDArray:
        return self.source.labels

    @property
    def mapped(self) -> NDArray:
        return self.carry(Rows(self.source.values), self.source.labels).values

    @property
    def row_width(self) -> int:
        return self.source.values.shape[1] + sum(self.mixture.means.shape)

    @property
    def size(self) -> int:
        return 10 * self.mixture.covariances.size

    @property
    def classifier(self) -> object:
        return self.source.user_classifier and self.source.user_classifier.model

    def with_classifier(self, fitted: UserClassifier, given: object) -> Self:
        rule = self.inherited and self.inherited.with_classifier(given)
        return replace(self, source=replace(self.source, user_classifier=fitted), inherited=rule)

    def with_source_accuracy(self, accuracy: float) -> Self:
        baseline = replace(self.monitor.baseline, accuracy=accuracy)
        return replace(self, monitor=replace(self.monitor, baseline=baseline))

    def embed(self, rows: Rows) -> NDArray:
        """With the ensemble's indicators, so that rows which differ only in a category differ."""
        encoding = self.source.ensemble.encoding
        indicators = encoding(rows.values)[:, len(encoding.numeric) :]
        return np.c_[self.source.embed(rows.values, self.mixture), indicators]

    def proba(self, rows: Rows) -> NDArray:
        """Calibrated so that the batch's mean confidence is its estimated accuracy."""
        if self.inherited:
            return self.inherited(rows.values)
        # The user's classifier is left just as it is, until the smoothing is more than chance.
        smoothing = max(
            self.monitor.smoothing - MIN_SMOOTHING * bool(self.source.user_classifier), 0
        )
        return smoothed(self.posterior(rows), smoothing)

    def codes(self, rows: Rows) -> NDArray:
        if self.inherited:
            return self.inherited(rows.values).argmax(axis=1)
        return self.source.codes(self.posterior(rows))

    def interest(self, rows: Rows) -> NDArray:
        if self.detector.alarm:
            return np.ones(len(rows))
        return 1.1 - self.posterior(rows).max(axis=1)

    def carry(self, rows: Rows, labels: NDArray | None = None) -> Rows:
        return self._moved(rows, lambda model: model.carry(self.source, rows.values, labels))

    def carry_back(self, rows: Rows) -> Rows:
        return self._moved(rows, lambda model: model.carry_back(self.source, rows.values))

    def forecast(self) -> Self:
        """The mixtures move on by their momentum, if it has forecast well."""
        if not self.momentum.is_plausible:
            return self
        velocity, models = self.momentum.velocity, dict(self.models)
        for name, model in self.models.items():
            if isinstance(model, MixtureModel):
                models[name] = replace(model, mixture=_ahead(model.mixture, velocity))
        return replace(self, models=models, mixture=_ahead(self.mixture, velocity))

    def advance(self, rows: Rows, known: NDArray, solver: Solver) -> tuple[Self, StepReport]:
        """One step: fit each drift model to the batch's inliers, weigh them, update the mixture.

        `known` is (rows,): each row's class, or UNLABELLED. The prediction is the weighted mean of
        the drift models' probabilities, ``Σ_m w_m p_m(y | x)``.
        """
        source, points = self.source, self.source.embed(rows.values, self.mixture)
        inliers = is_inlier(points, np.vstack([self.mixture.means, np.median(points, axis=0)]))
        step = fit_models(self, rows[inliers.nonzero()[0]], known[inliers], solver)
        belief = self.belief.after(step)
        proba = step.held_out(belief.weights)
        mixture = _next_mixture(step, belief.leader, proba)
        detector, alarm = self.detector.after(step, belief.leader, proba, len(rows) - len(step))
        track = replace(
            self,
            models=dict(step.query.models),
            belief=belief,
            mixture=mixture,
            earlier_mixture=self.mixture,
            momentum=self.momentum.after(self.mixture, mixture.means, self.settings.velocity_gain),
            shares=smoothed_shares(proba, source.shares),
            detector=detector,
            inherited=None,
        )
        answers = risks.answers(track, step, proba, alarm)
        monitor, report = self.monitor.after(rows.values, step.known, answers)
        clusters = step.hypotheses.get("clusters")
        leader = max(belief.weights, key=belief.weights.__getitem__)
        return replace(track, monitor=monitor), replace(
            report,
            reason=report.reason or MODELS[leader].reason,
            class_shares=tuple(proba.mean(axis=0).tolist()),
            weights=dict(belief.weights),
            **(clusters.figures if clusters else {}),
        )

    def _moved(self, rows: Rows, readings_by: Callable[[DriftModel], NDArray]) -> Rows:
        readings = [w * readings_by(self.models[name]) for name, w in self.belief.weights.items()]
        return rows.replacing(self.source.space.columns, np.sum(readings, axis=0))

    def _blend(self, rows: Rows) -> NDArray:
        query = Query(self.source, self.mixture, self.models, rows)
        return self._sharpened(query.combined(self.belief.weights))

    def posterior(self, rows: Rows, blend: NDArray | None = None) -> NDArray:
        """(rows, classes) model-averaged probabilities, before the monitor smooths them.

        `blend`, if given, already holds them for the rows that have no missing cell.
        """
        blend = None if blend is None else self._sharpened(blend)
        missing = self.source.gaps(rows.values)
        if not missing.any():
            return self._blend(rows) if blend is None else blend
        has_gap = missing.any(axis=1)
        proba = np.empty((len(rows), len(self.shares))) if blend is None else blend.copy()
        if blend is None and not has_gap.all():
            proba[~has_gap] = self._blend(rows[np.flatnonzero(~has_gap)])
        for block in gen_batches(len(some := np.flatnonzero(has_gap)), 4096):
            chosen = some[block]
            proba[chosen] = gaps.averaged(self._blend, rows[chosen], missing[chosen], *self._donors)
        return proba

    @cached_property
    def _donors(self) -> tuple[NDArray, ...]:
        chosen = stratified_sample(self.labels, gaps.N_DONORS, np.random.default_rng(0))
        labels, is_category = self.labels[chosen], self.monitor.usual.is_category
        carried = self.carry(Rows(self.source.values[chosen]), labels).values
        return carried, labels, (self.source.shares / np.bincount(labels))[labels], is_category

    def _sharpened(self, proba: NDArray) -> NDArray:
        """The moving mixture's posterior needs no calibrating, and our classifier's does."""
        if self.source.user_classifier:
            return proba
        share = 1 - self.belief.weights.get(MovingMixture.name, 0.0)
        return sharpened(proba, self.source.baseline.power**share)


def _ahead(mixture: Mixture, velocity: NDArray) -> Mixture:
    return mixture.at(mixture.means + velocity)


def _next_mixture(step: Step, leader: str, proba: NDArray) -> Mixture:
    """The mixture that the next step starts from.

    It is a drift model's own fit if that agrees with the prediction `proba`, and otherwise an
    M-step on `proba`. The moving mixture keeps learning while a simpler model leads, so it is ready
    for a slow drift.
    """
    moving, clusters = (step.hypotheses.get(name) for name in ("moving mixture", "clusters"))
    if clusters and clusters.mixture and leader in ("clusters", "retrained"):
        return clusters.mixture
    if moving and moving.mixture:
        own = step.held_out(moving.blend).argmax(axis=1)
        if (own == proba.argmax(axis=1)).mean() > AGREEMENT:
            return moving.mixture
    m_step = MStep(step.hypotheses[leader].mixture or step.source.mixture, step.points)
    fit = m_step.at(m_step.start.means)
    return m_step.reshape(fit, fit.weights(proba), step.settings.memory).mixture
