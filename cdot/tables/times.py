"""The time column, and the periods that it makes."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from ..datasets.periods import Period, parse_times, split_periods
from .options import Options
from .table import as_text, distinct, is_text

OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
# A period carries on the source if its share of labelled rows is this much of the first one's.
SOURCE_SHARE = 0.5


def read_times(column: pd.Series, time_format: str | None, decimal: str) -> np.ndarray:
    """Numbers, durations, or dates by the clock that they were written in.

    Offsets are dropped: a row's day must not depend on whether its file spans a change of clocks.
    """
    if column.dtype == object and all(isinstance(cell, datetime) for cell in column):
        cells = column.astype("datetime64[us]")
    elif column.dtype == object or is_text(column):
        cells = as_text(column).str.strip()
        cells = cells.mask(cells == "")
        if time_format is None:
            cells = cells.str.replace(OFFSET, r"\1", regex=True)
        if time_format is None and decimal == ",":
            cells = cells.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
    else:
        cells = pa.array(column).to_pandas(date_as_object=False).set_axis(column.index)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        cells = cells.cat.codes.mask(cells.isna())
    cells = cells.rename(column.name)
    codes = distinct(cells)[0]
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    return _as_array(parse_times(cells.iloc[firsts], time_format))[codes]


def _as_array(times: pd.Series) -> np.ndarray:
    if times.dtype.kind == "M":
        return times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return times.to_numpy({"m": "timedelta64[us]", "f": np.float64}.get(times.dtype.kind, np.int64))


def cut(times: np.ndarray, origin: np.ndarray, options: Options) -> list[Period]:
    """Periods in time order. A length such as 10D counts from `origin`, the very first time."""
    column = pd.Series(np.concatenate([origin, times]), name=options.time)
    prefix = f"{options.time} " if times.dtype.kind in "if" else ""
    periods = split_periods(column, options.every)
    periods = [Period(prefix + name, rows[rows > 0] - 1) for name, rows in periods]
    return [period for period in periods if len(period.rows)]


def batches(times: np.ndarray, labelled: np.ndarray, size: int) -> list[Period]:
    """Batches of `size` rows in time order, counted from the end of the leading labelled rows."""
    order = np.argsort(times, kind="stable")
    lead = int(np.logical_and.accumulate(labelled[order]).sum())
    parts = np.split(order, range(lead, len(order), size))
    return [Period("", rows) for rows in parts if len(rows)]


def with_source_joined(periods: list[Period], labelled: np.ndarray) -> list[Period]:
    """The leading periods that are labelled about as fully as the first become one: the source."""
    shares = np.array([labelled[period.rows].mean() for period in periods])
    n = int(np.logical_and.accumulate(shares >= SOURCE_SHARE * shares[0]).sum())
    first, last = periods[0].name, periods[n - 1].name
    name = first if first == last else f"{first} to {last}"
    return [Period(name, np.concatenate([rows for _, rows in periods[:n]])), *periods[n:]]
