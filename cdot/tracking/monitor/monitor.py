"""From a tracker's answers to the step's report. Both presets share it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..inputs import UNLABELLED
from ..report import StepReport
from .accuracy import Answers, Baseline, Risk, estimate
from .columns import Profile

# A step is uncertain once its estimated accuracy is this far below the source's.
MAX_ACCURACY_DROP = 0.125
# The factor by which the labels of earlier batches are discounted, at each batch.
LABEL_DECAY = 0.7
# The column drift, in standard deviations, at which the risks of drift count half.
HALF_EXPOSURE = 0.15
# The effective sample size of an estimate while an alarm stands.
EFFECTIVE_ROWS_IN_ALARM = 3
# Below 1, so that smoothing never changes a label.
MAX_SMOOTHING = 0.99


@dataclass(frozen=True)
class Monitor:
    """The source's figures, and what the stream has shown since.

    Attributes
    ----------
    usual, latest : the column statistics of the source, and of the latest batch.
    surpluses, n_labels : discounted sums over the labels given. See `estimate`. The second surplus
        is the unadapted classifier's.
    smoothing : the label smoothing that lowers the mean confidence to the estimated accuracy.
    accuracy : the latest estimate, and the ends of its interval.
    """

    baseline: Baseline
    usual: Profile
    latest: Profile
    surpluses: tuple[float, ...] = (0.0, 0.0)
    n_labels: float = 0.0
    smoothing: float = 0.0
    accuracy: tuple[float, ...] = ()

    @property
    def latest_estimate(self) -> tuple[float, tuple[float, float]]:
        if not self.accuracy:
            return estimate(self.baseline.accuracy, self.baseline.n_rows, 0, 0, self.usual.n_rows)
        mean, low, high = self.accuracy
        return mean, (low, high)

    def after(self, values: NDArray, known: NDArray, answers: Answers) -> tuple[Self, StepReport]:
        """The monitor after a batch, and the batch's report.

        The estimated accuracy is the mean confidence times Π (1 − risk), corrected by any labels.
        `values` is the whole batch, (rows, columns). `known` and `answers` cover only its inliers.
        """
        profile = Profile.of(values, self.usual.is_category)
        column_drift = self.usual.distances(self.usual, profile)
        variance = _exposure(np.mean(column_drift**2)) / answers.effective_rows
        variance += bool(answers.alarm) / EFFECTIVE_ROWS_IN_ALARM
        effective_rows = 1 / (1 / self.baseline.n_rows + variance)

        # Where no column has moved, a sign of mistakes is chance.
        moved = _exposure(column_drift.max() ** 2)
        risks = [each._replace(share=moved * each.share) for each in answers.risks]
        risks += filter(None, [answers.alarm])
        kept, labelled = np.prod([1 - each.share for each in risks]), known != UNLABELLED
        n_labels, rows = LABEL_DECAY * self.n_labels + int(labelled.sum()), np.arange(len(known))
        # The probability that the predicted class loses is shared among the other classes.
        lost = (1 - kept) * answers.proba[rows, answers.labels]
        surpluses, estimates = [], []
        for labels, surplus in zip(
            (answers.labels, answers.unadapted), self.surpluses, strict=True
        ):
            change = np.where(labels == answers.labels, -1, 1 / (answers.proba.shape[1] - 1))
            chances = answers.proba[rows, labels] + change * lost
            surpluses.append(
                LABEL_DECAY * surplus + float(((labels == known) - chances)[labelled].sum())
            )
            estimates.append(
                estimate(chances.mean(), effective_rows, surpluses[-1], n_labels, len(known))
            )
        (accuracy, interval), (unadapted, unadapted_interval) = estimates

        confidence, guess = answers.proba[rows, answers.labels].mean(), 1 / answers.proba.shape[1]
        excess = (confidence - accuracy) / max(confidence - guess, 1e-9)
        smoothing = float(np.clip(excess, 0, MAX_SMOOTHING))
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
            self.baseline, self.usual, profile, *labels_so_far, smoothing, (accuracy, *interval)
        )
        if answers.alarm:
            return monitor, _uncertain(report, answers.alarm)
        # A few rows can be hard by chance.
        fall = (
            self.baseline.accuracy - accuracy - answers.proba.max(axis=1).std() / len(rows) ** 0.5
        )
        if fall < MAX_ACCURACY_DROP:
            return monitor, report
        causes = [
            *risks,
            answers.unsure._replace(share=self.baseline.accuracy - confidence),
            Risk(
                confidence * kept - accuracy, "the labels given show mistakes", "Label more rows."
            ),
        ]
        cause = max(causes, key=lambda each: each.share)
        fallen = describe_drop(self.baseline.accuracy, accuracy)
        return monitor, _uncertain(report, cause._replace(reason=f"{fallen}: {cause.reason}"))


def describe_drop(before: float, now: float) -> str:
    return f"accuracy has probably fallen from {before:.0%} to {now:.0%}"


def _exposure(squared_drift: float) -> float:
    """From 0 where nothing has moved, to 1 under strong drift."""
    return squared_drift / (squared_drift + HALF_EXPOSURE**2)


def _uncertain(report: StepReport, cause: Risk) -> StepReport:
    return replace(report, status="uncertain", reason=cause.reason, advice=cause.advice)
