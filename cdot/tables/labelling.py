"""One device's rows, from their cells to their results."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from ..fleet.status import FAILED
from . import writing
from .adaptation import Adaptation, PeriodSample
from .labels import encode, find_classes
from .options import Options, Progress
from .rows import Rows, read_rows
from .schedule import positions
from .state import State, statuses
from .summary import Summary
from .table import TEXT, Table, counted, listed

# For the rows of a device that failed.
NO_PREDICTION = np.array(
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
) -> tuple[Summary, State, list[PeriodSample]]:
    """Adapt `state` to the rows. Return the summary, the state to keep, and samples to draw."""
    rows, features, _, notes = reading
    _check_cells(rows, features, state, options)
    notes += _notes_on_cells(rows, features) + _notes_on_repeats(rows, state)
    adaptation = Adaptation(state, features, options, notes)
    kept = adaptation.run(rows, progress)
    predictions = state.predictions[positions(rows.ids, state.predictions["id"])]
    notes += _notes_on_predictions(predictions, state)
    if len(state.names) == 1:
        notes.append("Every period is labelled, so all are the source and none was adapted to.")
    return Summary.of(adaptation, predictions), kept, adaptation.samples


def result_columns(
    table: Table, predictions: np.ndarray, classes: list, notes: list[str]
) -> list[pd.Series]:
    names = writing.result_names(table)
    if names != list(writing.RESULTS):
        notes.append(f"A result's name is taken, so the new columns are {listed(names)}.")
    labels = pd.Series(classes if len(set(map(type, classes))) == 1 else map(str, classes))
    confidence = pd.array(np.arange(1001) / 1000, "float64[pyarrow]")
    columns = [
        labels.convert_dtypes(dtype_backend="pyarrow").array.take(
            predictions["predicted"], allow_fill=True
        ),
        confidence.take(predictions["confidence"], allow_fill=True),
        pd.array(writing.STATUSES, TEXT)[predictions["status"]],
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
    return [f"The table has {counted(counts.sum(), 'empty cell')}, in {where}. No row was dropped."]


def _notes_on_repeats(rows: Rows, state: State) -> list[str]:
    if state.open_rows is None:
        return []
    seen = np.concatenate([state.predictions["id"], state.open_rows.ids])
    if not (n_seen := (positions(rows.ids, seen) >= 0).sum()):
        return []
    return [
        f"The state had seen {counted(n_seen, 'row')} before, so the model did not adapt twice."
    ]


def _notes_on_predictions(predictions: np.ndarray, state: State) -> list[str]:
    if not (
        n_old := (predictions["status"] != statuses(state.model)[predictions["step"] + 1]).sum()
    ):
        return []
    return [
        f"The results of {counted(n_old, 'row')} date from before late labels changed their period."
    ]
