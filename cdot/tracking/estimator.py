"""The scikit-learn estimator."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import check_is_fitted, validate_data

from . import inputs
from .coupling import Solver
from .paper import PaperTrack
from .report import StepReport

MIN_BATCH_ROWS = 3


class CDOT(ClassifierMixin, BaseEstimator):
    """A classifier that follows a drifting stream by optimal transport.

    Parameters
    ----------
    preset : "auto" or "paper".
    reg, class_reg, time_reg : the weights of the entropy, the class term and the time term,
        relative to the total variance of the source. None takes the preset's value.
    cost : measure the cost from the last mapped source ("sequential") or the original ("static").
    classifier : a scikit-learn classifier, fitted on the mapped source at each step. 1-NN if None.
    device : a torch device on which to solve the couplings. None uses NumPy.
    random_state : the seed.
    """

    def __init__(
        self,
        preset: str = "auto",
        *,
        reg: float | None = None,
        class_reg: float | None = None,
        time_reg: float | None = None,
        cost: str = "sequential",
        classifier: Any = None,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.preset = preset
        self.reg = reg
        self.class_reg = class_reg
        self.time_reg = time_reg
        self.cost = cost
        self.classifier = classifier
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, warmup: Iterable[ArrayLike] = ()) -> Self:
        """Learn the labelled source, then adapt through the unlabelled `warmup` batches."""
        for name, choices in (("preset", ("auto", "paper")), ("cost", ("sequential", "static"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        self._solver()
        rows = self._rows(X, "the source", reset=True)
        self.classes_, codes = inputs.encode_source_labels(y, len(rows))
        self.history_: list[StepReport] = []
        self._move_to(PaperTrack.start(rows, codes, self.cost == "static"))
        for batch in warmup:
            self.adapt(batch)
        return self

    def adapt(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Follow the stream to the batch `X`."""
        check_is_fitted(self)
        step = len(self.history_)
        rows = self._rows(X, f"batch {step}")
        known = inputs.encode_known_labels(y, self.classes_, len(rows), f"batch {step}")
        if len(rows) < MIN_BATCH_ROWS:
            shares = tuple(self._track.shares.tolist())
            report = StepReport(status="skipped", reason="too few rows", class_shares=shares)
        else:
            track, report = self._track.advance(rows, known, self._solver())
            self._move_to(track)
        self.history_.append(replace(report, step=step, n_rows=len(rows)))
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        check_is_fitted(self)
        rows = self._rows(X, "X")
        if not len(rows):
            return self.classes_[:0]
        return self.classes_[self._classifier.predict(self._track.embed(rows))]

    @property
    def mapped_(self) -> NDArray:
        """The source carried to the latest batch, in the user's units."""
        return self._track.mapped

    @property
    def mapped_labels_(self) -> NDArray:
        """The label of each row of ``mapped_``."""
        return self.classes_[self._track.labels]

    def _solver(self) -> Solver:
        given = {name: getattr(self, name) for name in ("reg", "class_reg", "time_reg")}
        weights = {name: value for name, value in given.items() if value is not None}
        solver = replace(Solver(0.5, 0.0, 1.0, self.device), **weights)
        if not (solver.reg > 0 and solver.class_reg >= 0 and solver.time_reg >= 0):
            raise ValueError(f"reg must be above 0, class_reg and time_reg at least 0: {weights}.")
        return solver

    def _rows(self, X: Any, what: str, reset: bool = False) -> NDArray:
        if not reset:
            X = inputs.in_column_order(X, getattr(self, "feature_names_in_", None), what)
        if getattr(X, "ndim", 2) > 2:
            X = np.reshape(X, (len(X), np.prod(X.shape[1:])))
        rows = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_min_samples=int(reset),
        )
        inputs.require_finite(rows, getattr(self, "feature_names_in_", None), what)
        return rows

    def _move_to(self, track: PaperTrack) -> None:
        classifier = KNeighborsClassifier(1) if self.classifier is None else clone(self.classifier)
        self._classifier = classifier.fit(track.image, track.labels)
        self._track = track

    def _snapshot(self) -> Self:
        """A model that stays at this step. Tracks are immutable, so it can share them."""
        snapshot = copy.copy(self)
        snapshot.history_ = []
        return snapshot
