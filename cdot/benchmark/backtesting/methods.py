"""The methods that a back-test compares. All begin as one classifier, fitted once."""

from collections.abc import Hashable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from cdot.datasets.history import MIN_PERIOD_ROWS
from cdot.tracking import CDOT
from cdot.tracking.features import find_categories

UNADAPTED, STANDARDISING, TRACKING = "not adapting", "standardising", "cdot"
FEW_LABELS, RETRAINING = "cdot with labels", "retraining"
# A column with no more whole numbers than this may hold codes, which a classifier must get intact.
MAX_CODES = 20


class Answer(NamedTuple):
    """Each row's position among the history's classes, and their probabilities if there are any."""

    codes: np.ndarray
    proba: np.ndarray | None


def answer(model: Any, X: pd.DataFrame, classes: np.ndarray) -> Answer:
    """A class that the model has not met has no probability."""
    positions, proba = pd.Index(classes, dtype=object), None
    if hasattr(model, "predict_proba"):
        proba = np.zeros((len(X), len(classes)))
        proba[:, positions.get_indexer(np.asarray(model.classes_, object))] = model.predict_proba(X)
        if isinstance(model, CDOT) and model.classifier is None:
            return Answer(proba.argmax(axis=1), proba)
    # The user's classifier may have a threshold of its own.
    return Answer(positions.get_indexer(np.asarray(model.predict(X), object).ravel()), proba)


def unadapted(fitted: CDOT) -> Any:
    return fitted.classifier_ if _wraps_directly(fitted) else fitted


def tracker(fitted: CDOT) -> CDOT:
    """A copy to adapt. It shares a frozen classifier, which may be large."""
    return deepcopy(fitted, {id(fitted.classifier): fitted.classifier})


def _wraps_directly(model: CDOT) -> bool:
    return model.classifier is not None and model.transformer is None and model.preset != "paper"


class Standardiser:
    """Gives each batch's readings the source's means and spreads. Empty cells stay empty."""

    def __init__(self, source: pd.DataFrame, drifting: Any) -> None:
        self._columns: list[Hashable]
        if drifting is None:
            numeric = source.columns[[found is None for found in find_categories(source)]]
            self._columns = [name for name in numeric if _holds_readings(source[name])]
        else:
            by_name = {str(name): name for name in source}
            self._columns = [
                by_name[str(each)] if str(each) in by_name else source.columns[each]
                for each in drifting
            ]
        if self._columns:
            self._source = self._batch = StandardScaler().fit(self._readings(source))

    def __call__(self, X: pd.DataFrame) -> pd.DataFrame:
        """A batch too small to have a spread is scaled as the one before it was."""
        if not self._columns:
            return X
        readings = self._readings(X)
        if len(X) >= MIN_PERIOD_ROWS:
            self._batch = StandardScaler().fit(readings)
        moved = self._source.inverse_transform(self._batch.transform(readings))
        X = X.copy()
        X[self._columns] = np.where(np.isnan(moved), readings, moved)
        return X

    def _readings(self, X: pd.DataFrame) -> np.ndarray:
        return X[self._columns].astype(float).to_numpy()


def _holds_readings(column: pd.Series) -> bool:
    values = np.unique(column.dropna().to_numpy(float))
    return len(values) > MAX_CODES or bool((values % 1).any())


class Retrainer:
    """The classifier, fitted anew in each period. Where that fails, an older one answers."""

    def __init__(self, fitted: CDOT) -> None:
        self._first = self._model = unadapted(fitted)
        own = fitted.classifier
        own = own.estimator if isinstance(own, FrozenEstimator) else own
        # With no drifting column, a CDOT fits its classifier and little else.
        no_drift: dict[str, Any] = {} if fitted.preset == "paper" else {"drifting": []}
        ours = clone(fitted).set_params(classifier=own, **no_drift)
        self._template = own if _wraps_directly(fitted) else ours
        self.problems: list[str] = []

    def learn(self, X: pd.DataFrame, y: np.ndarray) -> None:
        try:
            self._model = clone(self._template).fit(X, y)
        except (ValueError, TypeError) as error:  # a rare class, or a model that cannot be cloned
            self.problems.append(f"fitting failed with {error!r}")

    def answer(self, X: pd.DataFrame, classes: np.ndarray) -> Answer:
        try:
            return answer(self._model, X, classes)
        except ValueError as error:  # a category that one period lacked
            self.problems.append(f"the new classifier failed with {error!r}")
            return answer(self._first, X, classes)
