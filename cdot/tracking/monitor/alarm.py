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
from .accuracy import Risk

# The share of the labels that are taken to be wrong while an alarm stands.
AT_RISK = 0.2

# Moves are measured in units of the distance between classes, `Mixture.gap`.
# Classes that usually deform by less than this are being followed in small steps.
SMALL_MOVE = 0.3
# A deformation is a jump at this many times the usual one, within these limits.
JUMP_RATIO, JUMP_LIMITS = 8, (0.12, 0.7)
# The limit at the first batch, when no deformation is usual yet.
FIRST_JUMP = 0.55
# A common shift is a jump at this many times the usual one, and at least this size.
SHIFT_RATIO, MIN_SHIFT = 4, 1.0
# An alarm clears within this many usual moves of the expected place, within these limits.
RETURN_RATIO, RETURN_LIMITS = 4, (0.15, 0.5)
# The usual move, until there has been one.
FIRST_MOVE = 0.1
# The weights of the latest batch in the running means of the moves, and of the misfit.
MOVE_GAIN, MISFIT_GAIN = 0.2, 0.3

# The rise in misfit that raises an alarm: usually, and at the first batch.
MAX_MISFIT_RISE, FIRST_MISFIT_RISE = 0.45, 0.9
# The rise must also be this many standard errors, at a standard deviation of at least this.
MISFIT_SIGNIFICANCE, MIN_MISFIT_DEVIATION = 3.5, 0.5
# A row matches no class at this many times the typical squared distance from a component.
UNEXPLAINED_RATIO = 12
# Such rows are reported once they are more than this share of the batch, plus this many.
UNEXPLAINED_SHARE, UNEXPLAINED_ROWS = 0.1, 3

# Labels contradict the model if so many mistakes have a p-value below this.
CONTRADICTION_LEVEL = 0.01
# The hard rows are the least confident: this share of the batch, plus twice the source's error.
HARD_SHARE = 0.25
# The error rate allowed on hard rows, and on the others beyond half of the source's error.
HARD_ERROR, EASY_ERROR = 0.6, 0.07
# A class is in the batch if it has this fraction of an even share.
PRESENT_SHARE = 0.2
# To clear an alarm, labels must confirm this share of those classes, and show an accuracy within
# this margin of the source's, or within two standard errors if that is more.
CONFIRMED_SHARE, ACCURACY_MARGIN = 0.75, 0.1

UNMOVED = "no drift", "class shares"
ADVICE = "Label five rows a class (see suggest_labels), or use shorter periods."


@dataclass(frozen=True)
class JumpDetector:
    """Running means of the classes' moves and of the rows' misfit, and any alarm that stands.

    Attributes
    ----------
    deformation, shift : how far the classes have been from where they were expected, in units of
        the distance between classes: against each other, and all together.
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
    ) -> tuple[Self, Risk | None]:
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
            detector = self._usual(deformation, shift, nearest)
            is_tracking = self._is_tracking(leader)
            alarm = self._jump(step, deformation, shift) if is_tracking else None
            if is_tracking or not (self.n_steps or leader in UNMOVED):
                alarm = alarm or self._misfit(nearest)
            if alarm and {leader, last.belief.leader} <= {*UNMOVED, CovariateShift.name}:
                # The answers rest on no earlier batch, so a mistake cannot be carried on.
                return detector, Risk(AT_RISK, alarm, ADVICE)
            if alarm:
                velocity = last.momentum.velocity * last.momentum.is_proven
                anchor = np.array([last.mixture.means + velocity, velocity])
                detector = replace(self, alarm=alarm, anchor=anchor)
        else:
            detector = self._cleared_if_back(step, proba)
        if (
            step.labelled.any()
            and (alarm := _after_labels(detector.alarm, step, proba)) != detector.alarm
        ):
            detector = replace(detector, alarm=alarm, anchor=None)
        if detector.alarm is None:
            return detector, self._outliers(nearest, n_outliers)
        earlier = " (in an earlier batch, and nothing has settled it)" * (
            detector.alarm == self.alarm
        )
        return detector, Risk(AT_RISK, detector.alarm + earlier, ADVICE)

    def _usual(self, deformation: float, shift: float, nearest: NDArray) -> Self:
        gain = max(1 / (self.n_steps + 1), MOVE_GAIN)
        return type(self)(
            (1 - MISFIT_GAIN) * self.misfit + MISFIT_GAIN * float(np.log1p(nearest).mean()),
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
        limit = np.clip(JUMP_RATIO * self.deformation, *JUMP_LIMITS) if self.n_steps else FIRST_JUMP
        if deformation > limit:
            return f"the classes jumped {deformation:.0%} of the gap between them in one step"
        if shift > max(MIN_SHIFT, SHIFT_RATIO * self.shift):
            return "the batch jumped farther than the gap between its classes"
        return None

    def _misfit(self, nearest: NDArray) -> str | None:
        misfits = np.log1p(nearest)
        deviation = max(misfits.std(), MIN_MISFIT_DEVIATION)
        chance = MISFIT_SIGNIFICANCE * deviation / np.sqrt(len(misfits))
        limit = MAX_MISFIT_RISE if self.n_steps else FIRST_MISFIT_RISE
        if misfits.mean() - self.misfit > max(limit, chance):
            return "the batch does not have the shape of the classes"
        return None

    def _cleared_if_back(self, step: Step, proba: NDArray) -> Self:
        """Clear the alarm if the classes of the answer lie where they were expected before it."""
        if self.anchor is None:
            return self
        (means, velocity), counts = self.anchor, proba.sum(axis=0) + 1e-9
        expected = step.source.mixture.at(means + velocity)
        moves = (proba.T @ step.points / counts[:, None] - expected.class_means) @ expected.whitener
        square = np.average((moves**2).sum(axis=1), weights=counts)
        chance = 2 * moves.shape[1] * (counts > 0.5).sum() / len(step)
        usual = np.hypot(self.shift, self.deformation) if self.n_steps else FIRST_MOVE
        if square - chance < (np.clip(RETURN_RATIO * usual, *RETURN_LIMITS) * expected.gap) ** 2:
            return replace(self, alarm=None, anchor=None)
        return replace(self, anchor=np.array([means + velocity, velocity]))

    def _outliers(self, nearest: NDArray, n_outliers: int) -> Risk | None:
        typical = max(np.expm1(self.misfit), np.median(nearest), 1.0)
        n_rows = len(nearest) + n_outliers
        n_unexplained = (nearest > UNEXPLAINED_RATIO * typical).sum() + n_outliers
        if n_unexplained <= UNEXPLAINED_SHARE * n_rows + UNEXPLAINED_ROWS:
            return None
        return Risk(
            n_unexplained / n_rows / 2,
            f"{n_unexplained / n_rows:.0%} of the rows match no class",
            "Look for faulty readings. If these rows are a new class, label a few of them.",
        )


def _after_labels(alarm: str | None, step: Step, proba: NDArray) -> str | None:
    """Labels settle an alarm if they agree with the track, and reach most classes of the batch."""
    predicted, n_labels = proba.argmax(axis=1), step.labelled.sum()
    error = 1 - step.source.baseline.accuracy
    is_right = predicted == step.known
    # Rows are often labelled because they are hard, so the least sure ones count as coin tosses.
    is_hard = rankdata(proba.max(axis=1)) / len(proba) < 2 * error + HARD_SHARE
    chance = np.where(is_hard, HARD_ERROR, error / 2 + EASY_ERROR)[step.labelled].mean()
    if binom.sf(n_labels - is_right.sum() - 1, n_labels, chance) < CONTRADICTION_LEVEL:
        return "the labels given contradict the model"
    present = np.flatnonzero(np.bincount(predicted) > PRESENT_SHARE * len(proba) / proba.shape[1])
    if alarm is None or np.isin(present, predicted[is_right]).mean() < CONFIRMED_SHARE:
        return alarm
    # Labelled rows are no random sample, so each counts for the rows that are nearest to it.
    points, labelled = step.points @ step.source.mixture.whitener, step.labelled.nonzero()[0]
    accuracy = is_right[labelled[pairwise_distances_argmin(points, points[labelled])]].mean()
    margin = max(ACCURACY_MARGIN, 2 * np.sqrt(error * (1 - error) / n_labels))
    return None if accuracy > 1 - error - margin else alarm
