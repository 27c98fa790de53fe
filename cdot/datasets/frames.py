"""Streams from labelled tables in time order: a DataFrame of your own, or a public file."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..tables.numbers import read_numbers
from ..tables.table import as_text
from .files import Folder, data_folder, reading
from .periods import Period, split_periods
from .stream import Stream, from_batches

SOUZA = "the data of Souza, Silva, Gama and Batista (SDM 2015)"


@dataclass(frozen=True)
class PublicTable:
    """A CSV file under `streams/`. With no `window`, it is cut into 100 equal ones."""

    file: str
    origin: str = SOUZA
    window: int | None = None


PUBLIC_TABLES = {
    **{
        name: PublicTable(name)
        for name in ["2CDT", "1CSurr", "4CRE-V1", "5CVT", "UG_2C_2D", "MG_2C_2D", "GEARS_2C_2D"]
    },
    "keystroke": PublicTable("keystroke", window=200),
    "weather": PublicTable("noaa-weather", "the NOAA data of Elwell and Polikar (2011)", 365),
}


def from_frame(
    frame: pd.DataFrame,
    label: Hashable,
    time: Hashable | None = None,
    *,
    features: Sequence[Hashable] | None = None,
    every: str | float | None = None,
    batch_size: int | None = None,
    time_format: str | None = None,
    n_warmup: int = 0,
    name: str = "frame",
    random_state: int | None = 0,
) -> Stream:
    """Cut a fully labelled table into periods, as `split_periods` does. The first is the source.

    With no `time` column, rows are taken to be in time order and `batch_size` is needed.
    `features` defaults to all other columns.
    """
    features = feature_columns(frame, label, time, features)
    if frame[label].isna().any():
        row = frame[label].isna().argmax() + 1
        raise ValueError(f"Row {row} has no label in {label!r}. A benchmark needs every label.")
    X, y = np.column_stack([_numbers(frame[c]) for c in features]), frame[label].to_numpy()
    periods = frame_periods(frame, time, every, batch_size, time_format)
    return from_batches(
        name,
        ((title, X[rows], y[rows]) for title, rows in periods),
        n_warmup=n_warmup,
        protocol={"every": every, "batch_size": batch_size},
        random_state=random_state,
    )


def feature_columns(
    frame: pd.DataFrame,
    label: Hashable,
    time: Hashable | None,
    features: Sequence[Hashable] | None,
    ignore: Sequence[Hashable] = (),
) -> list[Hashable]:
    """The `features`, or else all columns with no other role. Each name must fit one column."""
    for name, names in (("features", features), ("ignore", ignore)):
        if isinstance(names, str):
            raise ValueError(f"{name} must be a list of columns, such as [{names!r}].")
    if label == time:
        raise ValueError(f"Column {label!r} cannot be both the label and the time.")
    if features is None:
        features = [column for column in frame if column not in (label, time)]
    counts = Counter(frame.columns)
    for column in [label, *features, *ignore, *([] if time is None else [time])]:
        if column not in counts:
            raise ValueError(f"There is no column {column!r} among {list(frame)}.")
        if counts[column] > 1:
            raise ValueError(f"There are {counts[column]} columns named {column!r}.")
    features = [column for column in features if column not in list(ignore)]
    if label in features:
        raise ValueError(f"Column {label!r} is the label, so it cannot be a feature.")
    if not features:
        raise ValueError("The table has no feature column.")
    return features


def frame_periods(
    frame: pd.DataFrame,
    time: Hashable | None,
    every: str | float | None,
    batch_size: int | None,
    time_format: str | None,
) -> list[Period]:
    if time is None and batch_size is None:
        raise ValueError("Name a time column, or give a batch_size for rows in time order.")
    times = pd.Series(range(len(frame))) if time is None else frame[time]
    return split_periods(times, every, batch_size, time_format)


def public_table(name: str, folder: Folder = None, *, random_state: int | None = 0) -> Stream:
    """One of `PUBLIC_TABLES`: a CSV file with no header and the label last, gzipped or not.

    Rows that do not fill a last window are left out.
    """
    table = PUBLIC_TABLES[name]
    packed = data_folder(folder) / "streams" / f"{table.file}.csv.gz"
    path = packed if packed.exists() else packed.with_suffix("")
    with reading(path, table.origin):
        frame = pd.read_csv(path, header=None).dropna(how="all").dropna(how="all", axis=1)
        if frame.shape[1] < 2:
            raise ValueError("its columns are not separated by commas")
        frame.columns = pd.RangeIndex(1, frame.shape[1] + 1)
        label = frame.columns[-1]
        frame[label] = pd.to_numeric(frame[label], downcast="integer")
        if (frame[label] % 1 > 0).any():
            raise ValueError("its last column does not hold whole-number labels")
        window = table.window or max(len(frame) // 100, 1)
        whole = frame.iloc[: len(frame) - len(frame) % window]
        return from_frame(whole, label, batch_size=window, name=name, random_state=random_state)


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = read_numbers(column, ".")[0]
    bad = ~np.isfinite(numbers)
    if column.dtype.kind not in "biuf":  # no option says here what the comma of 1,234 is
        bad |= as_text(column).str.contains(",", regex=False).to_numpy(bool)
    if bad.any():
        raise ValueError(
            f"Row {bad.argmax() + 1} of feature column {column.name!r} holds "
            f"{str(column.iloc[bad.argmax()])!r}, which is not a finite number."
        )
    return numbers
