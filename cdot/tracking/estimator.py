"""The scikit-learn estimator."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import TransformerTags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import inputs, storage
from .base import Parameters, as_transformer
from .labelling import representative_rows
from .paper import PaperTrack
from .report import StepReport, TrackingWarning
from .sampling import in_blocks, stratified_sample
from .source import Source
from .track import Track

MIN_BATCH_ROWS = 3
_SAVED = (
    *("classes_", "n_features_in_", "feature_names_in_", "history_", "metadata_"),
    *("_column_names", "_n_columns", "_seed", "_track", "_previous"),
)
_NOT_SAVED = ("classifier", "transformer")


class CDOT(ClassifierMixin, Parameters):
    """A classifier that follows a drifting stream by optimal transport, with no new labels.

    Parameters
    ----------
    preset : "auto" takes every choice from the source. "paper" is the method of Ortiz-Jiménez
        et al. (arXiv 1909.11448), which needs its weights tuned.
    reg, class_reg, time_reg : the weights of the entropy, the class term and the time term. None
        takes the preset's. They are relative to the source's total variance under "paper", and
        to a cost in nats under "auto".
    cost : under "paper", measure from the last mapped source ("sequential") or the original
        ("static").
    classifier : a scikit-learn classifier to fit on the mapped source at each step, in place of
        the preset's own.
    transformer : a scikit-learn transformer or a function that turns rows or images into the
        features to track. A copy is fitted on the source. `mapped_`, `transform` and
        `inverse_transform` then give features.
    max_rows : under "auto", the most rows of the source to keep, and of a batch to adapt on.
    device : a torch device, such as "cuda", on which to solve the couplings. None uses NumPy.
    random_state : the seed for sampling.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba` and of each report's class shares.
    history_ : a StepReport for each batch so far.
    mapped_, mapped_labels_ : the source carried to the latest batch, and its labels.
    metadata_ : a dict of JSON values and arrays, saved with the model, for the caller's own use.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, warmup: Iterable[ArrayLike] = ()) -> Self:
        """Learn the labelled source, then adapt through the unlabelled `warmup` batches."""
        self._check_parameters()
        # Work on a copy, so that a failed fit leaves a fitted model whole.
        fresh = copy.copy(self)._start(X, y)
        for batch in warmup:
            fresh.adapt(batch)
        self.__dict__ = fresh.__dict__
        return self

    def adapt(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Follow the stream to the batch `X`. If this fails, the model is as it was.

        `y` has an entry for each row: its label if that is known, or else None or NaN.
        """
        check_is_fitted(self)
        return self._step(self._track, len(self.history_), X, y)

    def correct(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Take the latest step again, now that some labels of its batch `X` are known."""
        check_is_fitted(self)
        if not self.history_:
            raise ValueError("There is no step to correct yet: call adapt(X, y).")
        return self._step(self._previous, len(self.history_) - 1, X, y)

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row, as of the latest batch."""
        codes = self._each_row(self._codes, X)
        return self.classes_[codes]

    @available_if(lambda self: self.classifier is None or hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """The probability of each of ``classes_``, supposing that the track is right."""
        return self._each_row(self._proba, X)

    def transform(self, X: ArrayLike) -> NDArray:
        """Carry rows of the source's domain to the present."""
        return self._each_row(lambda rows: self._track.carry(rows), X)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, warmup: Iterable[ArrayLike] = ()
    ) -> NDArray:
        """The source carried through the `warmup` batches."""
        return self.fit(X, y, warmup).transform(X)

    def inverse_transform(self, X: ArrayLike) -> NDArray:
        """Carry rows of the present back to the source's domain."""
        return self._each_row(lambda rows: self._track.carry_back(rows), X)

    def forecast(self) -> Self:
        """A copy of the model one step ahead, for rows whose batch is not complete yet."""
        check_is_fitted(self)
        ahead = self._snapshot()
        ahead.history_, ahead.metadata_ = list(self.history_), copy.deepcopy(self.metadata_)
        ahead._move_to(self._track.forecast())
        return ahead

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
        interest = track.interest(rows) if isinstance(track, Track) else np.ones(len(rows))
        return sample[representative_rows(track.embed(rows), interest, n, self._seed)]

    def save(self, path: str | os.PathLike) -> None:
        """Write the model for `cdot.load`. An old file is replaced whole or not at all."""
        check_is_fitted(self)
        params = self.get_params(deep=False)
        missing = [name for name in _NOT_SAVED if params.pop(name) is not None]
        if not isinstance(self.random_state, int | np.integer):
            params["random_state"] = None
        params["device"] = None if self.device is None else str(self.device)
        attributes = {name: getattr(self, name) for name in _SAVED if hasattr(self, name)}
        state = {"params": params, "missing": missing, "attributes": attributes}
        storage.write(path, state)

    @property
    def mapped_(self) -> NDArray:
        return self._track.mapped

    @property
    def mapped_labels_(self) -> NDArray:
        return self.classes_[self._track.labels]

    def __sklearn_tags__(self) -> Any:
        return replace(super().__sklearn_tags__(), transformer_tags=TransformerTags())

    def _start(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows = self._source_rows(X, y)
        self.classes_, codes = inputs.encode_source_labels(y, len(rows))
        self.history_: list[StepReport] = []
        self.metadata_: dict[str, Any] = {}
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        self._previous: Track | PaperTrack
        if self.preset == "paper":
            self._previous = PaperTrack.start(rows.astype(float), codes, self.cost == "static")
        else:
            rng = np.random.default_rng(self._seed)
            self._previous = Track.start(Source.fit(rows, codes, self.max_rows, rng))
        self._move_to(self._previous)
        return self

    def _step(self, start: Track | PaperTrack, step: int, X: ArrayLike, y: Any) -> Self:
        rows = self._rows(X, f"batch {step}")
        known = inputs.encode_known_labels(y, self.classes_, len(rows), f"batch {step}")
        track, report = self._advance(start, step, rows, known)
        if report.status == "uncertain" and not self._track.in_doubt:
            message = f"Batch {step} is uncertain: {report.reason}. Label a few of its rows"
            warnings.warn(f"{message} (see suggest_labels).", TrackingWarning, stacklevel=3)
        self._move_to(track)
        self._previous = start
        n_labelled = int((known != inputs.UNLABELLED).sum())
        self.history_[step:] = [replace(report, step=step, n_rows=len(rows), n_labelled=n_labelled)]
        return self

    def _advance(
        self, start: Track | PaperTrack, step: int, rows: NDArray, known: NDArray
    ) -> tuple[Track | PaperTrack, StepReport]:
        if len(rows) < MIN_BATCH_ROWS:
            reason = f"a batch needs at least {MIN_BATCH_ROWS} rows to show a drift"
            shares = tuple(start.shares.tolist())
            return start, StepReport(status="skipped", reason=reason, class_shares=shares)
        if isinstance(start, Track):
            rng = np.random.default_rng([self._seed, step])
            sample = stratified_sample(known == inputs.UNLABELLED, self.max_rows, rng)
            rows, known = rows[sample], known[sample]
        return start.advance(rows, known, self._solver())

    def _move_to(self, track: Track | PaperTrack) -> None:
        classifier = self.classifier
        if classifier is None and isinstance(track, PaperTrack):
            classifier = KNeighborsClassifier(1)
        if classifier is not None:
            classifier = clone(classifier).fit(track.embed(track.mapped), track.labels)
        self._track, self._classifier = track, classifier

    def _each_row(self, function: Callable[[NDArray], NDArray], X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        rows = self._rows(X, "X")
        if not len(rows):
            return function(np.zeros((1, self._n_columns)))[:0]
        return in_blocks(function, rows, self._track.row_width)

    def _proba(self, rows: NDArray) -> NDArray:
        if self._classifier is None and isinstance(self._track, Track):
            return self._track.proba(rows)
        return self._classifier.predict_proba(self._track.embed(rows))

    def _codes(self, rows: NDArray) -> NDArray:
        if self._classifier is None:
            return self._proba(rows).argmax(axis=1)
        return self._classifier.predict(self._track.embed(rows))

    def _snapshot(self) -> Self:
        """A model that stays at this step. Tracks are immutable, so it can share them."""
        snapshot = copy.copy(self)
        snapshot.history_ = []
        return snapshot


def load(path: str | os.PathLike, *, classifier: Any = None, transformer: Any = None) -> CDOT:
    """Read a model that `CDOT.save` wrote. No code in the file is run.

    A classifier or a transformer is code, so it is not in the file. If the model had them, pass
    its ``classifier`` and its fitted ``transformer_`` again.
    """
    state = storage.read(path)
    given = {"classifier": classifier, "transformer": transformer}
    if state["missing"] != [name for name in _NOT_SAVED if given[name] is not None]:
        needed = " and ".join(f"{name}=" for name in state["missing"]) or "neither"
        raise ValueError(
            f"Of classifier= and transformer=, which a file cannot hold, {path} needs {needed}."
        )
    model = CDOT(**state["params"], **given)
    for name in state["attributes"].keys() & _SAVED:
        setattr(model, name, state["attributes"][name])
    model.transformer_ = None if transformer is None else as_transformer(transformer)
    model._move_to(model._track)
    return model
