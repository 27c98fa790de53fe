"""A labelled history as users have it: with categories, empty cells, gaps and identifiers."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .periods import Period, require_enough_rows

MIN_SOURCE_ROWS = 20
MIN_PERIOD_ROWS = 5
# With fewer rows, measurements too may all differ and rise.
MIN_IDENTIFIER_ROWS = 20
DISTINCT_SHARE = 0.95
# A label on fewer rows is more likely a typing mistake than a class.
MIN_CLASS_ROWS = 3


@dataclass(frozen=True, eq=False)
class History:
    """Features `X` in the user's own columns, a labelled `source`, and the `periods` after it.

    `codes` holds each row's position in `classes`, or -1 if it has no label.
    """

    X: pd.DataFrame
    classes: np.ndarray
    codes: np.ndarray
    source: Period
    periods: list[Period]

    @classmethod
    def of(
        cls,
        X: pd.DataFrame,
        labels: pd.Series,
        periods: list[Period],
        source_periods: int = 1,
        required: Collection[Any] = (),
    ) -> Self:
        """The source grows until a classifier can be fitted, and it has the `required` classes."""
        classes, codes = _encode(labels)
        if absent := set(required) - set(classes.tolist()):
            raise ValueError(
                f"The classifier knows the class {absent.pop()!r}, but column {labels.name!r} "
                f"holds only {classes.tolist()}."
            )
        require_enough_rows(periods, MIN_PERIOD_ROWS)
        counts, needed = np.zeros(len(classes)), [c in required for c in classes.tolist()]
        for n, period in enumerate(periods, 1):
            counts += _class_counts(codes[period.rows], classes)
            if n >= source_periods and _are_enough(counts) and counts[needed].all():
                break
        if not any((codes[period.rows] >= 0).any() for period in periods[n:]):
            raise ValueError(
                f"No labelled period is left to test on: training takes {n} of {len(periods)}. "
                f"It needs {MIN_SOURCE_ROWS} labelled rows and two classes, and a back-test needs "
                "labels after that too. Give a longer labelled history, or cut shorter periods."
            )
        return cls(X, classes, codes, _joined(periods[:n]), periods[n:])

    def labelled(self, period: Period) -> tuple[pd.DataFrame, np.ndarray]:
        """The period's rows that have a label, and those labels."""
        rows = period.rows[self.codes[period.rows] >= 0]
        return self.X.iloc[rows], self.classes[self.codes[rows]]

    def latest(self, n: int) -> Period:
        """The last of the first `n` periods, with any before it that a classifier would need."""
        counts, taken = np.zeros(len(self.classes)), []
        for period in reversed([self.source, *self.periods[:n]]):
            counts += _class_counts(self.codes[period.rows], self.classes)
            taken.append(period)
            if _are_enough(counts):
                break
        return _joined(taken[::-1])


def identifiers(X: pd.DataFrame, order: Sequence[int] | np.ndarray) -> list[Hashable]:
    """The columns that name or date a row, and do not measure it. `order` is the rows' in time."""
    return [name for name, column in X.items() if _is_identifier(column, order)]


def _is_identifier(column: pd.Series, order: Sequence[int] | np.ndarray) -> bool:
    if column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in ("date", "period"):
        return True
    cells = column.dropna()
    if len(cells) < MIN_IDENTIFIER_ROWS or cells.nunique() < DISTINCT_SHARE * len(cells):
        return False
    if not pd.api.types.is_numeric_dtype(cells):
        return bool(pd.to_numeric(cells.iloc[:100].astype(object), errors="coerce").isna().all())
    values = column.to_numpy(float, na_value=np.nan)
    return is_counter(values) or is_counter(values[order])


def is_counter(values: np.ndarray) -> bool:
    """Whether numbers count rows or time: whole, nearly all different, and sorted or dense."""
    if (np.modf(values[:MIN_IDENTIFIER_ROWS])[0] > 0).any():
        return False
    values = values[~np.isnan(values)]
    if len(values) < MIN_IDENTIFIER_ROWS or not np.isfinite(values).all() or (values % 1).any():
        return False
    steps = np.diff(values)
    is_regular = (steps >= 0).all() or (steps <= 0).all() or np.ptp(values) < 2 * len(values)
    return bool(is_regular and len(pd.unique(values)) >= DISTINCT_SHARE * len(values))


def are_mostly_distinct(n_classes: int, n_labels: int) -> bool:
    """Whether a column has too many different labels for them to be classes."""
    return n_classes > max(MIN_SOURCE_ROWS, n_labels / 2)


def _encode(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    cells = labels.astype(object)
    codes, found = pd.factorize(cells.mask(cells.isin([""])))
    values = found.infer_objects().to_numpy()
    if len(values) < 2:
        raise ValueError(f"Column {labels.name!r} needs two classes or more; it has {len(values)}.")
    is_text = all(isinstance(value, str) for value in values)
    if not is_text and (values.dtype.kind not in "biuf" or (values % 1).any()):
        raise ValueError(
            f"Column {labels.name!r} holds {values[:4].tolist()}. Classes are all text, all whole "
            "numbers or all truth values."
        )
    if are_mostly_distinct(len(values), (codes >= 0).sum()):
        raise ValueError(
            f"Most labels in column {labels.name!r} differ, so it does not hold classes."
        )
    classes, positions = np.unique(values, return_inverse=True)
    return classes, np.append(positions, -1)[codes]


def _class_counts(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.bincount(codes[codes >= 0], minlength=len(classes))


def _are_enough(counts: np.ndarray) -> bool:
    return counts.sum() >= MIN_SOURCE_ROWS and (counts > 0).sum() > 1


def _joined(periods: list[Period]) -> Period:
    name = periods[0].name if len(periods) == 1 else f"{periods[0].name} to {periods[-1].name}"
    return Period(name, np.concatenate([period.rows for period in periods]))
