"""One track's rows, from their cells to their results."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from ..fleet.standing import FAILED
from . import writing
from .following import Follower, Scene
from .labels import encode, find_classes
from .options import Options, Progress
from .rows import Rows, read_rows
from .schedule import positions
from .state import State, statuses
from .summary import Summary
from .table import TEXT, Table, counted, listed

# For the rows of a device that failed.
NO_VERDICT = np.array(
    (-1, -1, writing.STATUSES.index(FAILED)),
    [("predicted", "<i4"), ("confidence", "<i2"), ("status", "i1")],
)


class Reading(NamedTuple):
    rows: Rows
    features: list[str]
    decimal: str
    notes: list[str]


def read_for(table: Table, state: State, options: Options) -> Reading:
    notes = list(table.notes)
    rows, features, decimal = read_rows(table, options, state.features, notes)
    return Reading(state.recognised(rows), features, decimal, notes)


def labels_of(rows: Rows, options: Options, notes: list[str]) -> np.ndarray:
    """Each row's class, or None, where the classes are those of these rows."""
    classes = find_classes(rows.labels, options.spelling, notes)
    return State(classes=classes).labels_of(encode(rows.labels, rows.numbers, classes, options))


def label(
    reading: Reading, state: State, options: Options, progress: Progress = lambda stage, done: None
) -> tuple[Summary, State, list[Scene]]:
    """Move `state` through the rows. Return what they were told, the state to keep, and scenes."""
    rows, features, _, notes = reading
    _check_cells(rows, features, state, options)
    notes += _notes_on_cells(rows, features) + _notes_on_repeats(rows, state)
    follower = Follower(state, features, options, notes)
    kept = follower.follow(rows, progress)
    verdicts = state.verdicts[positions(rows.ids, state.verdicts["id"])]
    notes += _notes_on_verdicts(verdicts, state)
    if len(state.names) == 1:
        notes.append("Every period is labelled, so all are the source and none was adapted to.")
    return Summary.of(follower, verdicts), kept, follower.scenes


def result_columns(
    table: Table, verdicts: np.ndarray, classes: list, notes: list[str]
) -> list[pd.Series]:
    names = writing.result_names(table)
    if names != list(writing.RESULTS):
        notes.append(f"The table has a column named like a result, so ours are {listed(names)}.")
    labels = pd.Series(classes if len(set(map(type, classes))) == 1 else map(str, classes))
    confidence = pd.array(np.arange(1001) / 1000, "float64[pyarrow]")
    columns = [
        labels.convert_dtypes(dtype_backend="pyarrow").array.take(
            verdicts["predicted"], allow_fill=True
        ),
        confidence.take(verdicts["confidence"], allow_fill=True),
        pd.array(writing.STATUSES, TEXT)[verdicts["status"]],
    ]
    return [pd.Series(c, table.row_numbers, name=n) for c, n in zip(columns, names, strict=True)]


def _check_cells(rows: Rows, features: list[str], state: State, options: Options) -> None:
    if not get_tags(state.model).input_tags.allow_nan and (empty := np.isnan(rows.X)).any():
        row, column = np.argwhere(empty)[0]
        raise ValueError(
            f"Row {options.row(rows.numbers[row])} has no {features[column]!r}, and the saved "
            f"model's preset ({state.model.preset!r}) needs every reading. Fill the empty cells."
        )


def _notes_on_cells(rows: Rows, features: list[str]) -> list[str]:
    counts = np.isnan(rows.X).sum(axis=0)
    if not counts.any():
        return []
    where = listed(np.array(features)[counts > 0].tolist(), 5)
    return [f"The model did without {counted(counts.sum(), 'empty cell')}, in {where}."]


def _notes_on_repeats(rows: Rows, state: State) -> list[str]:
    if state.open_rows is None:
        return []
    seen = np.concatenate([state.verdicts["id"], state.open_rows.ids])
    if not (n_seen := (positions(rows.ids, seen) >= 0).sum()):
        return []
    return [f"Not absorbed again: {counted(n_seen, 'row')} that the state had seen."]


def _notes_on_verdicts(verdicts: np.ndarray, state: State) -> list[str]:
    if not (n_old := (verdicts["status"] != statuses(state.model)[verdicts["step"] + 1]).sum()):
        return []
    return [
        f"Written as they were before late labels changed their period: {counted(n_old, 'row')}."
    ]
