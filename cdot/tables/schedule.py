"""Which rows are new, and the periods in which the model takes them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..datasets.periods import LONGER_PERIODS, Period, require_enough_rows
from ..tracking.course import MIN_BATCH_ROWS
from .labels import is_labelled
from .options import Options
from .rows import Rows
from .state import State
from .times import batches, cut, with_source_joined

MAX_PERIODS = 20_000
# A file may add up to this many tiny periods, whose rows then wait for the next file's.
FEW_PERIODS = 3


def positions(ids: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each id is in `among`, or -1."""
    return pd.Index(among).get_indexer(ids)


def pending_rows(rows: Rows, state: State) -> Rows:
    """The open period's rows, with any labels that `rows` has for them, and then the new rows."""
    if rows.times[0] > rows.times[-1] and (rows.times[:-1] >= rows.times[1:]).all():
        rows = rows[::-1]
    if (old := state.open_rows) is None:
        return rows
    if rows.times.dtype != old.times.dtype and {rows.times.dtype.kind, old.times.dtype.kind} - {
        *"if"
    }:
        raise ValueError(
            f"The times are of another kind than in the state: {_time(rows.times[0])} cannot "
            f"follow {_time(old.times[-1])}."
        )
    old, rows = old.in_coding_of(rows, state.features or [])
    places = positions(rows.ids, old.ids)
    relabelled = (places >= 0) & ~pd.isna(rows.labels)
    labels, numbers = old.labels.copy(), np.zeros(len(old), dtype=int)
    labels[places[relabelled]] = rows.labels[relabelled]
    numbers[places[places >= 0]] = rows.numbers[places >= 0]
    is_new = (places < 0) & (positions(rows.ids, state.predictions["id"]) < 0)
    return replace(old, labels=labels, numbers=numbers) + rows[is_new]


def schedule(rows: Rows, state: State, options: Options) -> list[Period]:
    """The periods of the `pending_rows` rows. The first is the open one, or the source."""
    if state.origin is None:
        state.origin = rows.times.min(keepdims=True)
    labelled = is_labelled(rows.labels, options.spelling)
    if options.batch_size:
        periods = batches(rows.times, labelled & state.source_is_open, options.batch_size)
    else:
        periods = cut(rows.times, state.origin, options)
    _refuse_the_past(rows, periods, state, options)
    if state.source_is_open:
        _require_labels(rows, periods[0], labelled, options)
        periods = with_source_joined(periods, labelled)
    if (n_later := len(periods) - 1) > FEW_PERIODS:
        require_enough_rows(periods[1:], MIN_BATCH_ROWS)
    if n_later > MAX_PERIODS:
        raise ValueError(
            f"{n_later:,} periods are past the limit of {MAX_PERIODS:,}. {LONGER_PERIODS}"
        )
    if not options.batch_size:
        return periods
    first = len(state.names) - (state.open_rows is not None)
    numbered = enumerate(periods, first)
    return [Period(f"batch {n}" if n else "first rows", period.rows) for n, period in numbered]


def source_periods(times: np.ndarray, state: State, options: Options) -> np.ndarray | None:
    """The position of each row's period, if the source joins several."""
    if options.batch_size or state.origin is None:
        return None
    periods = cut(times, state.origin, options)
    places = np.empty(len(times), dtype=int)
    for position, period in enumerate(periods):
        places[period.rows] = position
    return places if len(periods) > 1 else None


def _refuse_the_past(rows: Rows, periods: list[Period], state: State, options: Options) -> None:
    if (old := state.open_rows) is None:
        return
    if options.batch_size:
        late = np.flatnonzero(rows.times[len(old) :] < old.times.max()) + len(old)
    else:
        first = next(n for n, period in enumerate(periods) if period.rows.min() < len(old))
        late = np.concatenate([np.empty(0, int), *(period.rows for period in periods[:first])])
    if len(late):
        row = late[rows.numbers[late].argmin()]
        others = f", like {len(late) - 1:,} more" if len(late) > 1 else ""
        raise ValueError(
            f"Row {options.row(rows.numbers[row])} ({_time(rows.times[row])}) is from the "
            f"past{others}: {options.state} has reached {state.names[-1]}, and has not seen this "
            "row with these values. Take such rows out, or run the whole history again with a new "
            "state."
        )


def _require_labels(rows: Rows, first: Period, labelled: np.ndarray, options: Options) -> None:
    if labelled[first.rows].any():
        return
    if labelled.any():
        raise ValueError(
            f"The earliest period ({_time(rows.times[first.rows[0]])}, row "
            f"{options.row(rows.numbers[first.rows[0]])}) has no labels. The labelled rows must "
            "come first in time: take out the rows before them."
        )
    state = f", and there is no state {options.state} to carry on from" if options.state else ""
    raise ValueError(f"Column {options.label!r} has no labels{state}.")


def _time(time: np.generic) -> str:
    return str(pd.Index([time]).astype(str)[0])
