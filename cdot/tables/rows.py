"""From cells to what the model reads: a time, features and perhaps a label for each row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .categories import hashed, recoded
from .cycles import refuse_cycles
from .features import Features, read_features, split_names
from .identity import fingerprints, numbered
from .labels import is_labelled, read_labels
from .missing import blank_codes
from .options import Conventions, Options
from .table import Table
from .times import read_times


@dataclass(frozen=True)
class Rows:
    """One entry a row in each array.

    `ids` tell a row from all others by its time and features: see `identity` for them, `keys` and
    `remainders`. `numbers` are the row numbers in the file. An empty cell is NaN in `X`, and None
    in `labels`. A category is its position among those of the `conventions`.
    """

    ids: np.ndarray
    numbers: np.ndarray
    times: np.ndarray
    X: np.ndarray
    labels: np.ndarray
    keys: np.ndarray
    remainders: np.ndarray
    conventions: Conventions

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: Any) -> Self:
        return replace(self, **{name: array[chosen] for name, array in self.arrays.items()})

    def __add__(self, later: Self) -> Self:
        """Both must have the conventions of `later`: see `in_coding_of`."""
        pairs = zip(self.arrays.items(), later.arrays.values(), strict=True)
        joined: dict[str, Any] = {name: np.concatenate([a, b]) for (name, a), b in pairs}
        return replace(later, **joined)

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if name != "conventions"}

    def in_coding_of(self, other: Self, features: list[str]) -> tuple[Self, Self]:
        """These rows and the `other`, in its coding, with any categories that only these have."""
        X, categories = self.X.copy(), dict(other.conventions.categories)
        for name, own in self.conventions.categories.items():
            categories[name] = list(dict.fromkeys(categories[name] + own))
            values = X[:, features.index(name)]
            values[:] = recoded(values, pd.Index(categories[name]).get_indexer(own).tolist())
        conventions = replace(other.conventions, categories=categories)
        return replace(self, X=X, conventions=conventions), replace(other, conventions=conventions)

    def frame(self, features: Iterable[str]) -> pd.DataFrame:
        frame = pd.DataFrame(self.X, columns=list(features), copy=False)
        for name, categories in self.conventions.categories.items():
            codes = frame[name].fillna(-1).to_numpy(int)
            frame[name] = pd.Categorical.from_codes(codes, pd.Index(categories, dtype=object))
        return frame


def read_rows(
    table: Table, options: Options, known: list[str] | None, notes: list[str]
) -> tuple[Rows, list[str], str]:
    """The rows, the features' names and the decimal mark. `known` are a saved model's features."""
    clocks = [table.column(n, "--time") for n in split_names(options.time_columns, table.names)]
    device = table.column(options.by, "--by") if options.by else None
    label = table.find(options.label) if options.label else None
    if options.label and label is None:
        if known is None:
            table.column(options.label, "--label")
        notes.append(f"There is no column {options.label!r}, so no labels are used.")
    if any(label is column for column in clocks):
        raise ValueError("--time and --label name the same column.")
    if device is not None and any(device is column for column in [label, *clocks]):
        raise ValueError("--by names the same column as --time or --label.")
    features = read_features(table, options, known, [*clocks, label, device], notes)
    decimal, numbers = features.decimal or ".", table.row_numbers.to_numpy()
    labels = np.full(len(numbers), None) if label is None else read_labels(label)
    times, time_form = numbers, None
    if clocks:
        times, time_form = read_times(clocks, options, decimal)
        refuse_cycles(table, clocks, times, is_labelled(labels, options.spelling), options)
    # Before the codes are blanked, so that a row is the same whatever --missing says.
    keys, remainders = _fingerprints(times, features)
    for values, name, column in zip(features.X.T, features.names, features.columns, strict=True):
        if name not in features.categories:
            blank_codes(values, column, options)
    conventions = Conventions(features.decimal, time_form, features.categories)
    rows = Rows(numbered(keys), numbers, times, features.X, labels, keys, remainders, conventions)
    return rows, features.names, decimal


def _fingerprints(times: np.ndarray, features: Features) -> tuple[np.ndarray, np.ndarray]:
    columns = (
        hashed(values, features.categories[name]) if name in features.categories else values
        for name, values in zip(features.names, features.X.T, strict=True)
    )
    keys, remainders = fingerprints(times, columns, features.names)
    # The further digits of single precision are an accident of how the table was saved.
    if any(column.dtype.kind == "f" and column.dtype.itemsize < 8 for column in features.columns):
        remainders[:] = np.nan
    return keys, remainders
