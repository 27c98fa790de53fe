"""From a tracker's answers to the step's report. Both presets share it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..inputs import UNLABELLED
from ..report import StepReport
from .accuracy import Answers, Baseline, Doubt, estimate
from .columns import Profile

# A step is uncertain once its estimated accuracy is this far below the source's.
FALL = 0.125
# What the labels of earlier batches still count for, at each batch.
FADE = 0.7
# The columns' drift, in standard deviations, at which an estimate bears half of drift's risk.
HALF_RISK = 0.15


@dataclass(frozen=True)
class Monitor:
    """The source's figures, and what the stream has shown since.

    Attributes
    ----------
    usual, latest : the columns of the source, and of the latest batch.
    surpluses, n_labels : fading sums over the labels given. See `estimate`. The second surplus is
        the unadapted classifier's.
    doubt : the share of the answers that are probably guesses, beyond what `Answers.proba` says.
    accuracy : the latest estimate, and the ends of its interval.
    """

    baseline: Baseline
    usual: Profile
    latest: Profile
    surpluses: tuple[float, ...] = (0.0, 0.0)
    n_labels: float = 0.0
    doubt: float = 0.0
    accuracy: tuple[float, ...] = ()

    @property
    def latest_estimate(self) -> tuple[float, tuple[float, float]]:
        if not self.accuracy:
            return estimate(self.baseline.accuracy, self.baseline.n_rows, 0, 0, self.usual.n_rows)
        mean, low, high = self.accuracy
        return mean, (low, high)

    def after(self, values: NDArray, known: NDArray, answers: Answers) -> tuple[Self, StepReport]:
        """`known` has an entry for each row of `answers`. `values` may hold outliers as well."""
        profile = Profile.of(values, self.usual.is_category)
        column_drift = self.usual.distances(self.usual, profile)
        risk = _exposure(np.mean(column_drift**2)) / answers.worth + bool(answers.alarm) / 3
        worth = 1 / (1 / self.baseline.n_rows + risk)

        # Where no column has moved, a sign of mistakes is chance.
        moved = _exposure(column_drift.max() ** 2)
        doubts = [each._replace(share=moved * each.share) for each in answers.doubts]
        doubts += filter(None, [answers.alarm])
        kept, labelled = np.prod([1 - each.share for each in doubts]), known != UNLABELLED
        n_labels, rows = FADE * self.n_labels + int(labelled.sum()), np.arange(len(known))
        # What the answers lose to doubt is shared among the other classes.
        lost = (1 - kept) * answers.proba[rows, answers.labels]
        surpluses, estimates = [], []
        for labels, surplus in zip(
            (answers.labels, answers.unadapted), self.surpluses, strict=True
        ):
            change = np.where(labels == answers.labels, -1, 1 / (answers.proba.shape[1] - 1))
            chances = answers.proba[rows, labels] + change * lost
            surpluses.append(FADE * surplus + float(((labels == known) - chances)[labelled].sum()))
            estimates.append(estimate(chances.mean(), worth, surpluses[-1], n_labels, len(known)))
        (accuracy, interval), (unadapted, unadapted_interval) = estimates

        confidence, guess = answers.proba[rows, answers.labels].mean(), 1 / answers.proba.shape[1]
        doubt = float(np.clip((confidence - accuracy) / max(confidence - guess, 1e-9), 0, 0.99))
        report = StepReport(
            estimated_accuracy=accuracy,
            accuracy_interval=interval,
            unadapted_accuracy=unadapted,
            unadapted_interval=unadapted_interval,
            drift=float(np.sqrt(np.mean(self.usual.distances(self.latest, profile) ** 2))),
            column_drift=dict(enumerate(column_drift.tolist())),
        )
        labels_so_far = tuple(surpluses), n_labels
        monitor = type(self)(
            self.baseline, self.usual, profile, *labels_so_far, doubt, (accuracy, *interval)
        )
        if answers.alarm:
            return monitor, _uncertain(report, answers.alarm)
        # A few rows can be hard by chance.
        fall = (
            self.baseline.accuracy - accuracy - answers.proba.max(axis=1).std() / len(rows) ** 0.5
        )
        if fall < FALL:
            return monitor, report
        causes = [
            *doubts,
            answers.unsure._replace(share=self.baseline.accuracy - confidence),
            Doubt(
                confidence * kept - accuracy, "the labels given show mistakes", "Label more rows."
            ),
        ]
        cause = max(causes, key=lambda each: each.share)
        fallen = f"accuracy has probably fallen from {self.baseline.accuracy:.0%} to {accuracy:.0%}"
        return monitor, _uncertain(report, cause._replace(reason=f"{fallen}: {cause.reason}"))


def _exposure(squared_drift: float) -> float:
    return squared_drift / (squared_drift + HALF_RISK**2)


def _uncertain(report: StepReport, cause: Doubt) -> StepReport:
    return replace(report, status="uncertain", reason=cause.reason, advice=cause.advice)
