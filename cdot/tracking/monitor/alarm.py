"""Jumps that the default tracker may not have followed.

A track that has swapped two classes fits later batches as well as the right one, so the evidence
exists only at the step where it goes wrong. An alarm therefore stands until the classes are back
where they were expected, or labels settle it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, rankdata
from sklearn.metrics.pairwise import pairwise_distances_argmin

from ..models import Step
from ..models.covariate_shift import CovariateShift
from ..models.moving_mixture import Motion, MovingMixture
from ..models.recalibration import Recalibration
from ..source import Source
from .accuracy import Doubt

# The share of the answers that an alarm puts in doubt.
AT_RISK = 0.2
# In gaps between classes.
SMALL_MOVE = 0.3
UNMOVED = "no drift", "class shares"
ADVICE = "Label five rows a class (see suggest_labels), or use shorter periods."


@dataclass(frozen=True)
class Watch:
    """The usual signs so far, and the alarm, if any, that stands.

    Attributes
    ----------
    deformation, shift : how far the classes have been from where they were expected, in gaps
        between classes: against each other, and all together.
    misfit : the mean logarithm of a row's squared distance from its nearest component.
    anchor : the means at which the components were expected before the alarm, and their velocity.
    """

    misfit: float
    deformation: float = 0.0
    shift: float = 0.0
    n_steps: int = 0
    alarm: str | None = None
    anchor: NDArray | None = None

    @classmethod
    def start(cls, source: Source) -> Self:
        mixture = source.mixture
        nearest = mixture.distances(source.embed(source.values, mixture)).min(axis=1)
        # Held-out rows lie farther out than the rows that were fitted.
        return cls(float(np.log1p(nearest).mean()) + 2 * source.optimism / mixture.means.shape[1])

    def after(
        self, step: Step, leader: str, proba: NDArray, n_outliers: int
    ) -> tuple[Self, Doubt | None]:
        """`proba` is the track's answer for the batch, and `leader` the likeliest drift model."""
        last, motion = step.last, step.hypotheses.get(MovingMixture.name)
        found = motion.final.fit.mixture if isinstance(motion, Motion) else last.mixture
        move = found.means - last.mixture.means
        surprises = [move - each for each in last.momentum.velocities]
        if isinstance(motion, Motion) and not step.labelled.any():
            surprises.append(found.means - motion.final.m_step.start.means)
        surprise = min(surprises, key=last.mixture.mean_square)
        shift, deformation = np.sqrt(last.mixture.split(surprise)) / last.mixture.gap
        if leader == Recalibration.name:
            found, deformation = step.hypotheses[leader].mixture or found, 0.0
        nearest = found.distances(step.points).min(axis=1)

        if self.alarm is None:
            watch = self._usual(deformation, shift, nearest)
            is_tracking = self._is_tracking(leader)
            alarm = self._jump(step, deformation, shift) if is_tracking else None
            if is_tracking or not (self.n_steps or leader in UNMOVED):
                alarm = alarm or self._misfit(nearest)
            if alarm and {leader, last.belief.leader} <= {*UNMOVED, CovariateShift.name}:
                # The answers rest on no earlier batch, so a mistake cannot be carried on.
                return watch, Doubt(AT_RISK, alarm, ADVICE)
            if alarm:
                velocity = last.momentum.velocity * last.momentum.is_proven
                anchor = np.array([last.mixture.means + velocity, velocity])
                watch = replace(self, alarm=alarm, anchor=anchor)
        else:
            watch = self._carried_on(step, proba)
        if (
            step.labelled.any()
            and (alarm := _after_labels(watch.alarm, step, proba)) != watch.alarm
        ):
            watch = replace(watch, alarm=alarm, anchor=None)
        if watch.alarm is None:
            return watch, self._strays(nearest, n_outliers)
        earlier = " (in an earlier batch, and nothing has settled it)" * (watch.alarm == self.alarm)
        return watch, Doubt(AT_RISK, watch.alarm + earlier, ADVICE)

    def _usual(self, deformation: float, shift: float, nearest: NDArray) -> Self:
        gain = max(1 / (self.n_steps + 1), 0.2)
        return type(self)(
            0.7 * self.misfit + 0.3 * float(np.log1p(nearest).mean()),
            float(np.sqrt((1 - gain) * self.deformation**2 + gain * deformation**2)),
            float(np.sqrt((1 - gain) * self.shift**2 + gain * shift**2)),
            self.n_steps + 1,
        )

    def _is_tracking(self, leader: str) -> bool:
        """Only an answer that rests on small moves can be lost by a large one."""
        if not self.n_steps:
            return leader == MovingMixture.name
        return leader not in UNMOVED and self.deformation < SMALL_MOVE

    def _jump(self, step: Step, deformation: float, shift: float) -> str | None:
        """A move that is large beside the gap between classes, or sudden beside the usual ones."""
        # Where classes are not clusters, a jump cannot be told from a change of season.
        if step.source.mixture_loss >= step.settings.tolerated_error:
            return None
        if deformation > (np.clip(8 * self.deformation, 0.12, 0.7) if self.n_steps else 0.55):
            return f"the classes jumped {deformation:.0%} of the gap between them in one step"
        if shift > max(1.0, 4 * self.shift):
            return "the batch jumped farther than the gap between its classes"
        return None

    def _misfit(self, nearest: NDArray) -> str | None:
        misfits = np.log1p(nearest)
        chance = 3.5 * max(misfits.std(), 0.5) / np.sqrt(len(misfits))
        if misfits.mean() - self.misfit > max(0.45 if self.n_steps else 0.9, chance):
            return "the batch does not have the shape of the classes"
        return None

    def _carried_on(self, step: Step, proba: NDArray) -> Self:
        """Clear the alarm if the classes of the answer lie where they were expected before it."""
        if self.anchor is None:
            return self
        (means, velocity), counts = self.anchor, proba.sum(axis=0) + 1e-9
        expected = step.source.mixture.at(means + velocity)
        moves = (proba.T @ step.points / counts[:, None] - expected.class_means) @ expected.whitener
        square = np.average((moves**2).sum(axis=1), weights=counts)
        chance = 2 * moves.shape[1] * (counts > 0.5).sum() / len(step)
        usual = np.hypot(self.shift, self.deformation) if self.n_steps else 0.1
        if square - chance < (np.clip(4 * usual, 0.15, 0.5) * expected.gap) ** 2:
            return replace(self, alarm=None, anchor=None)
        return replace(self, anchor=np.array([means + velocity, velocity]))

    def _strays(self, nearest: NDArray, n_outliers: int) -> Doubt | None:
        typical = max(np.expm1(self.misfit), np.median(nearest), 1.0)
        n_rows, n_strays = len(nearest) + n_outliers, (nearest > 12 * typical).sum() + n_outliers
        if n_strays <= 0.1 * n_rows + 3:
            return None
        return Doubt(
            n_strays / n_rows / 2,
            f"{n_strays / n_rows:.0%} of the rows match no class",
            "Look for faulty readings. If these rows are a new class, label a few of them.",
        )


def _after_labels(alarm: str | None, step: Step, proba: NDArray) -> str | None:
    """Labels settle an alarm if they agree with the track, and reach most classes of the batch."""
    predicted, n_labels = proba.argmax(axis=1), step.labelled.sum()
    error = 1 - step.source.baseline.accuracy
    is_right = predicted == step.known
    # Rows are often labelled because they are hard, so the least sure ones count as coin tosses.
    is_hard = rankdata(proba.max(axis=1)) / len(proba) < 2 * error + 0.25
    chance = np.where(is_hard, 0.6, error / 2 + 0.07)[step.labelled].mean()
    if binom.sf(n_labels - is_right.sum() - 1, n_labels, chance) < 0.01:
        return "the labels given contradict the track"
    present = np.flatnonzero(np.bincount(predicted) > 0.2 * len(proba) / proba.shape[1])
    if alarm is None or np.isin(present, predicted[is_right]).mean() < 0.75:
        return alarm
    # Labelled rows are no random sample, so each counts for the rows that are nearest to it.
    points, labelled = step.points @ step.source.mixture.whitener, step.labelled.nonzero()[0]
    accuracy = is_right[labelled[pairwise_distances_argmin(points, points[labelled])]].mean()
    margin = max(0.1, 2 * np.sqrt(error * (1 - error) / n_labels))
    return None if accuracy > 1 - error - margin else alarm
