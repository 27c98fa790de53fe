"""The estimator's parameters, and the way from a user's `X` to a matrix of finite numbers."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from ..transport.checks import check_number
from . import inputs
from .coupling import Solver

PRESETS = {"auto": Solver(1.0, 0.0, 1.0), "paper": Solver(0.5, 0.0, 1.0)}
MIN_MAX_ROWS = 10


class Parameters(BaseEstimator):
    """See `CDOT`."""

    def __init__(
        self,
        preset: str = "auto",
        *,
        reg: float | None = None,
        class_reg: float | None = None,
        time_reg: float | None = None,
        cost: str = "sequential",
        classifier: Any = None,
        transformer: Any = None,
        max_rows: int = 5000,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.preset = preset
        self.reg = reg
        self.class_reg = class_reg
        self.time_reg = time_reg
        self.cost = cost
        self.classifier = classifier
        self.transformer = transformer
        self.max_rows = max_rows
        self.device = device
        self.random_state = random_state

    def _check_parameters(self) -> None:
        for name, choices in (("preset", tuple(PRESETS)), ("cost", ("sequential", "static"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.cost == "static" and self.preset != "paper":
            raise ValueError('cost="static" is a variant of preset="paper" only.')
        if not isinstance(self.max_rows, Integral) or self.max_rows < MIN_MAX_ROWS:
            raise ValueError(
                f"max_rows must be a whole number, {MIN_MAX_ROWS} or more; got {self.max_rows!r}."
            )
        self._solver().check_device()

    def _solver(self) -> Solver:
        weights: dict[str, Any] = {
            name: check_number(name, getattr(self, name), positive=name == "reg")
            for name in ("reg", "class_reg", "time_reg")
            if getattr(self, name) is not None
        }
        return replace(PRESETS[self.preset], device=self.device, **weights)

    def _source_rows(self, X: Any, y: Any) -> NDArray:
        """As `_rows`, but it fixes the columns and fits the transformer."""
        self._column_names, self.transformer_ = inputs.column_names(X), None
        if self.transformer is not None:
            self.transformer_ = clone(as_transformer(self.transformer))
            X = self.transformer_.fit_transform(self._for_transformer(X, reset=True), y)
        return self._matrix(X, "the source", reset=True)

    def _rows(self, X: Any, what: str) -> NDArray:
        if inputs.is_empty(X):
            return np.empty((0, self._n_columns))
        X = inputs.in_column_order(X, self._column_names, what)
        if self.transformer_ is not None:
            X = self.transformer_.transform(self._for_transformer(X, reset=False))
        return self._matrix(X, what, reset=False)

    def _for_transformer(self, X: Any, reset: bool) -> Any:
        """A function, or a transformer tagged for images, sees them as they are. Others, flat."""
        first = self.transformer_
        while isinstance(first, Pipeline):
            first = first[0]
        flat = inputs.flattened(X)
        validate_data(self, flat, reset=reset, skip_check_array=True)
        tagged = hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.three_d_array
        return X if tagged or isinstance(first, FunctionTransformer) else flat

    def _matrix(self, X: Any, what: str, reset: bool) -> NDArray:
        X = inputs.flattened(X)
        inputs.require_numbers(X, what)
        options = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
        names = None
        if self.transformer_ is None:
            rows = validate_data(self, X, reset=reset, **options)
            names = self._column_names
        else:
            rows = check_array(X, **options)
        if reset:
            self._n_columns = rows.shape[1]
        elif rows.shape[1] != self._n_columns:
            raise ValueError(
                f"The transformer gave {rows.shape[1]} columns for {what}, "
                f"and {self._n_columns} for the source."
            )
        inputs.require_finite(rows, names, what)
        return rows


def as_transformer(transformer: Any) -> Any:
    return transformer if hasattr(transformer, "transform") else FunctionTransformer(transformer)
