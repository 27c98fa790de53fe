"""See whether adapting would have helped, on a history whose labels are known.

A classifier is fitted on the first period. In each later one the labels are hidden, and five
methods are scored: not adapting, standardising each batch, cdot, cdot with a few labels, and
retraining on all of the last period. The last line is the advice.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from .adapt import add_reading_arguments, as_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--report", type=as_path, metavar="FILE", help="write a self-contained HTML page")
    add("--out", type=as_path, metavar="FILE", help="write every period's figures, as CSV")
    add_reading_arguments(parser, "columns")

    add = parser.add_argument_group("the test").add_argument
    add("--classifier", metavar="MODULE:NAME", help="import your own scikit-learn classifier")
    add("--drifting", nargs="+", action="extend", metavar="NAME", help="the sensors' columns")
    add("--source-periods", type=int, default=1, metavar="N", help="to train on (default: 1)")
    add("--n-labels", type=int, default=10, metavar="N", help="for cdot, a period (default: 10)")
    add("--metric", choices=["accuracy", "balanced_accuracy"], help="that the advice rests on")
    add("--min-gain", type=float, default=0.01, metavar="GAIN", help="default: 0.01, one point")


def run(args: argparse.Namespace) -> None:
    import cdot
    from cdot.files import replacing

    _check(args)
    classifier = _import_classifier(args.classifier) if args.classifier else None
    notes: list[str] = []
    frame, features, label, time = _read(args, notes)
    if hasattr(classifier, "feature_names_in_") and not args.features:
        features = None
    passed = ["every", "batch_size", "drifting", "source_periods", "n_labels", "metric", "min_gain"]
    options = {name: getattr(args, name) for name in passed}
    result = cdot.backtest(frame, label, time, features=features, classifier=classifier, **options)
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


def _read(args: argparse.Namespace, notes: list[str]) -> tuple[Any, list[str] | None, str, Any]:
    """The file as `cdot adapt` reads it: a frame, and the names of its features, label and time."""
    from dataclasses import fields

    import numpy as np
    import pandas as pd

    from cdot.tables import labels, reading, terminal
    from cdot.tables.options import Options
    from cdot.tables.rows import read_rows

    options = Options(**{f.name: getattr(args, f.name) for f in fields(Options) if f.name in args})
    wanted = [name for name in (args.time, args.label, *(args.features or [])) if name]
    with terminal.progress_bar() as progress:
        table = reading.read(options, wanted, progress)
        rows, features, _ = read_rows(table, options, None, notes)
    if args.time and rows.times[0] > rows.times[-1]:
        rows = rows[::-1]
    classes = labels.find_classes(rows.labels, args.spelling, notes)
    codes = labels.encode(rows.labels, rows.numbers, classes, args.spelling)
    frame = pd.DataFrame(rows.X, columns=features)
    frame[args.label] = np.array([*classes, None], dtype=object)[codes]
    if args.time:
        frame[args.time] = rows.times
    return frame, features, args.label, args.time
