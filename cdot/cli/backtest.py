"""See whether adapting would have helped, on a history whose labels are known.

A classifier is fitted on the first period. In each later one the labels are hidden, and five
methods are scored: not adapting, standardising each batch, cdot, cdot with a few labels, and
retraining on all of the last period. The last line is the advice.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .adapt import SOME_FAILED, add_reading_arguments, as_path, options_of
from .help import with_help

if TYPE_CHECKING:
    from cdot import BacktestResult
    from cdot.tables.options import Options
    from cdot.tables.table import Table

PASSED = ("every", "batch_size", "source_periods", "n_labels", "metric", "min_gain")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = with_help(parser)
    add("--report", type=as_path, metavar="FILE")
    add("--out", type=as_path, metavar="FILE", help="write every period's figures, as CSV")
    add_reading_arguments(parser, "columns")

    add = with_help(parser.add_argument_group("the test"))
    add("--classifier", metavar="MODULE:NAME")
    add("--source-periods", type=int, default=1, metavar="N")
    add("--n-labels", type=int, default=10, metavar="N")
    add("--metric", choices=["accuracy", "balanced_accuracy"])
    add("--min-gain", type=float, default=0.01, metavar="GAIN")


def run(args: argparse.Namespace) -> int:
    from contextlib import redirect_stdout

    from cdot.tables import reading, terminal, writing
    from cdot.tables.options import STANDARD_STREAM

    options = options_of(args)
    _check(options)
    settings = {name: getattr(args, name) for name in PASSED}
    test = partial(_test, options, settings, args.classifier, Path.cwd())
    if args.classifier:  # so that a mistake shows before the table is read
        _import_classifier(args.classifier, Path.cwd())
    with terminal.progress_bar() as progress:
        table = reading.read(options, options.header_names(), progress)
    result = _test_each(test, table, options) if options.by else test(table)
    if args.out:
        figures = result.table.copy()
        if options.by:
            figures["device"] = writing.no_formula(figures["device"])
        with writing.output(args.out) as file:
            figures.to_csv(file, index=False, float_format="%.6g", lineterminator="\n")
    if args.report:
        result.save_report(args.report, f"Back-test of {options.input_name}")
    with redirect_stdout(sys.stderr if args.out == STANDARD_STREAM else sys.stdout):
        encoding = sys.stdout.encoding or "utf-8"
        print(repr(result).encode(encoding, "backslashreplace").decode(encoding))
    return SOME_FAILED if getattr(result, "failures", None) else 0


def _check(options: "Options") -> None:
    """Refuse bad options before the table is read."""
    from cdot.tables.job import check_options
    from cdot.tables.options import STANDARD_STREAM
    from cdot.tables.paths import check_outputs

    check_options(options, is_first=True)
    check_outputs(options.tables, {"--out": options.out, "--report": options.report})
    if options.out not in (None, STANDARD_STREAM) and options.out.suffix.lower() != ".csv":
        raise ValueError(f"The name for --out must end in .csv; {options.out} does not.")


def _test_each(test: Callable[["Table"], Any], table: "Table", options: "Options") -> Any:
    from cdot.benchmark.backtesting.fleets import backtest_each
    from cdot.tables.devices import compacted, devices_of, rows_of
    from cdot.workers import Workers

    table, workers = compacted(table), Workers(options.jobs, options.scheduler)
    devices = devices_of(table, options, is_first=True)
    result = backtest_each(
        devices, lambda name: partial(test, rows_of(table, devices[name])), workers, progress=True
    )
    result.notes.extend(table.notes)
    return result


def _test(
    options: "Options", settings: dict[str, Any], own: str | None, folder: Path, table: "Table"
) -> "BacktestResult":
    """One history, read as `cdot adapt` reads it. A worker imports the `own` classifier itself."""
    import cdot
    from cdot.tables.features import drifting_features
    from cdot.tables.labelling import labels_of
    from cdot.tables.rows import read_rows

    notes = list(table.notes)
    rows, features, _ = read_rows(table, options, None, notes)
    if options.time and rows.times[0] > rows.times[-1]:
        rows = rows[::-1]
    frame = rows.frame(features)
    frame[options.label] = labels_of(rows, options, notes)
    if options.time:
        frame[options.time_name] = rows.times
    classifier = _import_classifier(own, folder) if own else None
    has_its_own = hasattr(classifier, "feature_names_in_") and not options.features
    result = cdot.backtest(
        frame,
        options.label,
        options.time_name or None,
        classifier=classifier,
        features=None if has_its_own else features,
        drifting=drifting_features(options, features),
        progress=not options.by,
        **settings,
    )
    result.notes.extend(notes)
    return result


def _import_classifier(name: str, folder: Path) -> Any:
    """An estimator, or a class or function that makes one. The module may be in `folder`."""
    from cdot.datasets.plugins import find_plugin

    if ":" not in name:
        raise ValueError(f"--classifier takes MODULE:NAME, such as models:forest, not {name!r}.")
    sys.path.append(str(folder))
    try:
        found = find_plugin(name, "cdot.classifiers", "classifier", [])
    finally:
        sys.path.remove(str(folder))
    if not isinstance(found, type) and (hasattr(found, "fit") or not callable(found)):
        return found
    try:
        return found()
    except TypeError as error:
        raise ValueError(f"Cannot make a classifier of {name}(): {error}.") from error
