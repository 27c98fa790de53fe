"""A whole stream in one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .course import Course
from .estimator import CDOT
from .features import Rows
from .inputs import UNLABELLED
from .report import StepReport


class _MappedSources(Sequence):
    """Each step's mapped source, made when asked for: a long stream's would fill the memory."""

    def __init__(self, past: "_Past", steps: range) -> None:
        self._past, self._steps = past, steps

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, step: Any) -> Any:
        if isinstance(step, slice):
            return _MappedSources(self._past, self._steps[step])
        return self._past.model_at(self._steps[step]).mapped_


class _Past:
    """The model after each step: kept, or worked out again from its batch if that is smaller.

    A model is kept whenever the batches since the last kept one have grown as large as it is.
    """

    def __init__(self, model: CDOT) -> None:
        self._model, self._tracks = model._snapshot(), {-1: model._track}
        self._batches: dict[int, Rows] = {}
        self._latest, self._unkept = (-1, model._track), 0

    def add(self, model: CDOT) -> None:
        report, rows = model.history_[-1], model._course.recent[-1].rows
        self._latest = report.step, model._track
        if report.status == "skipped":
            return
        self._unkept += rows.values.size
        if self._unkept >= model._track.size:
            self._tracks[report.step], self._unkept = model._track, 0
        else:
            self._batches[report.step] = rows

    def model_at(self, step: int) -> CDOT:
        known = self._tracks | dict([self._latest])
        start = max(each for each in known if each <= step)
        model, track = self._model._snapshot(), known[start]
        for rows in filter(None, map(self._batches.get, range(start + 1, step + 1))):
            track = track.advance(rows, np.full(len(rows), UNLABELLED), model._solver())[0]
        self._latest, model._course = (step, track), Course(track)
        return model


@dataclass(frozen=True, repr=False)
class SequenceResult:
    """What `fit_sequence` found.

    Attributes
    ----------
    model : the CDOT after the last batch, ready to go on.
    labels : for each batch, its predicted labels.
    mapped : for each batch, the source carried to it, in the user's units.
    steps : for each batch, its StepReport.
    """

    model: CDOT
    _past: _Past
    labels: list[NDArray] = field(default_factory=list)
    steps: list[StepReport] = field(default_factory=list)

    @property
    def mapped(self) -> Sequence[NDArray]:
        return _MappedSources(self._past, range(len(self.steps)))

    @property
    def mapped_labels(self) -> NDArray:
        """The label of each row of ``mapped[t]``."""
        return self.model.mapped_labels_

    def predict(self, X: ArrayLike, step: int = -1) -> NDArray:
        """Label new rows as the model stood after batch `step`."""
        if not -len(self.steps) <= step < len(self.steps):
            raise ValueError(f"There is no step {step}: the stream had {len(self.steps)} batches.")
        return self._past.model_at(step % len(self.steps)).predict(X)

    def __repr__(self) -> str:
        uncertain = sum(step.status == "uncertain" for step in self.steps)
        return f"SequenceResult({len(self.steps)} batches, {uncertain} uncertain)"


def fit_sequence(
    Xs: ArrayLike, ys: ArrayLike, targets: Iterable[ArrayLike], **params: Any
) -> SequenceResult:
    """Fit on the labelled source, then adapt to and label each batch of `targets` in turn.

    `targets` is any iterable of batches, and is read once. `params` are those of `CDOT`,
    which describes the method. `Xs` is (rows, columns), `ys` is (rows,), and each batch has the
    same columns and any number of rows.
    """
    if getattr(targets, "ndim", None) == 2:
        raise ValueError("targets must be a sequence of batches. For a single table X, pass [X].")
    if unknown := sorted(params.keys() - CDOT().get_params().keys()):
        raise ValueError(f"Unknown options {unknown}; CDOT takes {sorted(CDOT().get_params())}.")
    model = CDOT(**params).fit(Xs, ys)
    result = SequenceResult(model, _Past(model))
    for batch in targets:
        result.labels.append(model.adapt(batch).predict(batch))
        result.steps.append(model.history_[-1])
        result._past.add(model)
    return result
