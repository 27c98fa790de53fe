"""Finding the table in a grid of cells: its header, its units and its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .numbers import read_numbers
from .table import Table, as_text, counted, fold, is_blank, refuse

HEAD_ROWS, MAX_UNIT_ROWS = 100, 3
# How a number, a time or a date starts, and a unit such as 1/min or 10^3 does not.
VALUE = r"^\W*(?:\d+(?:$|[^/^\d]|/\d)|[A-Za-z]{3,9}\.? \d)"


def find_header(rows: Sequence[Sequence[Any]], keys: set[str]) -> tuple[int, int, int]:
    """Of the first row with the most `keys`, then the most words: both counts, and its position."""
    heads = ([fold(c).strip('"') for c in row if isinstance(c, str)] for row in rows[:HEAD_ROWS])
    merits = [(len(keys & {*head}), sum(name[:1].isalpha() for name in head)) for head in heads]
    return (*max(merits), merits.index(max(merits))) if merits else (0, 0, 0)


def framed(header: list[str], cells: list[Any], first_row: int) -> Table:
    """Named and numbered columns, less empty rows, and less empty columns that have no name."""
    index = pd.RangeIndex(first_row, first_row + len(cells[0]), name="row")
    columns = [pd.Series(column, index, column.dtype, "") for column in cells]
    empty = index
    for column in columns:
        empty = empty[is_blank(column.loc[empty])] if len(empty) else empty
    if len(empty):
        index = index.drop(empty)
        columns = [column.loc[index] for column in columns]
    notes = []
    if len(columns) == len(header) + 1 and _has_row_names(columns):
        header = ["", *header]
        notes.append("The header is one name short, so each row's first cell is taken as its name.")
    for extra in columns[len(header) :]:
        problem = "lies beyond the header's last column. Does a cell need quotation marks?"
        refuse(extra, ~is_blank(extra), problem)
    columns = [column.rename(name) for name, column in zip(header, columns, strict=False)]
    columns = [column for column in columns if column.name.strip() or not is_blank(column).all()]
    if not (n := _count_unit_rows(columns)):
        return Table(columns, notes=notes)
    notes.append(f"Read as units: {counted(n, 'row')} under the header.")
    units = {column.name: as_text(column.iloc[:n]).tolist() for column in columns}
    return Table([column.iloc[n:] for column in columns], units=units, notes=notes)


def _has_row_names(columns: list[pd.Series]) -> bool:
    """R starts every row with a count or a word of its own, and gives that column no header."""
    names, last = as_text(columns[0]), columns[-1]
    is_full = last.notna().all() and not is_blank(last).all()
    return is_full and names.is_unique and names.str.contains(r"^(?:\d+$|[^\d])").all()


def _count_unit_rows(columns: list[pd.Series]) -> int:
    """Of the leading rows with no value: to the last with words over numbers, or only dashes."""
    heads = [as_text(column.iloc[: MAX_UNIT_ROWS + 1]) for column in columns]
    values = np.array([head.str.contains(VALUE).to_numpy(bool) for head in heads], ndmin=2)
    if not values.any() or not (n := values.any(axis=0).argmax()):
        return 0
    words = [read_numbers(heads[k].iloc[:n], ".")[1] for k in np.flatnonzero(values.any(axis=1))]
    dashes = np.all([head.iloc[:n].isin(["", "-"]) for head in heads], axis=0)
    return len(np.trim_zeros(np.any(words, axis=0) | dashes, "b"))
