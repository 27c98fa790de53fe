"""One run of `cdot adapt`: read, follow, write."""

import os
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from ..files import replacing
from . import writing
from .following import Follower
from .options import STANDARD_STREAM, Options, Progress
from .reading import format_of, read
from .rows import Rows, read_rows
from .schedule import positions
from .state import State, statuses
from .summary import Summary
from .table import TEXT, Table, counted, listed


def run(options: Options, progress: Progress = lambda stage, done: None) -> Summary:
    _check_paths(options)
    state = State.load(options)
    options = state.complete(options)
    _check_options(options, state)
    table = read(options, options.header_names(state.features), progress)
    writing.check_fits(table, options)

    notes: list[str] = []
    rows, features, decimal = read_rows(table, options, state.features, notes)
    rows = state.recognised(rows)
    _check_cells(rows, features, state, options)
    notes += _notes_on_cells(rows, features) + _notes_on_repeats(rows, state)
    follower = Follower(state, features, options, notes)
    kept = follower.follow(rows, progress)
    verdicts = state.verdicts[positions(rows.ids, state.verdicts["id"])]
    notes += _notes_on_verdicts(verdicts, state)
    results = _results(table, verdicts, state, notes)
    if len(state.names) == 1:
        notes.append("Every period is labelled, so all are the source and none was adapted to.")
    summary = Summary.of(follower, verdicts)

    # The state goes last: after a kill before that, the same command does the same again.
    with writing.output(options.out) as file:
        writing.write(file, table, results, options, decimal, progress)
    if options.report:
        from .report import page

        progress("Drawing", 0.5)
        with replacing(options.report) as file:
            file.write(page(summary, follower.scenes).encode())
    kept.save(options)
    return summary


def _check_paths(options: Options) -> None:
    outputs = {"--out": options.out, "--state": options.state, "--report": options.report}
    paths = {flag: path for flag, path in outputs.items() if path}
    if options.out == STANDARD_STREAM:
        del paths["--out"]
    inputs = [("the input", path) for path in options.tables]
    for (first, one), (second, other) in [
        *product(inputs, paths.items()),
        *combinations(paths.items(), 2),
    ]:
        if _is_same(one, other):
            raise ValueError(f"{second} {other} would overwrite {first}. Give it another name.")
    format_of(options.out)
    if options.report and options.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The name of the report must end in .html; {options.report} does not.")
    for flag, path in paths.items():
        real = Path(os.path.realpath(path))
        if not real.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {real.parent} for {flag}.")
        if os.path.lexists(real) and not real.is_file():
            raise ValueError(f"{flag} {path} is not an ordinary file.")
        if not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            raise PermissionError(f"{flag} {path} cannot be written: it is read-only.")


def _is_same(one: Path, other: Path) -> bool:
    one, other = (Path(os.path.realpath(path)) for path in (one, other))
    if one.exists() and other.exists():
        return one.samefile(other)
    return str(one).casefold() == str(other).casefold()  # as many disks have it


def _check_options(options: Options, state: State) -> None:
    if not (options.label or state.names):
        missing = f" There is no state {options.state} to carry on from." if options.state else ""
        raise ValueError(f"Name the column of labels with --label.{missing}")
    if not options.time and options.state:
        raise ValueError("--state needs --time, to tell new rows from those that it has absorbed.")
    if not options.time and options.batch_size is None:
        raise ValueError("Name the column of times with --time, or cut by --batch-size.")
    for flag, value, least in [
        ("--batch-size", options.batch_size, 1),
        ("--suggest", options.suggest, 0),
    ]:
        if value is not None and value < least:
            raise ValueError(f"{flag} must be {least} or more, not {value}.")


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


def _results(table: Table, verdicts: np.ndarray, state: State, notes: list[str]) -> list[pd.Series]:
    names = writing.result_names(table)
    if names != list(writing.RESULTS):
        notes.append(f"The table has a column named like a result, so ours are {listed(names)}.")
    classes = pd.Series(state.classes).convert_dtypes(dtype_backend="pyarrow")
    columns = [
        classes.array[verdicts["predicted"]],
        pd.array(verdicts["confidence"] / 1000, "float64[pyarrow]"),
        pd.array(writing.STATUSES, TEXT)[verdicts["status"]],
    ]
    return [pd.Series(c, table.row_numbers, name=n) for c, n in zip(columns, names, strict=True)]
