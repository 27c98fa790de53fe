"""From cells to what the model reads: a time, features and perhaps a label for each row."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from .features import read_features
from .labels import read_labels
from .options import Options
from .table import Table
from .times import read_times


@dataclass(frozen=True)
class Rows:
    """One entry a row in each array.

    `ids` tell a row from all others by its time and features, in whichever file it comes.
    `numbers` are the row numbers in the file. An empty cell is NaN in `X`, and None in `labels`.
    """

    ids: np.ndarray
    numbers: np.ndarray
    times: np.ndarray
    X: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def frame(self, features: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame(self.X, columns=list(features), copy=False)


def read_rows(
    table: Table, options: Options, known: list[str] | None, notes: list[str]
) -> tuple[Rows, list[str], str]:
    """The rows, the features' names and the decimal mark. `known` are a saved model's features."""
    time = table.column(options.time, "--time") if options.time else None
    label = table.find(options.label) if options.label else None
    if options.label and label is None:
        if known is None:
            table.column(options.label, "--label")
        notes.append(f"There is no column {options.label!r}, so no labels are used.")
    if time is not None and time is label:
        raise ValueError("--time and --label name the same column.")
    X, names, decimal = read_features(table, options, known, [time, label], notes)
    numbers = table.row_numbers.to_numpy()
    times = numbers if time is None else read_times(time, options.time_format, decimal)
    labels = np.full(len(X), None) if label is None else read_labels(label)
    return Rows(_identify(times, X, names), numbers, times, X, labels), names, decimal


def _identify(times: np.ndarray, X: np.ndarray, names: list[str]) -> np.ndarray:
    """Features count to single precision, since saving a table again may change the last digits."""
    ids = _scramble((times + 0.0 if times.dtype.kind in "iuf" else times).view(np.uint64))
    for name, values in zip(names, X.T, strict=True):
        with np.errstate(over="ignore"):
            rounded = np.nan_to_num(values.astype(np.float32) + np.float32(0), nan=np.inf)
        salt = np.uint64(zlib.crc32(name.casefold().encode()) << 32)
        ids += _scramble(rounded.view(np.uint32) + salt)
    repeats = pd.Series(ids).groupby(ids, sort=False).cumcount().to_numpy(np.uint64)
    return _scramble(ids + repeats)


def _scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's output function. Saved states hold its values, so it must never change."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31
