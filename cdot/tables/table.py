"""A table as it was saved, and the ways to look into it."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.ArrowDtype(pa.large_string())
# Row r of the k-th file, counting from 0, has the number k * ROWS_A_FILE + r.
ROWS_A_FILE = 10**9
MAX_CELLS, MAX_COLUMNS = 5 * 10**8, 16_000


@dataclass(frozen=True)
class Dialect:
    """How a text file is spelt."""

    separator: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"
    byte_order_mark: str = ""


@dataclass(frozen=True)
class Table:
    """Cells as the file has them.

    Each column is named by its header, and indexed by the row numbers that a spreadsheet shows.
    With several files, the index is named by the tuple of their paths. A workbook's columns hold
    Python objects, and the others Arrow arrays. A text file has a `dialect`, and a Parquet file a
    `schema`. `units` has each column's cells between the header and the data. `notes` are for
    the user.
    """

    columns: list[pd.Series]
    dialect: Dialect | None = None
    schema: pa.Schema | None = None
    units: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def row_numbers(self) -> pd.Index:
        return self.columns[0].index

    def find(self, name: str) -> pd.Series | None:
        """The column of this name or, failing that, of this name apart from case and spaces."""
        alike = self._by_name.get(fold(name), [])
        found = [column for column in alike if tidy(column.name) == tidy(name)] or alike
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return found[0] if found else None

    def column(self, name: str, role: str) -> pd.Series:
        if (found := self.find(name)) is not None:
            return found
        close = get_close_matches(name, self.names, n=1)
        hint = f" Is it {close[0]!r}?" if close else ""
        raise ValueError(
            f"There is no column {name!r} ({role}). The columns are {listed(self.names)}.{hint}"
        )

    @cached_property
    def _by_name(self) -> dict[str, list[pd.Series]]:
        groups: dict[str, list[pd.Series]] = {}
        for column in self.columns:
            groups.setdefault(fold(column.name), []).append(column)
        return groups


def tidy(text: str) -> str:
    """Without stray spaces, and with one spelling of each character."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def fold(text: str) -> str:
    return tidy(text).casefold()


def listed(items: Iterable[Any], limit: int = 12) -> str:
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_name(number: int, files: Sequence[object]) -> str:
    position, row = divmod(int(number), ROWS_A_FILE)
    return f"{row} of {files[position]}" if len(files) > 1 else str(row)


def row_of(column: pd.Series, position: int) -> str:
    """A cell's row in its file or, in a column that came from no file, counted from 1."""
    if isinstance(files := column.index.name, tuple):
        return row_name(column.index[position], files)
    return str(column.index[position] if files == "row" else position + 1)


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "U"


def as_text(column: pd.Series) -> pd.Series:
    """Every cell as a string, and an empty one as ""."""
    if isinstance(column.dtype, pd.ArrowDtype):
        with suppress(pa.ArrowException, TypeError):  # lists, records and bytes
            return column.astype(TEXT).fillna("")
    return pd.Series([spelt(cell) for cell in column], column.index, TEXT, column.name)


def substituted(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """`str.replace` with groups, which pandas 2.3 refuses on Arrow's strings."""
    cells = pc.replace_substring_regex(pa.array(text), pattern, replacement)
    return pd.Series(cells, text.index, TEXT, text.name)


def spelt(cell: Any) -> str:
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, datetime):  # a workbook holds a date as its midnight
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def is_blank(column: pd.Series) -> np.ndarray:
    return (as_text(column).str.strip() == "").to_numpy(bool)


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the distinct values, or -1 if it is empty, and those values."""
    try:
        return pd.factorize(column)
    except (pa.ArrowException, TypeError):
        raise ValueError(f"Column {column.name!r} holds lists or records, not values.") from None


def refuse(column: pd.Series, bad: Any, problem: str) -> None:
    """Raise an error that names the first cell where `bad` holds, if there is one."""
    bad = np.asarray(bad, dtype=bool)
    if bad.any():
        row, cell = row_of(column, int(bad.argmax())), as_text(column.iloc[[bad.argmax()]]).iloc[0]
        raise ValueError(f"Row {row}, column {column.name!r}: {cell[:60]!r} {problem}")


def check_shape(n_rows: int, n_columns: int) -> None:
    check_size(n_columns, MAX_COLUMNS, "columns")
    check_size(n_rows * n_columns, MAX_CELLS, "cells")


def check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(
            f"The table is past the limit of {limit:,} {unit}. Leave out columns, or split it by "
            "time and run the parts in order with --state."
        )


@contextmanager
def unpacking(kind: str) -> Iterator[None]:
    """The libraries raise errors of every type on a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"It is not {kind}, or it is damaged or encrypted ({error}).") from error
