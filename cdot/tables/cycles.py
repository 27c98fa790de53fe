"""A time such as the month, which comes round again and so cannot put the rows in order."""

import shlex

import numpy as np
import pandas as pd

from .features import split_names
from .options import Options
from .table import Table, distinct, fold
from .times import part_of

GREATEST = {"quarter": 4, "month": 12, "week": 53, "day": 366, "hour": 24}
# What pandas gives a date that has none.
NO_YEAR = np.datetime64("1900", "Y")


def refuse_cycles(
    table: Table, clocks: list[pd.Series], times: np.ndarray, labelled: np.ndarray, options: Options
) -> None:
    """Refuse times that a column of years, or else the order of the rows, shows to start again."""
    if not _could_cycle(clocks, times):
        return
    names = [column.name for column in clocks]
    ignored = set(map(fold, split_names(options.ignore, table.names)))
    years = [c for c in table.columns if part_of(c) == "year" and fold(c.name) not in ignored]
    years = [column for column in years if column.name not in (*names, options.by)]
    if years and len(distinct(years[0])[1]) > 1:
        raise ValueError(
            f"--time {shlex.join(names)} repeats each year, and {years[0].name!r} has several "
            f"years. Use --time {shlex.join([years[0].name, *names])}, or --ignore "
            f"{shlex.quote(years[0].name)} if that is not when the readings were taken."
        )
    if years and part_of(clocks[0]) in ("quarter", "month", "week"):
        return
    devices = distinct(table.column(options.by, "--by"))[0] if options.by else np.zeros(len(times))
    for rows in pd.Series(devices).groupby(devices).indices.values():
        if (turn := _new_cycle(times[rows], labelled[rows])) is not None:
            raise ValueError(
                f"--time {shlex.join(names)} starts over in row "
                f"{options.row(table.row_numbers[rows[turn]])}, so it cannot put the rows in "
                "order. Add the column that tells the cycles apart, as in --time year month. If "
                "the rows are merely out of order, sort them."
            )


def _could_cycle(clocks: list[pd.Series], times: np.ndarray) -> bool:
    if times.dtype.kind == "M":
        return bool((times.astype("datetime64[Y]") == NO_YEAR).all())
    greatest = GREATEST.get(part_of(clocks[0]) or "", -1)
    return times.dtype.kind in "if" and 0 <= times.min() <= times.max() <= greatest


def _new_cycle(times: np.ndarray, labelled: np.ndarray) -> int | None:
    """The first row that starts again, if the rows are otherwise in order, either way up."""
    starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
    rises = times[starts[1:]] > times[starts[:-1]]
    n_turns = min(rises.sum(), (~rises).sum())
    is_shuffled = 4 * n_turns > len(rises) and 3 * len(starts) > len(times)
    if not n_turns or is_shuffled:
        return None
    # One site after another: each starts with its labelled rows, where years would have them once.
    is_ascending = 2 * rises.sum() >= len(rises)
    firsts = times[starts] == times.min()
    has_labels = np.logical_or.reduceat(labelled, starts)
    if firsts[0 if is_ascending else -1] and has_labels[firsts].all() and not has_labels.all():
        return None
    return int(starts[1:][rises != is_ascending][0])
