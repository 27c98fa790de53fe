"""Cutting rows into periods, in time order."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..tables.table import row_of

# The form of times that are plain numbers. That of dates is a format, as in `strptime`.
NUMBERS = "numbers"
LONGER_PERIODS = 'Make longer periods with --every 1W (in Python, every="W") or with a batch size.'
QUARTER = r"\d{4}[- ]?Q[1-4]"
SHORT_DATE = r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?!\d)"
ISO_WEEK = r"(\d{4})-?W(\d\d)"
MONTH = r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|\w*ber)?\b"
# These look like numbers, but 1.2025 comes after 12.2024, and 2024.10 after 2024.9.
DOTTED_MONTHS = {
    "%m.%Y": r"(0?[1-9]|1[0-2])\.(19|20)\d\d",
    "%Y.%m": r"(19|20)\d\d\.(0?[1-9]|1[0-2])",
}


class Period(NamedTuple):
    """A stretch of time, and the positions of its rows in time order."""

    name: str
    rows: np.ndarray


def split_periods(
    times: pd.Series,
    every: str | float | None = None,
    batch_size: int | None = None,
    time_format: str | None = None,
    *,
    origin: Any = None,
) -> list[Period]:
    """Group rows by their time, earliest first. Periods with no rows are left out.

    `every` is a width where times are numbers, and a pandas frequency such as "6h", "D", "W",
    "M", "Q" or "Y" where they are dates. `batch_size` cuts after every so many rows instead.
    With neither, each distinct time is a period. Several days or weeks count from the date
    `origin`, which is the earliest by default.
    """
    if every is not None and batch_size is not None:
        raise ValueError("Cut by a length of time or by a batch size, not both.")
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"The batch size must be 1 or more, not {batch_size}.")
    ordered = parse_times(times, time_format).reset_index(drop=True).sort_values(kind="stable")
    rows = ordered.index.to_numpy()
    if not len(rows):
        return []
    if batch_size is not None:
        return in_batches(rows, batch_size)
    codes, keys = pd.factorize(ordered if every is None else _period_of(ordered, every, origin))
    by_period = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    return [Period(*period) for period in zip(_names(keys), by_period, strict=True)]


def require_enough_rows(periods: list[Period], min_rows: int) -> None:
    """Refuse periods so short that most rows are in one of under `min_rows`."""
    sizes = np.array([len(period.rows) for period in periods])
    if 2 * sizes[sizes < min_rows].sum() > sizes.sum():
        raise ValueError(
            f"Most rows are in periods of under {min_rows} rows, which is too few to show a drift. "
            f"{LONGER_PERIODS}"
        )


def in_batches(rows: np.ndarray, size: int) -> list[Period]:
    starts = range(0, len(rows), size)
    return [Period(f"batch {n}", rows[s : s + size]) for n, s in enumerate(starts, 1)]


def parse_times(times: pd.Series, time_format: str | None = None) -> pd.Series:
    """Return a column as numbers, dates or durations, so that it sorts by time and not as text.

    An ordered categorical keeps its own order. Dates that read differently day-first and
    month-first are refused unless `time_format` (as in `strptime`) settles it. Errors count rows
    from 1, or by the index if that is named "row".
    """
    return infer_times(times, time_format)[0]


def infer_times(
    times: pd.Series, time_format: str | None = None, earlier: str | None = None
) -> tuple[pd.Series, str | None]:
    """As `parse_times`, with the form that the cells have shown, if any.

    `earlier` is the form of earlier times of the same stream, and settles what these leave open.
    """
    _refuse(times, times.isna(), "is empty")
    is_ordered = isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered
    if isinstance(times.dtype, pd.PeriodDtype):
        return times.dt.to_timestamp(), earlier
    if is_ordered or times.dtype.kind in "mM":
        return times, earlier
    if time_format is None and times.dtype.kind in "iuf":
        _refuse(times, np.isinf(times), "is not finite")
        return times, NUMBERS
    text = times.astype(str).str.strip()
    time_format = time_format or (None if earlier == NUMBERS else _dotted_month(text))
    if time_format is not None:
        dates = _to_dates(text, time_format)
        _refuse(times, dates.isna(), f"does not match the time format {time_format!r}")
        return dates, time_format
    counts = text.str.removeprefix(_shared_word(text))
    if len(text) and pd.to_numeric(counts.iloc[:1], errors="coerce").isna().all():
        return _infer_dates(text, earlier)
    numbers = pd.to_numeric(counts, errors="coerce")
    _refuse(times, ~np.isfinite(numbers), "is not a number, as the first time is")
    return numbers, NUMBERS


def _shared_word(text: pd.Series) -> str:
    """The word that starts every time, as in "week 9" and "week 10", if there is one."""
    word = re.match(r"[^\W\d_]+[ _-]?", text.iloc[0]) if len(text) else None
    is_shared = word and text.str.startswith(word[0]).all()
    return word[0] if word and is_shared and not re.match(MONTH, word[0]) else ""


def _dotted_month(text: pd.Series) -> str | None:
    forms = (form for form, pattern in DOTTED_MONTHS.items() if text.str.fullmatch(pattern).all())
    return next(forms, None)


def _infer_dates(text: pd.Series, earlier: str | None) -> tuple[pd.Series, str | None]:
    if "Q" in text.iloc[0]:
        quarters = text.str.replace(r"^(Q[1-4])[- /](\d{4})$", r"\2\1", regex=True)
        if re.fullmatch(QUARTER, quarters.iloc[0]):
            _refuse(text, ~quarters.str.fullmatch(QUARTER), "is not a quarter, as the first is")
            periods = pd.PeriodIndex(quarters.str.replace(" ", ""), freq="Q")
            return pd.Series(periods.to_timestamp(), text.index, name=text.name), None
    if re.fullmatch(ISO_WEEK, text.iloc[0]):
        mondays = _to_dates(text.str.replace(ISO_WEEK, r"\1 \2 1", regex=True), "%G %V %u")
        _refuse(text, mondays.isna(), "is not a week, as the first time is")
        return mondays, None
    first = text.iloc[:1]
    is_iso = _to_dates(first, "ISO8601").notna().all()
    forms = ["ISO8601"] if is_iso else _plausible_formats(first.iloc[0])
    attempts = {f: _to_dates(text, f) for f in forms if _to_dates(first, f).notna().all()}
    best = max(attempts.values(), key=pd.Series.count, default=pd.Series([pd.NaT]))
    problem = "is not a number, nor a date in one known form"
    _refuse(text, best.isna(), f"{problem}. Correct it, or give a time format (--time-format)")
    whole = [form for form, dates in attempts.items() if dates.notna().all()]
    if earlier in whole:
        return attempts[earlier], earlier
    for form in whole:
        advice = "Give a time format (--time-format), such as %d/%m/%Y or %m/%d/%Y"
        _refuse(text, attempts[form] != best, f"can be read as more than one date. {advice}")
    return best, whole[0] if len(whole) == 1 else None


def _plausible_formats(sample: str) -> list[str]:
    if short := re.match(SHORT_DATE, sample):
        # pandas guesses one order only, and no year of two digits. So it is asked about the clock.
        separator, year, clock = (
            short[1],
            "%Y" if len(short[2]) == 4 else "%y",
            sample[short.end() :],
        )
        guess = guess_datetime_format(f"2001-02-03{clock}") or ""
        clocks = {guess.removeprefix("%Y-%m-%d"), " %I:%M %p", " %I:%M:%S %p"}
        dates = (separator.join([*order, year]) for order in [("%d", "%m"), ("%m", "%d")])
        return sorted(date + clock for date in dates for clock in clocks)
    forms = {guess_datetime_format(sample) or "%b", "%b %Y", "%b-%Y", "%b", "%m/%Y", "%m-%Y"}
    # "May" is both a full and a short name.
    forms |= {f.replace(*names) for f in forms for names in [("%B", "%b"), ("%b", "%B")]}
    # Nobody writes year, day, month.
    return sorted(form for form in forms if not (form.startswith("%Y") and form[3:5] == "%d"))


def _to_dates(text: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=form, errors="coerce")
    except re.error as error:
        raise ValueError(f"The time format {form!r} repeats a field.") from error
    except ValueError:  # the offsets differ, as they do across daylight saving time
        return pd.to_datetime(text, format=form, errors="coerce", utc=True)


def _period_of(times: pd.Series, every: str | float, origin: Any) -> pd.Series:
    if times.dtype.kind == "M":
        return _calendar_period(times.dt.tz_localize(None), every, origin)
    if times.dtype.kind == "m":
        try:
            return times.dt.floor(_frequency(every))
        except ValueError as error:
            raise ValueError(
                f"Durations cannot be cut every {every!r}. Use a length such as 6h or 7D."
            ) from error
    width = pd.to_numeric(every, errors="coerce")
    if times.dtype.kind not in "iuf" or not 0 < width < np.inf:
        raise ValueError(
            f"Column {times.name!r} holds no dates, so it cannot be cut every {every!r}. "
            "A column of numbers takes a positive number, or a time format such as %Y%m%d."
        )
    # Rounded, because 0.3 / 0.1 is just under 3.
    return np.floor((times / width).round(9)) * width


def _calendar_period(dates: pd.Series, every: str | float, origin: Any) -> pd.Series:
    try:
        step = pd.Period(dates.iloc[0], freq=_frequency(every)).freq
    except ValueError as error:
        raise ValueError(
            f"Dates cannot be cut every {every!r}. Use a frequency such as 15min, 6h, D, 7D, W, "
            "M, Q or Y."
        ) from error
    if step.n < 1:
        raise ValueError(f"A period must have a positive length, not {every!r}.")
    units = dates.dt.to_period(step.base).array.asi8
    # Multiples of days count from the first day; of hours, months and so on, from round times.
    first = units[0] if origin is None else pd.Period(pd.Timestamp(origin), step.base).ordinal
    starts = units - (units - (first if step.base in ("D", "W") else 0)) % step.n
    return pd.Series(pd.PeriodIndex.from_ordinals(starts, freq=step.base))


def _frequency(every: str | float) -> str:
    """In the letter case that pandas wants. "m" stays, as it may mean minutes or months."""
    return re.sub(r"(?<![a-zA-Z])[dwqyH]$", lambda unit: unit[0].swapcase(), str(every))


def _names(keys: pd.Index) -> list[str]:
    if keys.dtype.kind == "f":
        return [f"{key:.15g}" for key in keys]
    return list(keys.astype(str))


def _refuse(times: pd.Series, bad: pd.Series, problem: str) -> None:
    if bad.any():
        row = int(np.argmax(bad))
        value = "" if pd.isna(times.iloc[row]) else f", {str(times.iloc[row])!r},"
        number = row_of(times, row)
        raise ValueError(f"The time in row {number} of column {times.name!r}{value} {problem}.")
