"""The time columns, and the periods that they make."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..datasets.periods import Period, in_batches, infer_times, split_periods
from .options import Options
from .table import TEXT, as_text, distinct, fold, is_text, listed, refuse, substituted

OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
# The names of the columns that hold a part of a date, the largest first.
PARTS = {
    "year": "year|yr|yyyy|yy|jahr|année|annee|año|ano|anno",
    "quarter": "quarter|qtr",
    "month": "month|mnth|mon|mo|monat|mois|mes|mese",
    "week": "week|wk|woche|semaine|semana",
    "day": "day|dy|dd|doy|day.?of.?(year|month)|tag|jour|día|dia|giorno",
    "hour": "hour|hr|hh|stunde|heure|hora|ora",
    "minute": "minute|min",
    "second": "second|sec|ss",
}
DURATIONS = {"hour": ("h", 24), "minute": ("min", 59), "second": ("s", 60)}
# A period carries on the source if its share of labelled rows is this much of the first one's.
SOURCE_SHARE = 0.5


def read_times(
    columns: list[pd.Series], options: Options, decimal: str
) -> tuple[np.ndarray, str | None]:
    """Numbers, durations, or dates by the clock that they were written in; and their form.

    Several columns are a date and a time of day, or parts such as the year and the month.
    """
    time_format, earlier = options.time_format, options.conventions.time_form
    if len(columns) > 1 and len((time_format or "").split()) >= len(columns):
        return _read_column(_joined(columns, " "), time_format, earlier, decimal)
    if len(columns) == 1:
        return _read_column(columns[0], time_format, earlier, decimal)
    parts = _parts(columns)
    if "year" in parts:
        dates, form = _calendar_dates(parts), None
    else:
        dates, form = _read_column(parts["date"], time_format, earlier, decimal)
    if dates.dtype.kind != "M":
        raise _no_time(columns)
    dates = dates.astype("datetime64[D]").astype(dates.dtype)
    for part in parts.keys() & DURATIONS.keys():
        dates = dates + _time_of_day(parts[part], *DURATIONS[part])
    return dates, form


def part_of(column: pd.Series) -> str | None:
    """The part of a date that the column's name says it holds."""
    name = fold(column.name)
    return next((part for part, names in PARTS.items() if re.fullmatch(names, name)), None)


def _parts(columns: list[pd.Series]) -> dict[str, pd.Series]:
    """By the columns' names if all are known, and otherwise by their order."""
    named = {part_of(column): column for column in columns}
    if None not in named and "year" in named and len(named) == len(columns):
        return {str(part): column for part, column in named.items()}
    if ":" in as_text(columns[0].iloc[:1]).iloc[0][:3]:  # the time of day comes first
        columns = columns[::-1]
    has_years = re.fullmatch(r"\s*\d{4}(\.0)?\s*", as_text(columns[0].iloc[:1]).iloc[0])
    order = ["year", "month", "day", *DURATIONS] if has_years else ["date", *DURATIONS]
    if len(columns) > len(order):
        raise _no_time(columns)
    parts = dict(zip(order, columns, strict=False))
    if any(part_of(column) not in (None, part) for part, column in [*parts.items()][1:]):
        raise _no_time(columns)
    return parts


def _no_time(columns: list[pd.Series]) -> ValueError:
    return ValueError(
        f"The columns {listed(column.name for column in columns)} do not form a time. --time takes "
        "a date and a time of day, or year, month, day, hour and so on. For others, give a "
        "--time-format with a space between the columns, such as '%y %j'."
    )


def _calendar_dates(parts: dict[str, pd.Series]) -> np.ndarray:
    names = tuple(part for part in PARTS if part in parts and part not in DURATIONS)
    columns = [parts[name] for name in names]
    year = "%y" if len(as_text(columns[0].iloc[:1]).iloc[0].strip()) <= 2 else "%Y"
    if names == ("year", "quarter"):
        text, form = _joined(columns, "-Q").str.replace("QQ", "Q"), None
    elif names == ("year", "week"):
        text, form = substituted(_joined(columns, "-W"), r"W(\d)$", r"W0\1"), None
    elif names == ("year", "day"):
        text, form = _joined(columns, " "), f"{year} %j"
    elif names == ("year", "month", "day")[: len(names)]:
        # January, Jan and JAN are all %b.
        text = substituted(_joined(columns, " "), r"([A-Za-z]{3})[A-Za-z]*\.?", r"\1")
        month = "%b" if re.search("[A-Za-z]", text.iloc[0]) else "%m"
        form = " ".join([year, month, "%d"][: len(names)])
    else:
        raise _no_time(columns)
    return _read_column(text, form, None, ".")[0]


def _joined(columns: list[pd.Series], separator: str) -> pd.Series:
    texts = [as_text(c).str.strip().str.replace(r"\.0$", "", regex=True) for c in columns]
    for column, text in zip(columns, texts, strict=True):
        refuse(column, text == "", "is empty, and every row needs its time.")
    cells = pc.binary_join_element_wise(
        *map(pa.array, texts), pa.scalar(separator, TEXT.pyarrow_dtype)
    )
    return pd.Series(cells, columns[0].index, TEXT, " ".join(column.name for column in columns))


def _time_of_day(column: pd.Series, unit: str, greatest: int) -> np.ndarray:
    """From a clock such as 18:30, 18.30.00 or 6:30 PM, or a number of the `unit`."""
    codes, cells = pd.factorize(as_text(column).str.strip())
    text = pd.Series(cells.to_numpy(object), dtype=object)
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.notna().any():
        # 18.30 may be half past six, or 18.3 hours.
        is_plain = numbers.between(0, greatest) & ((numbers % 1 == 0) | (unit == "s"))
        spans = pd.to_timedelta(numbers.where(is_plain), unit=unit)
    else:
        text = substituted(text, r"^(\d\d?)\.(\d\d)\.", r"\1:\2:")
        text = substituted(text, OFFSET, r"\1").where(text.str.contains(":"))
        is_end = text.str.fullmatch(r"24:00(:00)?", na=False)
        clocks = pd.to_datetime(text.mask(is_end, "0:00"), format="mixed", errors="coerce")
        spans = clocks - clocks.dt.normalize() + pd.to_timedelta(is_end.astype(int), unit="D")
    advice = "Correct it, or give a --time-format for all the columns, such as '%d/%m/%Y %H%M'."
    refuse(column, spans.isna().to_numpy()[codes], f"is not a time of day. {advice}")
    return spans.to_numpy("timedelta64[us]")[codes]


def _read_column(
    column: pd.Series, time_format: str | None, earlier: str | None, decimal: str
) -> tuple[np.ndarray, str | None]:
    """Offsets are dropped, or a row's day would depend on its file's changes of clocks."""
    if column.dtype == object and all(isinstance(cell, datetime) for cell in column):
        cells = column.astype("datetime64[us]")
    elif column.dtype == object or is_text(column):
        cells = as_text(column).str.strip()
        cells = cells.mask(cells == "")
        if time_format is None:
            cells = substituted(cells, OFFSET, r"\1")
        if time_format is None and decimal == ",":
            cells = substituted(cells, r"^(-?\d+),(\d+)$", r"\1.\2")
    else:
        cells = pa.array(column).to_pandas(date_as_object=False).set_axis(column.index)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        cells = cells.cat.codes.mask(cells.isna())
    cells = cells.rename(column.name)
    codes = distinct(cells)[0]
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    times, form = infer_times(cells.iloc[firsts], time_format, earlier)
    return _as_array(times)[codes], form


def _as_array(times: pd.Series) -> np.ndarray:
    if times.dtype.kind == "M":
        return times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return times.to_numpy({"m": "timedelta64[us]", "f": np.float64}.get(times.dtype.kind, np.int64))


def cut(times: np.ndarray, origin: np.ndarray, options: Options) -> list[Period]:
    """Periods in time order. A length such as 10D counts from `origin`, the very first time."""
    name = options.time_name
    prefix = f"{name} " if times.dtype.kind in "if" else ""
    periods = split_periods(pd.Series(times, name=name), options.every, origin=origin[0])
    return [Period(prefix + title, rows) for title, rows in periods]


def batches(times: np.ndarray, labelled: np.ndarray, size: int) -> list[Period]:
    """Batches of `size` rows in time order, counted from the end of the leading labelled rows."""
    order = np.argsort(times, kind="stable")
    lead = int(np.logical_and.accumulate(labelled[order]).sum())
    source = [Period("first rows", order[:lead])] if lead else []
    return source + in_batches(order[lead:], size)


def with_source_joined(periods: list[Period], labelled: np.ndarray) -> list[Period]:
    """The leading periods that are labelled about as fully as the first become one: the source."""
    shares = np.array([labelled[period.rows].mean() for period in periods])
    n = int(np.logical_and.accumulate(shares >= SOURCE_SHARE * shares[0]).sum())
    first, last = periods[0].name, periods[n - 1].name
    name = first if first == last else f"{first} to {last}"
    return [Period(name, np.concatenate([rows for _, rows in periods[:n]])), *periods[n:]]
