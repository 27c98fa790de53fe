"""Reading text: CSV and its kin, and ARFF."""

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from .layout import HEAD_ROWS, find_header, framed
from .table import TEXT, Dialect, Table, check_shape

BLOCK = 2**22
ARFF_HEAD = re.compile(r"(?im)(?:\s|%.*$)*+@relation\s(?s:.*?)^[ \t]*@data\b.*\n?")
ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+(['"]?)(.+?)\1[\s{]""")


def read_text(file: TextIO, keys: set[str], tick: Callable[[], None]) -> Table:
    blocks = iter(lambda: file.read(BLOCK) + file.readline(BLOCK), "")
    start = next(blocks, "")
    mark = "\ufeff" * start.startswith("\ufeff")
    start = start.removeprefix(mark)
    if arff := ARFF_HEAD.match(start):
        header = [name for _, name in ATTRIBUTE.findall(arff[0])]
        top, body = arff[0].count("\n"), start[arff.end() :]
        if re.search(r"(?m)^\{", body):
            raise ValueError("Sparse ARFF is not read. Save it with Weka's SparseToNonSparse.")
        form = {"quotechar": max("'\"", key=body.count), "escapechar": "\\", "skipinitialspace": 1}
        form["delimiter"] = next((s for s in ",\t" if s in body), " ")
    else:
        header, top, body, form = _split_head(start, keys)
    parts, row = [], top + 1
    for block in chain([body], blocks):
        text = re.sub(r"(?m)^%.*", "", block) if arff else block
        parts.append(_split(text, file, form, len(header), row))
        row += len(parts[-1])
        check_shape(row, max(part.num_columns for part in parts))
        tick()
    cells = [pd.array(c, TEXT) for c in pa.concat_tables(parts, promote_options="default").columns]
    if arff:
        cells = [pd.Series(column).replace("?", "").array for column in cells]
    separator = str(form["delimiter"]).replace(" ", "\t")
    newline = "\r\n" if start.partition("\n")[0].endswith("\r") else "\n"
    dialect = Dialect(separator, newline, file.encoding, mark)
    return replace(framed(header, cells, top + 1), dialect=dialect)


def _split_head(text: str, keys: set[str]) -> tuple[list[str], int, str, dict[str, Any]]:
    """The header, its row number, the text after it, and the arguments for `csv.reader`.

    The separator is the one that shows the wanted names: sniffers are misled by a title.
    """

    def head(n_rows: int, **form: Any) -> tuple[list[list[str]], io.StringIO]:
        rows, lines = list[list[str]](), io.StringIO(text, newline="")
        with suppress(csv.Error):
            rows.extend(islice(csv.reader(lines, **form), n_rows))
        return rows or [[]], lines

    heads = {s: head(HEAD_ROWS, delimiter=s, skipinitialspace=s == " ")[0] for s in ",;\t| "}
    found = {s: find_header(rows, keys) for s, rows in heads.items()}
    # Spaces split any line into many words.
    best = max(found, key=lambda s: (found[s][0], found[s][1] * (s != " ")))
    top = found[best][2]
    spaced = best == " " or all(name.startswith(" ") for name in heads[best][top][1:] if name)
    form = {"delimiter": best, "skipinitialspace": spaced}
    rows, rest = head(top + 1, **form)
    return rows[-1] or [""], top + 1, rest.read(), form


def _split(text: str, rest: TextIO, form: dict[str, Any], width: int, row: int) -> pa.Table:
    """Arrow is the faster by far, but it takes no short rows and lets an open quote pass."""
    check_shape(1, width)
    names = list(map(str, range(width)))
    if not form["skipinitialspace"] and '"' not in text:
        read = pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK * 2, use_threads=False)
        split = pyarrow.csv.ParseOptions(delimiter=form["delimiter"], ignore_empty_lines=False)
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(pa.py_buffer(text.encode()), read, split, types)
    lines, rows = io.StringIO(text, newline="").readlines(), [names]
    try:  # a quoted cell may run on into the rest of the file
        rows.extend(islice(csv.reader(chain(lines, rest), strict=True, **form), len(lines)))
    except csv.Error as error:
        cause = f"cannot be split into cells ({error}). Is a quotation mark left open?"
        raise ValueError(f"Row {row + len(rows) - 1} {cause}") from error
    check_shape(len(rows), max(map(len, rows)))
    columns = enumerate(zip_longest(*rows))
    return pa.table({str(k): pa.array(cells[1:], pa.large_string()) for k, cells in columns})
