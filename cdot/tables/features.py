"""Which columns are features, and their values."""

import re
import shlex
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .numbers import decimal_mark, read_numbers
from .options import Options
from .table import Table, as_text, listed, refuse, tidy
from .writing import earlier_results

# No name, or the name that pandas gives a saved index.
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
MIN_COUNTER_ROWS = 20


def read_features(
    table: Table, options: Options, known: list[str] | None, taken: list, notes: list[str]
) -> tuple[np.ndarray, list[str], str]:
    """The values, names and decimal mark. `known` are a saved model's; `taken` have other roles."""
    find = table.find if known else lambda name: table.column(name, "--ignore")
    taken = taken + [find(name) for name in _split_names(table, options.ignore)]
    spare = _without(table.columns, taken + earlier_results(table))
    chosen = _chosen(table, options, known, taken)
    columns = chosen or [column for column in spare if _may_be_a_feature(column)]
    if not columns:
        raise ValueError(f"None of the columns {listed(table.names)} is left to be a feature.")
    if not options.features and (unused := [column.name for column in _without(spare, columns)]):
        reason = "not features of the saved model" if known else "no numbers, or no name"
        notes.append(f"Columns not used ({reason}): {listed(unused)}.")
    names = known or [tidy(column.name) for column in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"Two features are named {pd.Series(names).mode()[0]!r}. Rename one.")
    decimal = {"point": ".", "comma": ","}.get(options.decimal or "")
    decimal = decimal or decimal_mark(columns, table.dialect.separator if table.dialect else "")
    return _matrix(columns, decimal, vetted=bool(chosen)), names, decimal


def _chosen(
    table: Table, options: Options, known: list[str] | None, taken: list
) -> list[pd.Series]:
    named = [table.column(name, "--features") for name in _split_names(table, options.features)]
    columns = [table.column(name, "a feature of the saved model") for name in known or []] or named
    if known and named and {*map(id, named)} != {*map(id, columns)}:
        raise ValueError(
            f"The saved model's features cannot change, short of a new state. "
            f"They are {listed(known)}."
        )
    if both := _without(columns, _without(columns, taken)):
        raise ValueError(
            f"{both[0].name!r} is a feature, so it cannot be --time, --label or --ignore."
        )
    return columns


def _split_names(table: Table, names: list[str] | None) -> list[str]:
    """Names may come apart or joined by commas, and a name may have a comma of its own."""
    whole = set(map(tidy, table.names))
    groups = ([name] if tidy(name) in whole else name.split(",") for name in names or [])
    return list(dict.fromkeys(name for group in groups for name in group if name))


def _without(columns: list[pd.Series], others: Iterable[object]) -> list[pd.Series]:
    identities = set(map(id, others))
    return [column for column in columns if id(column) not in identities]


def _may_be_a_feature(column: pd.Series) -> bool:
    """Whether it has a name, and any cell that is a truth value or starts like a number."""
    pattern = r"(?i)^\W*(?:\d|(?:true|false)\s*$)"
    parts = (as_text(part) for part in (column.iloc[:10], column))
    is_named = not UNNAMED.fullmatch(column.name.strip())
    return is_named and any(part.str.contains(pattern).any() for part in parts)


def _matrix(columns: list[pd.Series], decimal: str, vetted: bool) -> np.ndarray:
    """Unless the user has `vetted` the columns, those that look like no measurement are refused."""
    X = np.empty((len(columns[0]), len(columns)), order="F")
    doubts = {}
    for values, column in zip(X.T, columns, strict=True):
        values[:], foreign = read_numbers(column, decimal)
        if not vetted and foreign.sum() > np.isfinite(values).sum():
            example = str(column.iloc[foreign.argmax()])[:40]
            doubts[column.name] = f"{column.name!r} has cells such as {example!r}"
            continue
        refuse(column, foreign, "is not a finite number. Correct the cell, or leave it empty.")
        if not vetted and _counts_rows(values):
            doubts[column.name] = f"{column.name!r} looks like a row number or a clock"
    if doubts:
        raise ValueError(
            f"Column {'; column '.join(list(doubts.values())[:5])}. Features are measurements, as "
            f"plain numbers. Add --ignore {shlex.join(map(tidy, doubts))}, or name the features "
            "with --features."
        )
    return X


def _counts_rows(values: np.ndarray) -> bool:
    if len(values) < MIN_COUNTER_ROWS or (values[:MIN_COUNTER_ROWS] % 1).any():
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all() or (np.diff(np.sort(values)) == 1).all())
