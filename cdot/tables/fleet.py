"""Taking every device of a table through its periods, for `cdot adapt --by`."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from ..fleet import status, storage
from ..fleet.devices import Failure, require_a_success
from ..fleet.tracks import Tracks
from ..workers import Workers
from .devices import DeviceTable, devices_of, rows_of
from .features import split_names
from .fleet_summary import FleetSummary
from .labelling import NO_PREDICTION, result_columns
from .options import Conventions, Options, Progress
from .state import REMEMBERED, State
from .table import Table, counted

# A device that joins later has no model to say which its features are.
ALSO_REMEMBERED = ("features", "ignore")


def is_fleet(options: Options) -> bool:
    return bool(options.by or (options.state and storage.holds_a_fleet(options.state)))


def load(options: Options) -> tuple[Tracks, Options]:
    """The fleet so far, and the options with those of the earlier runs where they are left out."""
    if options.state is None or not options.state.exists():
        return Tracks(options.by), options
    tracks = storage.read(options.state)
    earlier = dict(tracks.options)
    conventions = Conventions(**earlier.pop("conventions", {}))
    if not earlier:  # it was saved from Python
        return tracks, replace(options, by=options.by or str(tracks.by))
    return tracks, replace(State(options=earlier).complete(options), conventions=conventions)


def adapt(
    table: Table, tracks: Tracks, options: Options, progress: Progress
) -> tuple[FleetSummary, list[pd.Series], str]:
    """Move `tracks` on. Return the summary, the columns of results and the decimal mark."""
    workers = Workers(options.jobs, options.scheduler)
    devices = devices_of(table, options, is_first=not tracks.statuses)
    tracks.by = table.column(options.by or "", "--by").name
    ignored = [n for n in split_names(options.ignore, table.names) if table.find(n) is not None]
    own = replace(options, report=None, ignore=ignored)
    moving = tracks.advance(
        devices, lambda rows: DeviceTable(rows_of(table, rows), own, tracks.template), workers
    )
    predictions = np.full(len(table.row_numbers), NO_PREDICTION)
    classes: dict = {}
    device_summaries, failures, conventions = {}, {}, []
    for done, (name, result) in enumerate(moving, 1):
        progress("Adapting", done / len(devices))
        if isinstance(result, Failure):
            failures[name] = result.cause
            continue
        codes = np.array([classes.setdefault(label, len(classes)) for label in result.classes])
        predictions[devices[name]] = result.predictions
        predictions["predicted"][devices[name]] = codes[result.predictions["predicted"]]
        device_summaries[name] = result.device_summary
        conventions.append(result.conventions)
    require_a_success(devices, failures)

    usual = _commonest([options.conventions, *conventions])
    remembered = {name: getattr(options, name) for name in (*REMEMBERED, *ALSO_REMEMBERED)}
    tracks.options = remembered | {"conventions": asdict(usual)}
    notes = list(table.notes)
    if n_absent := len(tracks.statuses.keys() - devices.keys()):
        notes.append(f"This file has no rows for {counted(n_absent, 'device')} of the state.")
    results = result_columns(table, predictions, list(classes), notes)
    ranked = status.summary({name: tracks.statuses[name] for name in device_summaries}, failures)
    n_failed = sum(len(devices[name]) for name in failures)
    n_labelled = len(predictions) - n_failed
    summary = FleetSummary(options, ranked, device_summaries, failures, n_labelled, n_failed, notes)
    return summary, results, usual.decimal or "."


def _commonest(conventions: list[Conventions]) -> Conventions:
    def of(name: str) -> str | None:
        counts = Counter(filter(None, (getattr(each, name) for each in conventions)))
        return max(sorted(counts), key=counts.__getitem__, default=None)

    return Conventions(of("decimal"), of("time_form"))
