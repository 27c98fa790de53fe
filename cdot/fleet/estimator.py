"""`cdot.Fleet`."""

import os
import warnings
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..tracking import CDOT, TrackingWarning, inputs
from ..workers import Workers
from . import status, storage
from .batches import Answers, Batches, Correction
from .devices import (
    Devices,
    Failure,
    by_message,
    device_name,
    on_each,
    require_a_success,
    split_frame,
)
from .tracks import SavedModel, Tracks


class FleetWarning(UserWarning):
    """Some devices failed. The others have carried on."""


class Fleet(ClassifierMixin, BaseEstimator):
    """A `CDOT` for each device, adapted in parallel and saved in one file.

    `X` is always a pandas, polars or Arrow frame, with the column `by` and the features. A device
    whose first rows have 20 labels or more, of two classes or more, is fitted on those. Any other
    starts from the shared source, which is fitted once on all devices' first labels.

    A device that fails keeps its last model, and a `FleetWarning` names the cause. If all fail,
    that is a ValueError. After an error or an interruption, no model has changed.

    Parameters
    ----------
    by : the column that names each row's device. Names are compared as text.
    model : a CDOT with the parameters for every device. None takes the defaults.
    jobs : the number of processes, or -1 for one a core. Each has one thread.
    scheduler : the address of a Dask cluster, to use instead.

    Attributes
    ----------
    devices_ : the names of those that have a model. ``fleet[name]`` is a copy of one's CDOT.
    source_ : a copy of the shared source's CDOT.
    classes_ : the labels that any device knows, in the order of `predict_proba`.
    failures_ : the cause, for each device whose latest fit, step or correction failed.
    """

    def __init__(
        self,
        by: Hashable = "device",
        model: CDOT | None = None,
        *,
        jobs: int = -1,
        scheduler: str | None = None,
    ) -> None:
        self.by = by
        self.model = model
        self.jobs = jobs
        self.scheduler = scheduler

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start a new fleet from one period. In `y`, None or NaN marks a row with no label.

        A device that starts from the shared source takes its rows as its first batch.
        """
        template = CDOT() if self.model is None else self.model
        if not isinstance(template, CDOT):
            raise ValueError(f"model must be a CDOT, such as CDOT(classifier={template!r}).")
        if hasattr(template.transformer, "fit") and not isinstance(
            template.transformer, FrozenEstimator
        ):
            raise ValueError("A fleet's transformer must be a function or a FrozenEstimator.")
        template._check_parameters()
        tracks = Tracks(self.by, clone(template))
        devices, batches = self._batches(tracks, X, y)
        if pd.isna(batches.y).all():
            raise ValueError("A fleet needs labels to start from, and y has none.")
        self._advance(tracks, devices, batches)
        return self

    def adapt(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Take one step on each device that has rows in `X`. A new one starts as in `fit`."""
        check_is_fitted(self)
        self._advance(self._tracks, *self._batches(self._tracks, X, y))
        return self

    def adapt_predict(
        self, X: Any, y: ArrayLike | None = None, *, periods: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Adapt and label at once: each row's `predicted`, `confidence` and `status`.

        `periods` has each row's period, as anything that sorts in time. Each device then takes
        a step for each of its periods, and its rows are labelled as of their own. That opens its
        model once, where a loop over `adapt` and `predict` would twice a period.
        """
        check_is_fitted(self)
        devices, batches = self._batches(self._tracks, X, y, periods, wants_answers=True)
        n_rows = len(batches.y)
        failed = np.full(n_rows, status.FAILED, dtype=object)
        answers = Answers(np.full(n_rows, None), np.full(n_rows, np.nan), failed)
        self._advance(self._tracks, devices, batches, answers)
        return pd.DataFrame(answers._asdict(), batches.X.index).infer_objects()

    def correct(self, X: Any, y: ArrayLike, step: int = -1) -> Self:
        """Give late labels, as `CDOT.correct` does. `step` counts each device's own steps."""
        check_is_fitted(self)
        devices, batches = self._batches(self._tracks, X, y)
        if unknown := [name for name in devices if name not in self._tracks.statuses]:
            raise ValueError(f"Device {unknown[0]!r} has no model to correct.")
        self._advance(self._tracks, devices, Correction(**vars(batches), step=step))
        return self

    def predict(self, X: Any) -> NDArray:
        """Each row's label, from its device's model or else the shared source's.

        The rows of a device that fails get None.
        """
        check_is_fitted(self)
        labels = np.full(len(X), None)
        for rows, _, predicted in self._ask("predict", X):
            labels[rows] = predicted
        return labels if pd.isna(labels).any() else labels.astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each of ``classes_``, or NaN for the rows of a device that fails."""
        check_is_fitted(self)
        classes = pd.Index(self.classes_, dtype=object)
        proba = np.full((len(X), len(classes)), np.nan)
        for rows, own, values in self._ask("predict_proba", X):
            proba[rows] = 0
            proba[np.ix_(rows, classes.get_indexer(own.astype(object)))] = values
        return proba

    def summary(self) -> pd.DataFrame:
        """A row for each device: those that failed, and then the lowest estimated accuracy first.

        The figures are those of its latest step that was not skipped, or else of its source.
        """
        check_is_fitted(self)
        return status.summary(self._tracks.statuses, self.failures_)

    def save(self, path: str | os.PathLike) -> None:
        """Write all devices for `Fleet.load`. An old file is replaced whole or not at all."""
        check_is_fitted(self)
        storage.write(path, self._tracks)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        *,
        classifier: Any = None,
        transformer: Any = None,
        jobs: int = -1,
        scheduler: str | None = None,
    ) -> Self:
        """Read what `save` or `cdot adapt --by` wrote. No code in it is run: see `cdot.load`."""
        tracks = storage.read(path, classifier, transformer)
        fleet = cls(tracks.by, tracks.template, jobs=jobs, scheduler=scheduler)
        fleet._tracks, fleet.failures_ = tracks, {}
        return fleet

    def __getitem__(self, device: Any) -> CDOT:
        if device not in self:
            raise KeyError(f"The fleet has no device {device!r}.")
        return self._tracks.saved_model(device_name(device)).open()

    def __contains__(self, device: Any) -> bool:
        check_is_fitted(self)
        return device_name(device) in self._tracks.statuses

    def __iter__(self) -> Iterator[str]:
        return iter(self.devices_)

    @property
    def devices_(self) -> list[str]:
        check_is_fitted(self)
        return sorted(self._tracks.statuses)

    @property
    def source_(self) -> CDOT | None:
        check_is_fitted(self)
        source = self._tracks.source
        return None if source is None else SavedModel(None, source, self._tracks.template).open()

    @property
    def classes_(self) -> NDArray:
        check_is_fitted(self)
        known = (label for each in self._tracks.statuses.values() for label in each.classes)
        classes = sorted({*self._tracks.source_classes, *known}, key=lambda c: (type(c) is str, c))
        return np.array(classes, dtype=object if any(type(c) is str for c in classes) else None)

    def _batches(
        self, tracks: Tracks, X: Any, y: Any, periods: Any = None, wants_answers: bool = False
    ) -> tuple[Devices, Batches]:
        devices, X = split_frame(X, tracks.by, is_first=not tracks.statuses)
        labels = np.full(len(X), None) if y is None else np.asarray(y, dtype=object)
        if labels.shape != (len(X),):
            raise ValueError(f"X has {len(X)} rows, and y has the shape {labels.shape}.")
        times = np.zeros(len(X), int) if periods is None else inputs.encode_periods(periods, len(X))
        return devices, Batches(X, labels, times, tracks.template, wants_answers)

    def _advance(
        self, tracks: Tracks, devices: Devices, batches: Batches, answers: Answers | None = None
    ) -> None:
        before, failures = dict(tracks.statuses), {}
        with tracks.all_or_none():
            for name, result in tracks.advance(
                devices, batches, Workers(self.jobs, self.scheduler)
            ):
                if isinstance(result, Failure):
                    failures[name] = result.cause
                elif answers:
                    for column, values in zip(answers, result, strict=True):
                        column[devices[name]] = values
            require_a_success(devices, failures)
        earlier = self.failures_.items() if before else ()
        self.failures_: dict[str, str] = {n: c for n, c in earlier if n not in devices} | failures
        self._tracks = tracks
        _warn(failures, "Some devices failed, so their models were not changed.", FleetWarning)
        uncertain = {
            name: f"{now.reason}."
            for name, now in tracks.statuses.items()
            if now.status == "uncertain" != getattr(before.get(name), "status", None)
        }
        _warn(uncertain, "Some devices have become uncertain.", TrackingWarning)

    def _ask(self, method: str, X: Any) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Each device's rows, its classes, and its model's answer."""
        devices, X = split_frame(X, self._tracks.by)
        failures = {}
        for name, result in on_each(
            devices,
            lambda name: partial(
                _call, self._tracks.saved_model(name), method, X.iloc[devices[name]]
            ),
            Workers(self.jobs, self.scheduler),
        ):
            if isinstance(result, Failure):
                failures[name] = result.cause
            else:
                yield devices[name], *result
        require_a_success(devices, failures)
        _warn(failures, "Some devices failed, and their rows have no answer.", FleetWarning)


def _call(stored: SavedModel, method: str, X: pd.DataFrame) -> tuple[NDArray, NDArray]:
    model = stored.open()
    return model.classes_, getattr(model, method)(X)


def _warn(messages: dict[str, str], opening: str, category: type[Warning]) -> None:
    if messages:
        warnings.warn(" ".join([opening, *by_message(messages.items())]), category, stacklevel=4)
