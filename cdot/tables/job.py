"""One run of `cdot adapt`: read, adapt, write."""

import pandas as pd

from ..files import locked, replacing
from ..fleet import storage
from . import fleet, writing
from .adaptation import PeriodSample
from .devices import compacted
from .fleet_summary import FleetSummary
from .labelling import label, read_for, result_columns
from .options import Options, Progress
from .paths import check_outputs
from .reading import format_of, read
from .state import State
from .summary import Summary
from .table import Table


def run(options: Options, progress: Progress = lambda stage, done: None) -> Summary | FleetSummary:
    """The state is written last: after a kill before that, the same command does the same again."""
    outputs = {"--out": options.out, "--state": options.state, "--report": options.report}
    check_outputs(options.tables, outputs)
    format_of(options.out)
    with locked(options.state):
        return (_run_fleet if fleet.is_fleet(options) else _run_one)(options, progress)


def _run_one(options: Options, progress: Progress) -> Summary:
    state = State.load(options)
    options = state.complete(options)
    check_options(options, is_first=not state.names)
    table = _read(options, state.features, progress)
    reading = read_for(table, state, options)
    summary, kept, samples = label(reading, state, options, progress)
    results = result_columns(table, summary.predictions, state.classes, summary.notes)
    _write(table, results, reading.decimal, summary, samples, progress)
    kept.save(options)
    return summary


def _run_fleet(options: Options, progress: Progress) -> FleetSummary:
    tracks, options = fleet.load(options)
    check_options(options, is_first=not tracks.statuses)
    table = compacted(_read(options, None, progress))
    summary, results, decimal = fleet.adapt(table, tracks, options, progress)
    _write(table, results, decimal, summary, [], progress)
    if options.state:
        storage.write(options.state, tracks)
    return summary


def _read(options: Options, features: list[str] | None, progress: Progress) -> Table:
    table = read(options, options.header_names(features), progress)
    writing.check_fits(table, options)
    return table


def _write(
    table: Table,
    results: list[pd.Series],
    decimal: str,
    summary: Summary | FleetSummary,
    samples: list[PeriodSample],
    progress: Progress,
) -> None:
    options = summary.options
    with writing.output(options.out) as file:
        writing.write(file, table, results, options, decimal, progress)
    if options.report:
        from .report import fleet_page, page

        progress("Drawing", 0.5)
        html = page(summary, samples) if isinstance(summary, Summary) else fleet_page(summary)
        with replacing(options.report) as file:
            file.write(html.encode())


def check_options(options: Options, is_first: bool) -> None:
    if is_first and not options.label:
        missing = f" There is no state {options.state} to carry on from." if options.state else ""
        raise ValueError(f"Name the column of labels with --label.{missing}")
    if not options.time and options.state:
        raise ValueError("--state needs --time, to tell new rows from those that it has seen.")
    if not options.time and options.batch_size is None:
        raise ValueError("Name the column of times with --time, or cut by --batch-size.")
    for flag, value, least in [
        ("--batch-size", options.batch_size, 1),
        ("--suggest", options.suggest, 0),
    ]:
        if value is not None and value < least:
            raise ValueError(f"{flag} must be {least} or more, not {value}.")
