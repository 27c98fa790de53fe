"""Reading CSV, TSV, xlsx and Parquet. Cells stay as they are: nothing is parsed here."""

import csv
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .options import Options, Progress
from .table import TEXT, Dialect, Table, as_text, fold, listed, refuse, spelt

FORMATS = {".csv": "text", ".tsv": "text", ".txt": "text", ".xlsx": "xlsx", ".parquet": "parquet"}
SEPARATORS = ",;\t|"
HEAD_ROWS = 100
CHUNK_CELLS = 100_000
MAX_TEXT_BYTES = 4 * 10**9
MAX_WORKBOOK_BYTES = 10**9
MAX_CELLS = 5 * 10**8
MAX_COLUMNS = 16_000


def format_of(path: Path) -> str:
    if (found := FORMATS.get(path.suffix.lower())) is None:
        raise ValueError(f"The name of a table must end in {', '.join(FORMATS)}; {path} does not.")
    return found


def read(options: Options, wanted: list[str], progress: Progress) -> Table:
    """Read the table whose header has the `wanted` names. Titles and empty rows are left out."""
    path, keys = options.tables[0], {fold(name) for name in wanted}
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    kind = format_of(path)
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    if kind == "text":
        table = _read_text(path, options.encoding, keys, progress)
    elif kind == "xlsx":
        table = _read_workbook(path, options.sheet, keys, progress)
    else:
        table = _read_parquet(path)
    if not table.columns or table.row_numbers.empty:
        raise ValueError(f"{path} has no rows below a header.")
    return table


def _read_text(path: Path, encoding: str, keys: set[str], progress: Progress) -> Table:
    size = path.stat().st_size
    _within_limit(size, MAX_TEXT_BYTES, "bytes")
    with _decoding(path, encoding), path.open(encoding=encoding, newline="") as file:
        lines = list(islice(file, HEAD_ROWS)) or [""]
        mark = "\ufeff" * lines[0].startswith("\ufeff")
        lines[0] = lines[0].removeprefix(mark)
        separator = max(SEPARATORS, key=lambda s: _find_header(_split(lines, s), keys)[0])
        head = _split(lines, separator)
        top = _find_header(head, keys)[1]
        spaced = bool(head) and all(name.startswith(" ") for name in head[top][1:] if name)
        reader = csv.reader(
            chain(lines, file), delimiter=separator, skipinitialspace=spaced, strict=True
        )
        rows = islice(_naming_bad_rows(reader), top, None)
        header = next(rows, [])
        raw: Any = file.buffer
        columns = _text_columns(rows, len(header), lambda: progress("Reading", raw.tell() / size))
    newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
    return Table(_framed(header, columns, top), Dialect(separator, newline, encoding, mark))


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 "
            "(Excel's CSV in western languages) or --encoding utf-16 (its Unicode text)."
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding: {error}.") from error


def _split(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=separator))
    return rows


def _naming_bad_rows(reader: Any) -> Iterator[list[str]]:
    line = 0
    try:
        for row in reader:
            yield row
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"The row that starts on line {line + 1} cannot be split into cells ({error}). "
            "Is a quotation mark left open?"
        ) from error


def _text_columns(rows: Iterator[list[str]], width: int, tick: Callable[[], None]) -> list[Any]:
    """Rows become Arrow columns a chunk at a time: as Python strings they take five times more."""
    _within_limit(width, MAX_COLUMNS, "columns")
    chunks, n_rows = [], 0
    while chunk := list(islice(rows, max(500, CHUNK_CELLS // (width or 1)))):
        chunks.append(pa.array(chunk, pa.list_(pa.large_string())))
        n_rows, width = n_rows + len(chunk), max(width, *map(len, chunk))
        _within_limit(width, MAX_COLUMNS, "columns")
        _within_limit(n_rows * width, MAX_CELLS, "cells")
        tick()
    pieces: list[list[pa.Array]] = [[] for _ in range(width)]
    while chunks:
        cells = chunks.pop(0)
        offsets = cells.offsets.to_numpy()
        for position, column in enumerate(pieces):
            places = offsets[:-1] + position
            column.append(cells.values.take(pa.array(places, mask=places >= offsets[1:])))
    return [pd.array(pa.chunked_array(column, pa.large_string()), TEXT) for column in pieces]


def _read_workbook(path: Path, sheet: str | None, keys: set[str], progress: Progress) -> Table:
    from openpyxl import load_workbook

    with _unpacking(path, "an xlsx workbook"), zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    _within_limit(size, MAX_WORKBOOK_BYTES, "bytes once unpacked")
    with _unpacking(path, "an xlsx workbook"):
        book = load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        lengths = {page.title: page.max_row or 1 for page in book.worksheets}
        heads = {name: list(islice(_cells(path, book[name]), HEAD_ROWS)) for name in lengths}
        sheet = _choose_sheet(heads, sheet, keys)
        rows, width = [], 0
        for row in _cells(path, book[sheet]):
            rows.append(row)
            width = max(width, len(row))
            if len(rows) % 1000 == 0:
                _within_limit(len(rows) * width, MAX_CELLS, "cells")
                progress("Reading", len(rows) / lengths[sheet])
    top = _find_header(heads[sheet], keys)[1]
    _within_limit(width, MAX_COLUMNS, "columns")
    columns = [np.array(cells, dtype=object) for cells in zip_longest(*rows[top:])]
    header = [spelt(column[0]) for column in columns]
    return Table(_framed(header, [column[1:] for column in columns], top))


def _cells(path: Path, sheet: Any) -> Iterator[list[Any]]:
    with _unpacking(path, "an xlsx workbook"):
        sheet.reset_dimensions()  # some programs record wrong ones
        for cells in sheet.iter_rows(values_only=True):
            row = list(cells)
            while row and row[-1] is None:
                row.pop()
            yield row


def _choose_sheet(heads: dict[str, list[Any]], asked: str | None, keys: set[str]) -> str:
    if asked is None:
        matches = {name: _find_header(head, keys)[0][0] for name, head in heads.items() if head}
        found = [name for name in matches if matches[name] == max(matches.values())]
    else:
        found = [name for name in heads if fold(name) == fold(asked)]
    if len(found) != 1:
        raise ValueError(f"Name the sheet that has the table with --sheet: {listed(heads)}.")
    return found[0]


def _read_parquet(path: Path) -> Table:
    with _unpacking(path, "a Parquet file"):
        size = pq.read_metadata(path)
    _within_limit(size.num_columns, MAX_COLUMNS, "columns")
    _within_limit(size.num_rows * size.num_columns, MAX_CELLS, "cells")
    with _unpacking(path, "a Parquet file"), pq.ParquetFile(path) as file:
        cells = file.read()
    index = pd.RangeIndex(1, len(cells) + 1, name="row")
    columns = [
        pd.Series(pd.arrays.ArrowExtensionArray(column), index, name=name)
        for name, column in zip(cells.column_names, cells.columns, strict=True)
    ]
    return Table(columns, schema=cells.schema)


@contextmanager
def _unpacking(path: Path, kind: str) -> Iterator[None]:
    """The libraries raise errors of every type on a damaged file, and warn about its styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = f"is not {kind}, or it is damaged or encrypted ({error})"
        raise ValueError(f"{path} {cause}.") from error


def _find_header(rows: Sequence[Sequence[Any]], keys: set[str]) -> tuple[tuple[int, int], int]:
    """The merit and position of the first row with the most wanted names, then the most words."""

    def merit(row: Iterable[Any]) -> tuple[int, int]:
        names = [fold(cell).strip('"') for cell in row if isinstance(cell, str)]
        return len(keys.intersection(names)), sum(name[:1].isalpha() for name in names)

    merits = [merit(row) for row in rows] or [(0, 0)]
    return max(merits), merits.index(max(merits))


def _framed(header: list[str], cells: list[Any], top: int) -> list[pd.Series]:
    """Named and numbered columns, less empty rows, and less empty columns that have no name."""
    if not cells:
        return []
    index = pd.RangeIndex(top + 2, top + 2 + len(cells[0]), name="row")
    pairs = zip(header + [""] * (len(cells) - len(header)), cells, strict=True)
    columns = [pd.Series(column, index, column.dtype, name) for name, column in pairs]
    for extra in columns[len(header) :]:
        problem = "lies beyond the header's last column. Does a cell need quotation marks?"
        refuse(extra, ~_is_blank(extra), problem)
    columns = [column for column in columns if column.name.strip() or not _is_blank(column).all()]
    empty = np.arange(len(index))
    for column in columns:
        empty = empty[_is_blank(column.iloc[empty])] if len(empty) else empty
    if not len(empty):
        return columns
    kept = np.delete(np.arange(len(index)), empty)
    index = index[kept]
    return [column.iloc[kept].set_axis(index) for column in columns]


def _is_blank(column: pd.Series) -> np.ndarray:
    return (as_text(column).str.strip() == "").to_numpy(bool)


def _within_limit(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(
            f"The table is past the limit of {limit:,} {unit}. Leave out columns, or split it by "
            "time and run the parts in order with --state."
        )
