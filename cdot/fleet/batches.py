"""A device's rows of a data frame, and what `Fleet` does with them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..tracking import CDOT, TrackingWarning


class Answers(NamedTuple):
    """One entry a row. A classifier with no probabilities has NaN for its confidence."""

    predicted: np.ndarray
    confidence: np.ndarray
    status: np.ndarray


@dataclass(frozen=True)
class Batches:
    """Rows with their labels, None where unknown, and the numbers of their periods."""

    X: pd.DataFrame
    y: np.ndarray
    periods: np.ndarray
    template: CDOT
    wants_answers: bool = False

    def __call__(self, rows: np.ndarray) -> Self:
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], periods=self.periods[rows])

    def source(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero((self.periods == self.periods.min()) & ~pd.isna(self.y))
        return rows, self.y[rows]

    def fit(self) -> CDOT:
        return clone(self.template).fit(self.X, self.y)

    def adapt(self, model: CDOT | None) -> tuple[CDOT, Answers | None]:
        n_rows = len(self.y)
        answers = Answers(np.full(n_rows, None), np.full(n_rows, np.nan), np.full(n_rows, None))
        # The fleet warns once, for all of its devices.
        with warnings.catch_warnings(action="ignore", category=TrackingWarning):
            for period in np.unique(self.periods):
                rows = np.flatnonzero(self.periods == period)
                if model is None:
                    model = self(self.source()[0]).fit()
                else:
                    model.adapt(self.X.iloc[rows], self.y[rows])
                if self.wants_answers:
                    for column, values in zip(answers, _say(model, self.X.iloc[rows]), strict=True):
                        column[rows] = values
        assert model is not None
        return model, answers if self.wants_answers else None


@dataclass(frozen=True)
class Correction(Batches):
    """Late labels for one of the device's steps."""

    step: int = -1

    def adapt(self, model: CDOT | None) -> tuple[CDOT, None]:
        assert model is not None
        with warnings.catch_warnings(action="ignore", category=TrackingWarning):
            return model.correct(self.X, self.y, self.step), None


def _say(model: CDOT, X: pd.DataFrame) -> tuple[Any, Any, str]:
    status = model.history_[-1].status if model.history_ else "source"
    if not hasattr(model, "predict_proba"):
        return model.predict(X), np.nan, status
    proba = model.predict_proba(X)
    codes = proba.argmax(axis=1)
    if model.classifier is not None:  # it may have a threshold of its own
        codes = np.searchsorted(model.classes_, model.predict(X))
    return model.classes_[codes], proba[np.arange(len(X)), codes], status
