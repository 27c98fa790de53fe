"""The classes keep their shapes, and have moved a little since the last batch."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from ..em import Fit, MStep
from ..mixture import Mixture
from ..motion import rigid_image, rotation, shows_rotation
from ..probability import estimate_shares, softmax
from ..source import Source
from .base import DriftModel, Hypothesis, Query, Step


@dataclass(frozen=True)
class MixtureModel(DriftModel):
    """A drift model that knows where each component has gone."""

    mixture: Mixture

    def carry(self, source: Source, values: NDArray, labels: NDArray | None = None) -> NDArray:
        return _carry(source, values, source.mixture, self.mixture, labels)

    def carry_back(self, source: Source, values: NDArray) -> NDArray:
        return _carry(source, values, self.mixture, source.mixture)


@dataclass(frozen=True)
class Registration:
    """One start of the mixture, registered to the batch by EM.

    As in coherent point drift (Myronenko and Song 2010), the components' moves have a
    Gaussian-process prior. The class priors `shares` are the source's, unless `has_free_shares`.
    """

    m_step: MStep
    fit: Fit
    shares: NDArray
    has_free_shares: bool

    @staticmethod
    def of(step: Step) -> "Registration | None":
        """The step's best registration in which all classes moved together, if it has one."""
        moving = step.hypotheses.get(MovingMixture.name)
        return moving.in_formation if isinstance(moving, Motion) else None

    @cached_property
    def proba(self) -> NDArray:
        return softmax(self.fit.log_likelihoods + np.log(self.shares))

    def refined(self, step: Step, common: bool) -> Self:
        """Run EM. With `common`, all classes share one shift and linear map."""
        fit, shares = self.fit, self.shares
        for _ in range(8 if common else 4):
            scores = fit.log_likelihoods + step.barrier
            if self.has_free_shares:
                shares = estimate_shares(scores, step.source.shares, n_rounds=3, start=shares)
            fit = self.m_step.move(fit, fit.weights(softmax(scores + np.log(shares))), common)
            if fit.is_settled:
                break
        return replace(self, fit=fit, shares=shares)

    def score(self, step: Step) -> float:
        """The log-likelihood, less penalties on deformation and on new class priors."""
        start, settings = self.m_step.start, step.settings
        deformation = start.split(self.fit.mixture.means - start.means)[1]
        noise = max(self.fit.distances.min(axis=1).mean() / start.means.shape[1], 1.0)
        seen = self.proba.mean(axis=0)
        surprise = min(
            rel_entr(seen, each).sum() for each in (step.source.shares, step.last.shares)
        )
        return (
            self.fit.evidence(self.shares)
            - settings.deformation_penalty * np.log1p(deformation / noise)
            - settings.shares_penalty * surprise
            - self.has_free_shares * step.shares_cost
            + step.label_fit(self.proba) / max(step.labelled.sum(), 10)
        )


@dataclass(frozen=True)
class Motion(Hypothesis):
    """The moving mixture's hypothesis, with the fits that other models and the monitor read."""

    in_formation: Registration = field(kw_only=True)
    final: Registration = field(kw_only=True)


@dataclass(frozen=True)
class MovingMixture(MixtureModel):
    """The class mixture, moved to maximise ``Σ_i log Σ_c π_c q(x_i | c)`` under the motion prior.

    It predicts with the moved mixture's posterior. `shares` are the class priors π.
    """

    name = "moving mixture"
    reason = "the classes were followed as they moved"

    shares: NDArray

    @classmethod
    def fit(cls, step: Step) -> Motion:
        """Register each start by a common motion, then let the best one's components move apart."""
        source, settings, found = step.source, step.settings, []
        for start, bonus, recentre in _starts(step):
            m_step = MStep(start, step.points)
            shift = recentre * (step.points.mean(axis=0) - source.shares @ start.class_means)
            for is_free, means in ((False, start.means + shift), (True, start.means)):
                each = Registration(m_step, m_step.at(means), source.shares, is_free)
                each = each.refined(step, common=True)
                found.append((each.score(step) + bonus, each))
        in_formation = max(found, key=lambda pair: pair[0])[1]
        final = in_formation.refined(step, common=False)
        fit, shares = final.fit, final.shares
        weights = fit.weights(softmax(fit.log_likelihoods + np.log(shares) + step.barrier))
        return Motion(
            cls(fit.mixture, shares),
            fit.evidence(shares) - motion_penalty(step),
            held_out=final.proba,
            mixture=fit.mixture.renewed(step.points, weights, settings.memory),
            in_formation=in_formation,
            final=final,
        )

    def proba(self, query: Query) -> NDArray:
        return softmax(self.mixture.log_likelihoods(query.points) + np.log(self.shares))


def motion_penalty(step: Step) -> float:
    return step.settings.motion_penalty + step.settings.overlap_penalty * step.source.mixture_loss


def _starts(step: Step) -> Iterator[tuple[Mixture, float, bool]]:
    """Starting points for EM: a mixture, its log-prior, and whether to centre it on the batch."""
    last, settings, source = step.last, step.settings, step.source.mixture
    expected, bonus, unit = last.mixture, 0.0, settings.momentum_bonus
    yield expected, bonus, True
    if last.momentum.n_moves:
        # A batch that the moving mixture did not explain may have been a bad one.
        if "earlier start" not in settings.without and last.belief.leader != MovingMixture.name:
            yield last.earlier_mixture, -unit, True
        if "momentum" not in settings.without and last.momentum.is_plausible:
            expected = expected.at(expected.means + last.momentum.velocity)
            bonus = unit * last.momentum.is_proven
            yield expected, bonus, True
        # Small batches deform the mixture little by little. A rigid start undoes that.
        if len(source.labels) > 2 * (source.means.shape[1] + 1):
            yield rigid_image(source, expected.means), bonus + unit, True
    if step.labelled.any():
        for mixture in (source, last.mixture):
            for means in _moved_to_labels(mixture, step):
                yield mixture.at(means), -settings.misfit_penalty, False


def _moved_to_labels(mixture: Mixture, step: Step) -> tuple[NDArray, NDArray]:
    """The means, carried to the labelled rows: turned as a whole, and shifted class by class."""
    classes, counts = np.unique(step.known[step.labelled], return_counts=True)
    seen = np.array([step.points[step.known == label].mean(axis=0) for label in classes])
    centres, weights = mixture.class_means[classes], counts / counts.sum()
    turn = rotation(centres, seen, weights, mixture.whitener)
    shifts = np.tile(weights @ (seen - centres), (len(mixture.covariances), 1))
    shifts[classes] = seen - centres
    turned = (mixture.means - weights @ centres) @ turn + weights @ seen
    return turned, mixture.means + shifts[mixture.labels]


def _carry(
    source: Source, values: NDArray, start: Mixture, end: Mixture, labels: NDArray | None = None
) -> NDArray:
    """Move each row with the components that it belongs to, which is smooth in the row."""
    points = source.embed(values, start)
    responsibilities = start.responsibilities(points, labels)
    moves = responsibilities @ (end.means - start.means)
    if shows_rotation(start):
        turn = rotation(start.means, end.means, start.counts, start.whitener)
        moves += (points - responsibilities @ start.means) @ (turn - np.eye(len(turn)))
    return source.space.moved(values, moves)
