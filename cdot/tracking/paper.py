"""The method of Ortiz-Jiménez et al., "Forward-Backward Splitting for Optimal Transport based
Problems" (arXiv 1909.11448), section 2."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier

from .coupling import Solver
from .features import Rows
from .inputs import UNLABELLED
from .monitor import Answers, Baseline, Monitor, Profile
from .monitor.accuracy import smoothed
from .report import StepReport

MONITORED_ROWS = 300
# A row that is a tenth nearer to one class than to another is then nine in ten sure of it.
SHARPNESS = 12


@dataclass(frozen=True)
class PaperTrack:
    """The source and its latest barycentric image, both centred and at unit total variance.

    `template` is the classifier to fit on that image, in place of the paper's 1-NN.
    """

    centre: NDArray
    scale: float
    source: NDArray
    labels: NDArray
    image: NDArray
    static: bool
    monitor: Monitor
    started: bool = False
    template: Any = None

    @classmethod
    def start(cls, rows: NDArray, labels: NDArray, static: bool, template: Any) -> Self:
        centre = rows.mean(axis=0)
        scale = float(np.sqrt(rows.var(axis=0).sum())) or 1.0
        source = (rows - centre) / scale
        return cls(
            centre,
            scale,
            source,
            labels,
            source,
            static,
            monitor_of(rows, labels),
            template=template,
        )

    @property
    def mapped(self) -> NDArray:
        return self.image * self.scale + self.centre

    @property
    def shares(self) -> NDArray:
        return np.bincount(self.labels) / len(self.labels)

    @property
    def row_width(self) -> int:
        return sum(self.source.shape)

    @property
    def size(self) -> int:
        """One image a step is what the method is, so it is always kept."""
        return 0

    @cached_property
    def classifier(self) -> Any:
        model = KNeighborsClassifier(1) if self.template is None else clone(self.template)
        return model.fit(self.image, self.labels)

    def embed(self, rows: Rows) -> NDArray:
        return (rows.values - self.centre) / self.scale

    def proba(self, rows: Rows) -> NDArray:
        return self.classifier.predict_proba(self.embed(rows))

    def codes(self, rows: Rows) -> NDArray:
        return self.classifier.predict(self.embed(rows))

    def interest(self, rows: Rows) -> NDArray:
        return np.ones(len(rows))

    def advance(self, rows: Rows, known: NDArray, solver: Solver) -> tuple[Self, StepReport]:
        """Plain entropic OT for the first batch (eq. 2), then the regularized problem (eq. 3)."""
        if (known != UNLABELLED).any():
            raise ValueError(
                'preset="paper" takes no labels after the source. Use the default preset for them.'
            )
        if not self.started:
            solver = replace(solver, class_reg=0.0, time_reg=0.0)
        origin = self.source if self.static else self.image
        image, figures = solver.barycentres(origin, self.embed(rows), self.labels, self.image)
        track = replace(self, image=image, started=True)
        some = rows[:: 1 + len(rows) // MONITORED_ROWS]
        monitor, report = self.monitor.after(rows.values, known[: len(some)], track._answers(some))
        reason = report.reason or "the source was carried to the batch"
        report = replace(report, reason=reason, class_shares=tuple(self.shares.tolist()), **figures)
        return replace(track, monitor=monitor), report

    def _answers(self, rows: Rows) -> Answers:
        now, unadapted = (
            _nearness(euclidean_distances(self.embed(rows), each, squared=True), self.labels)
            for each in (self.image, self.source)
        )
        labels = now.argmax(axis=1) if self.template is None else self.codes(rows)
        n_classes, error = now.shape[1], 1 - self.monitor.baseline.accuracy
        proba = smoothed(now, min(error * n_classes / (n_classes - 1), 1))
        return Answers(proba, labels, unadapted.argmax(axis=1))

    def forecast(self) -> Self:
        """The paper has no motion model: it expects the source to stay where it is."""
        return self

    def carry(self, rows: Rows) -> Rows:
        moves = _nearby_move(self.embed(rows), self.source, self.image)
        return Rows(rows.values + self.scale * moves)

    def carry_back(self, rows: Rows) -> Rows:
        moves = _nearby_move(self.embed(rows), self.image, self.source)
        return Rows(rows.values + self.scale * moves)


def monitor_of(source: NDArray, labels: NDArray) -> Monitor:
    """With the leave-one-out accuracy of 1-NN as its baseline."""
    tested = np.arange(0, len(source), 1 + len(source) // MONITORED_ROWS)
    points = source - source.mean(axis=0)
    squares = euclidean_distances(points[tested], points, squared=True)
    squares[np.arange(len(tested)), tested] = np.inf
    baseline = Baseline.of(_nearness(squares, labels), labels[tested], np.ones(len(tested)))
    columns = Profile.of(source, np.zeros(source.shape[1], dtype=bool))
    return Monitor(baseline, columns, columns)


def _nearness(squares: NDArray, labels: NDArray) -> NDArray:
    """Probabilities that agree with 1-NN: a power of the distance to each class's nearest point."""
    nearest = np.array([squares[:, labels == c].min(axis=1) for c in range(labels.max() + 1)]).T
    return softmax(-SHARPNESS * np.log(nearest + 1e-300), axis=1)


def _nearby_move(points: NDArray, start: NDArray, end: NDArray) -> NDArray:
    """The moves from `start` to `end`, smoothed by a Gaussian kernel of Scott's bandwidth."""
    n, d = start.shape
    variance = (start.var(axis=0).mean() or 1.0) * n ** (-2 / (d + 4))
    distances = euclidean_distances(points, start, squared=True)
    return softmax(-distances / (2 * variance), axis=1) @ (end - start)
