"""The estimator's parameters, and the way from a user's `X` to rows of numbers."""

from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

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
from .features import Rows, as_pandas, find_categories, to_frame, to_numbers
from .settings import Settings

PRESETS = {"auto": Solver(1.0, 0.0, 0.0), "paper": Solver(0.5, 0.0, 1.0)}
MIN_MAX_ROWS = 10
_NUMBERS: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}


@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):
    """The parameters of `CDOT`, which documents them, and the input checks that they govern."""

    preset: str = "auto"
    _: KW_ONLY
    reg: float | None = None
    class_reg: float | None = None
    time_reg: float | None = None
    cost: str = "sequential"
    classifier: Any = None
    transformer: Any = None
    drifting: Any = None
    max_rows: int = 5000
    label_reach: int = 5
    device: str | None = None
    random_state: Any = 0
    settings: Settings | None = None

    if TYPE_CHECKING:
        _categories: list[list | None] = field(init=False)

    def _check_parameters(self) -> None:
        for name, choices in (("preset", tuple(PRESETS)), ("cost", ("sequential", "static"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.cost == "static" and self.preset != "paper":
            raise ValueError('cost="static" needs preset="paper".')
        if self.preset == "paper" and not (self.drifting is None and self.settings is None):
            raise ValueError('drifting= and settings= are for the default preset, not for "paper".')
        if not isinstance(self.settings, Settings | None):
            raise ValueError(f"settings must be a cdot.tracking.Settings; got {self.settings!r}.")
        for name, least in (("max_rows", MIN_MAX_ROWS), ("label_reach", 1)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
        self._solver().check_device()

    def _solver(self) -> Solver:
        weights: dict[str, Any] = {
            name: check_number(name, getattr(self, name), positive=name == "reg")
            for name in ("reg", "class_reg", "time_reg")
            if getattr(self, name) is not None
        }
        return replace(PRESETS[self.preset], device=self.device, **weights)

    def _source_rows(self, X: Any, y: Any) -> Rows:
        """As `_rows`, but it fixes the columns and fits the transformer."""
        self._column_names, self.transformer_ = inputs.column_names(X), None
        if self.transformer is not None:
            self.transformer_ = clone(as_transformer(self.transformer))
            X = self.transformer_.fit_transform(self._for_transformer(X, reset=True), y)
        return self._read(X, "the source", reset=True)

    def _rows(self, X: Any, what: str) -> Rows:
        if inputs.is_empty(X):
            return Rows(np.empty((0, len(self._categories))))
        X = inputs.in_column_order(X, self._column_names, what)
        if self.transformer_ is not None:
            X = self.transformer_.transform(self._for_transformer(X, reset=False))
        return self._read(X, what, reset=False)

    def _for_transformer(self, X: Any, reset: bool) -> Any:
        """A function, or a transformer tagged for images, sees them as they are. Others, flat."""
        first = self.transformer_
        while isinstance(first, Pipeline):
            first = first[0]
        flat = inputs.flattened(X)
        validate_data(self, flat, reset=reset, skip_check_array=True)
        tagged = hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.three_d_array
        return X if tagged or isinstance(first, FunctionTransformer) else flat

    def _read(self, X: Any, what: str, reset: bool) -> Rows:
        X, names = inputs.flattened(X), inputs.column_names(X)
        table = None if names is None else X
        if self.transformer_ is None:
            if table is None:
                X = check_array(X, **_NUMBERS)
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif not reset and np.shape(X)[1:] != (len(self._categories),):
            raise ValueError(
                f"The transformer gave the shape {np.shape(X)} for {what}, "
                f"but it gave {len(self._categories)} columns for the source."
            )
        if table is not None:
            X = as_pandas(table)
            self._categories = find_categories(X) if reset else self._categories
            X = to_numbers(X, self._categories, what)
            # scikit-learn's look at a frame's types takes longer than labelling a small batch.
            if all(isinstance(each, np.dtype) and each.kind == "f" for each in X.dtypes):
                X = X.to_numpy()
        elif not reset and any(each is not None for each in self._categories):
            raise ValueError(f"The source has categorical columns, so {what} must be a data frame.")
        values = check_array(X, **_NUMBERS)
        if reset and table is None:
            self._categories = [None] * values.shape[1]
        if self.preset == "paper" and self._is_category.any():
            name = (names or [])[self._is_category.argmax()]
            raise ValueError(
                f'Column {name!r} of {what} is not numeric, and preset="paper" takes only numbers. '
                "Encode the column, or use the default preset."
            )
        inputs.require_finite(values, names, what, allow_missing=self.preset != "paper")
        return Rows(values, table)

    @property
    def _is_category(self) -> NDArray:
        return np.array([each is not None for each in self._categories])

    def _as_table(self, values: NDArray) -> Any:
        """Numbers as an array, or as a DataFrame if some stand for categories."""
        if not self._is_category.any():
            return values
        return to_frame(values, self._column_names, self._categories)


def as_transformer(transformer: Any) -> Any:
    return transformer if hasattr(transformer, "transform") else FunctionTransformer(transformer)
