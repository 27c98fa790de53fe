"""See whether adapting would have helped, on a history whose labels are known.

A classifier is fitted on the first period. In each later one the labels are hidden, and five
methods are scored: not adapting, standardising each batch, cdot, cdot with a few labels, and
retraining on all of the last period. The last line is the advice.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .adapt import add_reading_arguments, as_path, options_of

if TYPE_CHECKING:
    from cdot.tables.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--report", type=as_path, metavar="FILE", help="write a self-contained HTML page")
    add("--out", type=as_path, metavar="FILE", help="write every period's figures, as CSV")
    add_reading_arguments(parser, "columns")

    add = parser.add_argument_group("the test").add_argument
    add("--classifier", metavar="MODULE:NAME", help="import your own scikit-learn classifier")
    add("--source-periods", type=int, default=1, metavar="N", help="to train on (default: 1)")
    add("--n-labels", type=int, default=10, metavar="N", help="for cdot, a period (default: 10)")
    add("--metric", choices=["accuracy", "balanced_accuracy"], help="that the advice rests on")
    add("--min-gain", type=float, default=0.01, metavar="GAIN", help="default: 0.01, one point")


def run(args: argparse.Namespace) -> None:
    import cdot
    from cdot.files import replacing
    from cdot.tables.features import drifting_features

    reading = options_of(args)
    _check(args)
    classifier = _import_classifier(args.classifier) if args.classifier else None
    notes: list[str] = []
    frame, features, label, time = _read(reading, notes)
    args.drifting = drifting_features(reading, features)
    used = None if hasattr(classifier, "feature_names_in_") and not args.features else features
    passed = ["every", "batch_size", "drifting", "source_periods", "n_labels", "metric", "min_gain"]
    options = {name: getattr(args, name) for name in passed}
    result = cdot.backtest(frame, label, time, features=used, classifier=classifier, **options)
    result.notes.extend(notes)
    if args.out:
        with replacing(args.out) as file:
            result.table.to_csv(file, index=False, float_format="%.6g", lineterminator="\n")
    if args.report:
        result.save_report(args.report, f"Back-test of {', '.join(t.name for t in args.tables)}")
    encoding = sys.stdout.encoding or "utf-8"
    print(repr(result).encode(encoding, "backslashreplace").decode(encoding))


def _check(args: argparse.Namespace) -> None:
    """Before the work, so that a slip costs no time."""
    if not args.label:
        raise ValueError("Name the column of labels with --label.")
    if not args.time and args.batch_size is None:
        raise ValueError("Name the column of times with --time, or cut by --batch-size.")
    for flag, path, suffix in (("--out", args.out, ".csv"), ("--report", args.report, ".html")):
        if path is None:
            continue
        if path.suffix.lower() != suffix:
            raise ValueError(f"The name for {flag} must end in {suffix}; {path} does not.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {path.parent} for {flag}.")
        if path.exists() and any(t.exists() and path.samefile(t) for t in args.tables):
            raise ValueError(f"{flag} {path} would overwrite the input. Give it another name.")


def _import_classifier(name: str) -> Any:
    """An estimator, or a class or function that makes one. The module may be in this folder."""
    from cdot.datasets.plugins import find_plugin

    if ":" not in name:
        raise ValueError(f"--classifier takes MODULE:NAME, such as models:forest, not {name!r}.")
    sys.path.append(str(Path.cwd()))
    try:
        found = find_plugin(name, "cdot.classifiers", "classifier", [])
    finally:
        sys.path.remove(str(Path.cwd()))
    if not isinstance(found, type) and (hasattr(found, "fit") or not callable(found)):
        return found
    try:
        return found()
    except TypeError as error:
        raise ValueError(f"Cannot make a classifier of {name}(): {error}.") from error


def _read(options: "Options", notes: list[str]) -> tuple[Any, list[str], Any, str | None]:
    """The file as `cdot adapt` reads it: a frame, and the names of its features, label and time."""
    import numpy as np

    from cdot.tables import labels, reading, terminal
    from cdot.tables.rows import read_rows

    with terminal.progress_bar() as progress:
        table = reading.read(options, options.header_names(), progress)
        rows, features, _ = read_rows(table, options, None, notes)
    if options.time and rows.times[0] > rows.times[-1]:
        rows = rows[::-1]
    classes = labels.find_classes(rows.labels, options.spelling, notes)
    codes = labels.encode(rows.labels, rows.numbers, classes, options)
    frame = rows.frame(features)
    frame[options.label] = np.array([*classes, None], dtype=object)[codes]
    if options.time:
        frame[options.time_name] = rows.times
    return frame, features, options.label, options.time_name or None
