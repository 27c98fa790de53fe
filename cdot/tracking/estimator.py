"""The scikit-learn estimator."""

import copy
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import inputs, saving
from .active import representative_rows
from .base import Parameters
from .course import Arrival, Course, Move, Rules
from .features import Rows
from .filters import keeping_filters
from .report import StepReport, warn_if_newly_uncertain, with_column_names, with_more_classes
from .sampling import stratified_sample
from .starting import first_track
from .tracker import Tracker

# Rows are labelled in blocks of about this many numbers.
BLOCK_ENTRIES = 2**22


class CDOT(ClassifierMixin, TransformerMixin, Parameters):
    """A classifier that follows a drifting stream by optimal transport, with no new labels.

    `fit` learns the labelled source, `adapt` takes each later batch in time order, and `predict`
    labels rows as of the latest batch. `X` is (rows, columns): an array, or a pandas, polars or
    Arrow frame, which may have categorical columns and missing cells.

    The default fits several drift models to each batch: no drift, label shift, a new zero and gain
    in each column, a class mixture registered to the batch by EM, covariate shift, and clusters
    matched to the classes by semi-relaxed optimal transport. It predicts by Bayesian model
    averaging, ``p(y | x) = Σ_m w_m p_m(y | x)``, where each weight follows its model's penalised
    log-likelihood on the recent batches. docs/model.md has the details.

    Parameters
    ----------
    preset : "auto" weighs several drift models, and takes every choice from the source. "paper" is
        the method of Ortiz-Jiménez et al. (arXiv 1909.11448), which needs its weights tuned.
    reg : the weight of the entropic regularizer. None takes the preset's. It is relative to the
        source's total variance under "paper", and to a negative log-likelihood under "auto".
    class_reg, time_reg : under "paper", the weights of the class term and the time term.
    cost : under "paper", measure from the last mapped source ("sequential") or the original
        ("static").
    classifier : a scikit-learn classifier or Pipeline, in place of the preset's own. Under "auto",
        a copy is fitted once on the source, in your own columns, and is asked about corrected rows.
        One that is wrapped in ``FrozenEstimator`` is used as it is. Under "paper", a copy is fitted
        on the mapped source at each step.
    transformer : a scikit-learn transformer or a function that turns rows or images into the
        features to track. A copy is fitted on the source. `mapped_`, `transform` and
        `inverse_transform` then give features.
    drifting : the names or positions of the columns that are sensors. A change in these is taken
        for drift, and the others are left as they are. None lets the evidence decide.
    max_rows : under "auto", the most rows of the source to keep, and of a batch to adapt on.
    label_reach : how many of the latest batches `correct` can still give labels to. Their rows are
        kept, in memory and in a saved file.
    device : a torch device, such as "cuda", on which to solve the couplings. None uses NumPy.
    random_state : the seed for sampling and for the trees.
    settings : a `cdot.tracking.Settings`, for ablations.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba` and of each report's class shares.
    history_ : a StepReport for each batch so far.
    source_accuracy_ : on held-out rows of the source.
    correctable_steps_ : the range of the steps that `correct` can reach.
    mapped_, mapped_labels_ : the source carried to the latest batch, and its labels.
    classifier_ : the fitted copy of `classifier`.
    metadata_ : a dict of JSON values and arrays, saved with the model, for the caller's own use.

    References
    ----------
    Ortiz-Jiménez et al., "Forward-Backward Splitting for Optimal Transport based Problems",
    arXiv 1909.11448.
    Raftery, Kárný and Ettler, "Online Prediction Under Model Uncertainty via Dynamic Model
    Averaging", Technometrics, 2010.
    """

    @keeping_filters()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        warmup: Iterable[ArrayLike] = (),
        *,
        periods: ArrayLike | None = None,
    ) -> Self:
        """Learn the labelled source, then adapt through the unlabelled `warmup` batches.

        If the source is a history, `periods` has each row's period, as anything that sorts in time.
        The drift between them then teaches which drift model to trust.
        """
        self._check_parameters()
        # Work on a copy, so that a failed fit leaves a fitted model whole.
        fresh = copy.copy(self)._start(X, y, periods)
        for batch in warmup:
            fresh.adapt(batch)
        self.__dict__ = fresh.__dict__
        return self

    @keeping_filters()
    def adapt(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Follow the stream to the batch `X`. If this fails, the model is as it was.

        `y` has an entry for each row: its label if that is known, or else None or NaN. A label
        that is not in ``classes_`` adds a class. Rows that come one or two at a time wait until
        they make a batch.
        """
        check_is_fitted(self)
        return self._take(self._course.adapt, len(self.history_), X, y)

    @keeping_filters()
    def correct(self, X: ArrayLike, y: ArrayLike, step: int = -1) -> Self:
        """Give labels to rows of one of ``correctable_steps_``, and take the steps since again.

        `X` is any of that step's rows, in any order. Those left out keep the labels that they had.
        """
        check_is_fitted(self)
        n_steps = len(self.history_)
        if not n_steps:
            raise ValueError("There is no step to correct yet. Give a new batch with adapt(X, y).")
        if not isinstance(step, int | np.integer) or not -n_steps <= step < n_steps:
            raise ValueError(f"There is no step {step!r}: the steps are 0 to {n_steps - 1}.")
        if step % n_steps not in (steps := self.correctable_steps_):
            raise ValueError(
                f"Step {step % n_steps} is too far back: only steps from {steps.start} on can be "
                f"corrected. To keep more, fit with a label_reach above {self.label_reach}."
            )
        return self._take(self._course.correct, step % n_steps, X, y)

    @keeping_filters()
    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        check_is_fitted(self)
        codes = self._in_blocks(self._track.codes, self._rows(X, "X"), np.empty(0, dtype=int))
        return self.classes_[codes]

    @available_if(lambda self: self.classifier is None or hasattr(self.classifier, "predict_proba"))
    @keeping_filters()
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """(rows, classes) probabilities of ``classes_``, discounted for drift's likely errors."""
        check_is_fitted(self)
        empty = np.empty((0, len(self.classes_)))
        return self._in_blocks(self._track.proba, self._rows(X, "X"), empty)

    @keeping_filters()
    def transform(self, X: ArrayLike) -> NDArray:
        """Carry rows of the source's domain to the present."""
        check_is_fitted(self)
        return self._carried(self._track.carry, X)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, warmup: Iterable[ArrayLike] = ()
    ) -> NDArray:
        """The source carried through the `warmup` batches."""
        return self.fit(X, y, warmup).transform(X)

    @keeping_filters()
    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """Carry rows of the present back to the source's domain."""
        check_is_fitted(self)
        return self._carried(self._track.carry_back, X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        if self.transformer_ is None:
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"cdot{k}" for k in range(len(self._categories))], dtype=object)

    def forecast(self) -> Self:
        """A copy of the model one step ahead, for rows whose batch is not complete yet."""
        check_is_fitted(self)
        ahead = self._snapshot()
        ahead.history_, ahead.metadata_ = list(self.history_), copy.deepcopy(self.metadata_)
        ahead._course = replace(self._course, track=self._track.forecast())
        return ahead

    @keeping_filters()
    def suggest_labels(self, X: ArrayLike, n: int) -> NDArray:
        """The positions of the `n` rows of `X` most worth labelling, the best first."""
        check_is_fitted(self)
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n must be a whole number, 0 or more; got {n!r}.")
        rows, track = self._rows(X, "X"), self._track
        if min(n, len(rows)) == 0:
            return np.empty(0, dtype=int)
        rng = np.random.default_rng(self._seed)
        sample = stratified_sample(np.zeros(len(rows)), max(self.max_rows, n), rng)
        rows = rows[sample]
        return sample[representative_rows(track.embed(rows), track.interest(rows), n, self._seed)]

    def save(self, path: str | os.PathLike | BinaryIO) -> None:
        """Write the model for `cdot.load`. An old file is replaced whole or not at all."""
        check_is_fitted(self)
        saving.save(self, path)

    @property
    def source_accuracy_(self) -> float:
        return self._track.monitor.baseline.accuracy

    @property
    def correctable_steps_(self) -> range:
        recent, n_steps = self._course.recent, len(self.history_)
        return range(recent[0].steps.start if recent else n_steps, n_steps)

    @property
    def mapped_(self) -> Any:
        return self._as_table(self._track.mapped)

    @property
    def mapped_labels_(self) -> NDArray:
        return self.classes_[self._track.labels]

    @property
    def classifier_(self) -> Any:
        return self._track.classifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.preset != "paper"
        return tags

    @property
    def _track(self) -> Tracker:
        return self._course.track

    def _start(self, X: ArrayLike, y: ArrayLike, periods: ArrayLike | None) -> Self:
        rows = self._source_rows(X, y := inputs.on_host(y))
        self.classes_, codes = inputs.encode_source_labels(y, len(rows))
        self.history_: list[StepReport] = []
        self.metadata_: dict[str, Any] = {}
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        times = None if periods is None else inputs.encode_periods(periods, len(rows))
        self._course = Course(first_track(self, rows, self.classes_, codes, times, self._rules))
        return self

    @property
    def _rules(self) -> Rules:
        size = sys.maxsize if self.preset == "paper" else self.max_rows
        return Rules(self._solver(), size, self.label_reach, self._seed)

    @keeping_filters()
    def _retake(self, X: ArrayLike, y: ArrayLike | None) -> Self:
        """Take the latest step again with other rows, as when its period has gained some."""
        return self._take(self._course.retake, len(self.history_) - 1, X, y)

    def _take(self, move: Move, step: int, X: ArrayLike, y: Any) -> Self:
        what, y = f"batch {step}", inputs.on_host(y)
        rows, classes = self._rows(X, what), self.classes_
        if self.classifier is None:
            rows = rows.bare
        if self.preset != "paper":
            classes = inputs.with_new_classes(y, classes, what)
        known = inputs.encode_known_labels(y, classes, len(rows), what)
        recode = np.searchsorted(classes, self.classes_)
        course, reports = move(Arrival(step, rows, known, recode), self._rules)

        names = self._column_names if self.transformer is None else None
        reports = {at: with_column_names(report, names) for at, report in reports.items()}
        warn_if_newly_uncertain(reports[max(reports)], self.history_, stacklevel=4)
        if len(classes) > len(self.classes_):
            self.history_[:] = [
                with_more_classes(each, recode, len(classes)) for each in self.history_
            ]
        for at, report in reports.items():
            self.history_[at : at + 1] = [report]
        self._course, self.classes_ = course, classes
        return self

    def _in_blocks(self, function: Callable[[Rows], NDArray], rows: Rows, empty: NDArray) -> Any:
        """Apply a row-wise function in bounded memory. `empty` is its answer for no rows."""
        if not len(rows):
            return empty
        blocks = gen_batches(len(rows), max(256, BLOCK_ENTRIES // self._track.row_width))
        return np.concatenate([function(rows[block]) for block in blocks])

    def _carried(self, carry: Callable[[Rows], Rows], X: ArrayLike) -> Any:
        """An array, or the user's own kind of frame if it has categories."""
        rows = self._rows(X, "X")
        values = self._in_blocks(lambda block: carry(Rows(block.values)).values, rows, rows.values)
        if not self._is_category.any():
            return values
        moved = np.flatnonzero((np.abs(values - rows.values) > 0).any(axis=0))
        return rows.replacing(moved, values[:, moved]).as_given

    def _snapshot(self) -> Self:
        """A model that stays at this step. Tracks are immutable, so it can share them."""
        snapshot = copy.copy(self)
        snapshot.history_ = []
        return snapshot
