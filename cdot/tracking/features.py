"""A user's table as numbers, and back."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .sampling import robust_moments

MAX_CATEGORIES, MAX_INDICATORS = 10_000, 100
# In standard deviations. Squares of anything farther would overflow float32.
FARTHEST = 1e9


@dataclass(frozen=True)
class Rows:
    """Rows in two forms.

    Attributes
    ----------
    values : (rows, columns) numbers. A missing cell is NaN, and a category is its position among
        the source's, or -1 if it is not one of them.
    table : the same rows as the user gave them, if that was a data frame.
    """

    values: NDArray
    table: Any = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: NDArray | slice) -> "Rows":
        if self.table is None:
            return Rows(self.values[chosen])
        if isinstance(self.table, pd.DataFrame):
            return Rows(self.values[chosen], self.table.iloc[chosen])
        return Rows(self.values[chosen], nw.from_native(self.table)[chosen].to_native())

    def __add__(self, other: "Rows") -> "Rows":
        if not len(self) or not len(other):
            return self if len(self) else other
        values = np.vstack([self.values, other.values])
        if self.table is None or other.table is None:
            return Rows(values)
        # pandas joins columns whose types differ, as those of single rows often do.
        table = pd.concat([as_pandas(self.table), as_pandas(other.table)])
        if isinstance(self.table, pd.DataFrame):
            return Rows(values, table)
        backend = nw.from_native(self.table).implementation
        return Rows(
            values,
            nw.from_arrow(
                nw.from_native(table.reset_index(drop=True)), backend=backend
            ).to_native(),
        )

    @property
    def bare(self) -> "Rows":
        return Rows(self.values)

    @property
    def as_given(self) -> Any:
        return self.values if self.table is None else self.table

    def replacing(self, columns: NDArray, readings: NDArray) -> "Rows":
        """The same rows with other `readings` in some numeric columns."""
        values = self.values.astype(float)
        values[:, columns] = readings
        if self.table is None or not len(columns):
            return Rows(values, self.table)
        if isinstance(self.table, pd.DataFrame):
            table = self.table.copy(deep=False)
            for column in columns:
                table.isetitem(column, values[:, column])
            return Rows(values, table)
        frame = nw.from_native(self.table)
        series = [
            nw.new_series(frame.columns[c], values[:, c], backend=frame.implementation)
            for c in columns
        ]
        return Rows(values, frame.with_columns(each.fill_nan(None) for each in series).to_native())


def as_pandas(X: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow frame as a pandas one."""
    return X if isinstance(X, pd.DataFrame) else nw.from_native(X).to_pandas()


def find_categories(frame: pd.DataFrame) -> list[list | None]:
    """For each column, its categories with the commonest first, or None if it holds numbers."""
    return [_categories(name, column) for name, column in frame.items()]


def _categories(name: Any, column: pd.Series) -> list | None:
    if pd.api.types.is_numeric_dtype(column):
        return None
    counts = column.astype(object).value_counts()
    if not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind not in "mM":
        is_text = pd.isna(pd.to_numeric(counts.index.to_numpy(object), errors="coerce"))
        if not is_text.any():
            return None
        if counts[is_text].sum() < counts.sum() / 2:
            raise ValueError(
                f"Column {name!r} of the source holds numbers, but also "
                f"{counts.index[is_text][0]!r}. Mark a missing cell with NaN or None. If the "
                'column holds categories, give it the dtype "category".'
            )
    found = counts.index[:MAX_CATEGORIES].tolist()
    return [each for each in found if isinstance(each, str | int | float)]


def to_numbers(frame: pd.DataFrame, categories: list[list | None], what: str) -> pd.DataFrame:
    """The frame with each category replaced by its position."""
    if not any(categories) and all(each.kind in "fiub" for each in frame.dtypes):
        return frame
    numbers = frame.copy(deep=False)
    for position, ((name, column), known) in enumerate(zip(frame.items(), categories, strict=True)):
        if known is not None:
            codes = pd.Index(known, dtype=object).get_indexer(column.astype(object))
            numbers.isetitem(position, np.where(column.isna(), np.nan, codes))
        elif not pd.api.types.is_numeric_dtype(column):
            try:
                cells = column.astype(object).where(column.notna(), np.nan)
                numbers.isetitem(position, cells.astype(float))
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Column {name!r} holds numbers in the source, but not in {what}: {error}."
                ) from None
    return numbers


def to_frame(values: NDArray, names: list | None, categories: list[list | None]) -> pd.DataFrame:
    """The inverse of `to_numbers`."""
    frame = pd.DataFrame(values, columns=names)
    for position, known in enumerate(categories):
        if known is not None:
            codes = np.nan_to_num(values[:, position], nan=-1).astype(int)
            frame.isetitem(position, np.array([*known, np.nan], dtype=object)[codes])
    return frame


@dataclass(frozen=True)
class Encoding:
    """What our own classifiers see: standardised numbers, then 0/1 indicators.

    A missing number takes its column's mean. Each of `incomplete`, the columns in which the source
    had missing cells, has an indicator, as has each (column, category) of `indicated`.
    """

    numeric: NDArray
    centres: NDArray
    scales: NDArray
    incomplete: NDArray
    indicated: NDArray

    @classmethod
    def fit(cls, values: NDArray, is_category: NDArray) -> Self:
        missing = np.isnan(values)
        numeric = np.flatnonzero(~is_category & ~missing.all(axis=0))
        centres, variances = robust_moments(values[:, numeric])
        indicated = [
            (column, code)
            for column in np.flatnonzero(is_category)
            for code in range(
                min(int(np.nanmax(values[:, column], initial=-1)) + 1, MAX_INDICATORS)
            )
            if (values[:, column] == code).sum() > 1
        ]
        scales = np.sqrt(np.where(variances > 0, variances, np.inf))
        incomplete = np.flatnonzero(missing.any(axis=0))
        return cls(numeric, centres, scales, incomplete, np.array(indicated, int).reshape(-1, 2))

    @property
    def n_features(self) -> int:
        return max(len(self.numeric) + len(self.incomplete) + len(self.indicated), 1)

    def __call__(self, values: NDArray) -> NDArray:
        numbers = np.clip(
            (values[:, self.numeric] - self.centres) / self.scales, -FARTHEST, FARTHEST
        )
        numbers[np.isnan(numbers)] = 0
        columns, codes = self.indicated.T
        blocks = [numbers, np.isnan(values[:, self.incomplete]), values[:, columns] == codes]
        features = np.concatenate(blocks, axis=1, dtype=np.float32)
        return features if features.shape[1] else np.zeros((len(values), 1), np.float32)
