"""One device's rows of a table, and what `cdot adapt --by` does with them on a worker."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib.recfunctions import repack_fields
from sklearn.base import clone

from ..fleet.devices import Devices, split_devices
from ..tracking import CDOT
from .features import drifting_features, split_names
from .fleet_summary import DeviceSummary
from .labelling import Reading, label, labels_of, read_for
from .labels import is_labelled, loose, read_labels
from .options import Conventions, Options
from .schedule import pending_rows
from .state import State
from .table import Table, as_text
from .times import batches, cut, with_source_joined


class DeviceResult(NamedTuple):
    """A device's results. The `predictions` are positions in its own `classes`."""

    predictions: np.ndarray
    classes: list
    conventions: Conventions
    device_summary: DeviceSummary


def devices_of(table: Table, options: Options, is_first: bool) -> Devices:
    """A mistake in the options is refused here, so that it does not fail each device in turn."""
    named = {"--time": options.time_columns}
    if is_first:
        named |= {"--label": [options.label or ""], "--ignore": options.ignore or []}
        named |= {"--features": options.features or [], "--drifting": options.drifting or []}
    for flag, names in named.items():
        for name in split_names(names, table.names):
            column = table.column(name, flag)
            if flag != "--ignore" and column is table.find(options.by or ""):
                raise ValueError(f"--by and {flag} name the same column.")
    return split_devices(table.column(options.by or "", "--by"), is_first)


def compacted(table: Table) -> Table:
    """The table, ready for `rows_of`, and small enough to leave room for the workers.

    Each column becomes one chunk, or Arrow would join them anew for each device. The columns are
    swapped one by one, so that memory never holds two tables.
    """
    table = replace(table)  # without its index of names, which holds on to the columns
    for position, column in enumerate(table.columns):
        if isinstance(column.dtype, pd.ArrowDtype):
            cells = pa.chunked_array(column.array.__arrow_array__())
            if table.dialect:  # a logger's readings have few digits, and so repeat
                cells = min(
                    cells, cells.dictionary_encode(), key=lambda c: c.get_total_buffer_size()
                )
            array = pd.arrays.ArrowExtensionArray(cells.combine_chunks())
            table.columns[position] = pd.Series(array, column.index, name=column.name)
            pa.default_memory_pool().release_unused()
    return table


def rows_of(table: Table, rows: np.ndarray) -> Table:
    """Without the table's notes, which are the fleet's."""
    columns = [column.iloc[rows] for column in table.columns]
    return replace(
        table, columns=list(map(as_text, columns)) if table.dialect else columns, notes=[]
    )


@dataclass(frozen=True)
class DeviceTable:
    """A `cdot.fleet.tracks.DeviceRows`. A new device gets the conventions in `options`."""

    table: Table
    options: Options
    template: CDOT

    def source(self) -> tuple[np.ndarray, np.ndarray]:
        options, none = self.options, np.empty(0, int)
        column = self.table.find(options.label) if options.label else None
        if column is None or not is_labelled(read_labels(column), options.spelling).any():
            return none, none
        rows = pending_rows(self._as_new.rows, State())
        labelled = is_labelled(rows.labels, options.spelling)
        if options.batch_size:
            periods = batches(rows.times, labelled, options.batch_size)
        else:
            periods = cut(rows.times, rows.times.min(keepdims=True), options)
        if not labelled[periods[0].rows].any():
            return none, none
        chosen = with_source_joined(periods, labelled)[0].rows
        chosen = chosen[labelled[chosen]]
        codes, labels = pd.factorize(rows.labels[chosen])
        spell = str if options.spelling == "exact" else loose
        classes = np.array(list(map(spell, labels)))
        return self.table.row_numbers.get_indexer(rows.numbers[chosen]), classes[codes]

    def adapt(self, model: CDOT | None) -> tuple[CDOT, DeviceResult]:
        options = self.options
        if model is None:
            state, reading = State(clone(self.template)), self._as_new
        else:
            state = State.of(model, "Its model")
            options = state.complete(options)
            if state.open_rows is None:
                conventions = replace(self.options.conventions, categories=state.categories)
                options = replace(options, conventions=conventions)
            reading = read_for(self.table, state, options)
        summary, kept, _ = label(reading, state, options)
        predictions = repack_fields(summary.predictions[["predicted", "confidence", "status"]])
        conventions = replace(reading.rows.conventions, categories={})
        result = DeviceResult(predictions, state.classes, conventions, DeviceSummary.of(summary))
        return kept.to_model(options), result

    def fit(self) -> CDOT:
        # So few of the times may be ambiguous, and they are not needed.
        ignored = [*self.options.time_columns, *(self.options.ignore or [])]
        options = replace(self.options, time=None, ignore=ignored)
        rows, features, _, notes = read_for(self.table, State(), options)
        rows = rows[np.lexsort(rows.X.T)]  # so that the file's order has no say
        model = clone(self.template)
        if options.drifting:
            model.set_params(drifting=drifting_features(options, features))
        return model.fit(rows.frame(features), labels_of(rows, options, notes))

    @cached_property
    def _as_new(self) -> Reading:
        return read_for(self.table, State(), self.options)
