"""Which columns are features, and their values."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..datasets.history import is_counter
from .categories import Kind, has_few_values, kind_of, read_categories
from .missing import without_words
from .numbers import decimal_mark, read_numbers
from .options import Options
from .table import Table, as_text, fold, listed, refuse, tidy
from .writing import earlier_results

# No name, or the name that pandas gives a saved index.
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
MARKS = {"point": ".", "comma": ","}
REASONS = {Kind.CONSTANT: "empty, or one word", Kind.IDENTIFIERS: "identifiers, dates or free text"}


class Features(NamedTuple):
    """In `X`, a category is its position in `categories`. `decimal` is None if no cell has one."""

    X: np.ndarray
    names: list[str]
    columns: list[pd.Series]
    categories: dict[str, list]
    decimal: str | None


def read_features(
    table: Table, options: Options, known: list[str] | None, taken: list, notes: list[str]
) -> Features:
    """`known` are a saved model's features, and the columns `taken` have other roles."""
    find = table.find if known else lambda name: table.column(name, "--ignore")
    taken = taken + [find(name) for name in split_names(options.ignore, table.names)]
    spare = _without(table.columns, taken + earlier_results(table))
    chosen = _chosen(table, options, known, taken)
    columns = [without_words(column, options) for column in chosen or spare]
    if known:
        is_category = [name in options.conventions.categories for name in known]
        if not options.features and (unused := [c.name for c in _without(spare, chosen)]):
            notes.append(f"Columns not used (not features of the saved model): {listed(unused)}.")
    elif chosen:
        is_category = [_holds_categories(column, options) for column in columns]
    else:
        columns, is_category = _usable(columns, notes)
    if not columns:
        raise ValueError(f"None of the columns {listed(table.names)} is left to be a feature.")
    names = known or [tidy(column.name) for column in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"Two features are named {pd.Series(names).mode()[0]!r}. Rename one.")

    numeric = [column for column, is_text in zip(columns, is_category, strict=True) if not is_text]
    decimal = _decimal(numeric, table, options)
    if not options.decimal and options.conventions.decimal not in (None, decimal):
        notes.append(f"The cells show the decimal mark {decimal!r}, unlike the earlier files'.")
    X, categories = np.empty((len(columns[0]), len(columns)), order="F"), {}
    for values, name, column, is_text in zip(X.T, names, columns, is_category, strict=True):
        if is_text:
            earlier = options.conventions.categories.get(name, [])
            values[:], categories[name] = read_categories(column, earlier)
        else:
            values[:], foreign = read_numbers(column, decimal or ".")
            advice = "Correct the cell, leave it empty, or list it in --missing."
            refuse(column, foreign, f"is not a finite number. {advice}")
    if not chosen:
        counters = (c for c, values in zip(columns, X.T, strict=True) if is_counter(values))
        _refuse_unclear({column.name: "looks like a row number or a clock" for column in counters})
    if categories and not known:
        notes.append(f"Read as categories: {listed(categories)}.")
    return Features(X, names, columns, categories, decimal)


def split_names(names: list[str] | None, among: list[str]) -> list[str]:
    """Names may come apart or joined by commas, and one `among` the table's may have a comma."""
    whole = set(map(fold, among))
    groups = ([name] if fold(name) in whole else name.split(",") for name in names or [])
    return list(dict.fromkeys(name for group in groups for name in group if name))


def drifting_features(options: Options, features: list[str]) -> list[str] | None:
    """The features that `--drifting` names, in their own spelling and order."""
    if options.drifting is None:
        return None
    table = Table([pd.Series(name=name, dtype=float) for name in features])
    names = split_names(options.drifting, features)
    found = {table.column(name, "--drifting, among the features").name for name in names}
    return [name for name in features if name in found]


def _chosen(
    table: Table, options: Options, known: list[str] | None, taken: list
) -> list[pd.Series]:
    names = split_names(options.features, table.names)
    named = [table.column(name, "--features") for name in names]
    columns = [table.column(name, "a feature of the saved model") for name in known or []] or named
    if known and named and {*map(id, named)} != {*map(id, columns)}:
        raise ValueError(
            f"To change the saved model's features, start a new state. They are {listed(known)}."
        )
    if both := _without(columns, _without(columns, taken)):
        raise ValueError(
            f"{both[0].name!r} is a feature, so it cannot be --time, --label, --by or --ignore."
        )
    return columns


def _without(columns: list[pd.Series], others: Iterable[object]) -> list[pd.Series]:
    identities = set(map(id, others))
    return [column for column in columns if id(column) not in identities]


def _holds_categories(column: pd.Series, options: Options) -> bool:
    """Of a column that the user has named. Ranges such as 18-25 are categories, if they are few."""
    if (kind := kind_of(column)) is Kind.QUANTITIES:
        return has_few_values(column)
    if kind is Kind.CONSTANT:
        # One word throughout may be a dead sensor's. In a fleet, a category is often one device's.
        return bool(options.by and read_numbers(column, ".")[1].any())
    return kind is not Kind.NUMBERS


def _usable(columns: list[pd.Series], notes: list[str]) -> tuple[list[pd.Series], list[bool]]:
    """The columns that are features unless the user says otherwise, and which hold categories."""
    usable, is_category, unused, unclear = [], [], defaultdict(list), {}
    for column in columns:
        if UNNAMED.fullmatch(column.name.strip()):
            unused["no name"].append(column.name)
        elif (kind := kind_of(column)) in REASONS:
            unused[REASONS[kind]].append(column.name)
        elif kind is Kind.QUANTITIES:
            example = as_text(column).iloc[read_numbers(column, ".")[1].argmax()]
            unclear[column.name] = f"has cells such as {example[:40]!r}"
        else:
            usable.append(column)
            is_category.append(kind is Kind.CATEGORIES)
    _refuse_unclear(unclear)
    notes += [f"Columns not used ({why}): {listed(names)}." for why, names in unused.items()]
    return usable, is_category


def _refuse_unclear(unclear: dict[str, str]) -> None:
    if unclear:
        reasons = [f"{name!r} {reason}" for name, reason in unclear.items()]
        raise ValueError(
            f"Column {'; column '.join(reasons[:5])}. Features are categories, or measurements as "
            f"plain numbers. Add --ignore {shlex.join(map(tidy, unclear))}, or name the features "
            "with --features."
        )


def _decimal(columns: list[pd.Series], table: Table, options: Options) -> str | None:
    """The mark that is given, or that of the earlier files unless the cells show the other."""
    if options.decimal:
        return MARKS[options.decimal]
    texts = (column for column in columns if column.dtype.kind not in "biuf")
    if not any(_has_a_mark(column) for column in texts):
        return options.conventions.decimal
    if earlier := options.conventions.decimal:
        # Between semicolons, neither mark is taken for granted.
        with suppress(ValueError):
            return decimal_mark(columns, ";")
        return earlier
    return decimal_mark(columns, table.dialect.separator if table.dialect else "")


def _has_a_mark(column: pd.Series) -> bool:
    if column.dtype == object:
        column = column[[isinstance(cell, str) for cell in column]]
    return bool(as_text(column).str.contains("[.,]").any())
