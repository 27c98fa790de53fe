"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .table import TEXT, as_text, is_text, refuse

NO_VALUE = ["", "-", "?", "na", "n/a", "nan", "-nan", "none", "null"]
SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
OTHER_MARK = {".": ",", ",": "."}
SPACERS = " \u00a0\u202f'’"


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The table's decimal mark, as shown by a cell that only one of the two marks explains."""
    texts = [_typed_cells(column) for column in columns]
    has_commas = any(text.str.contains(",", regex=False).any() for text in texts)
    if not has_commas and separator != ";":
        return "."
    unclear = []
    # The first rows nearly always settle the question.
    for text in [t.iloc[:1000] for t in texts] + [t for t in texts if len(t) > 1000]:
        point, comma = (text.str.strip().str.fullmatch(_number(mark)) for mark in ".,")
        if (point != comma).any():
            return "." if (point & ~comma).sum() >= (comma & ~point).sum() else ","
        unclear.append((text, point & text.str.contains("[.,]")))
    for text, cells in unclear:
        advice = "Say which with --decimal point or --decimal comma."
        refuse(text, cells, f"may have a decimal mark or a thousands mark. {advice}")
    return "."


def read_numbers(column: pd.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, which are NaN where there is none, and where the cells hold something else."""
    values = np.full(len(column), np.nan)
    foreign = np.zeros(len(column), dtype=bool)
    if column.dtype == object:
        native = np.array([isinstance(cell, int | float) for cell in column], bool)
        values[native] = column[native]
        values[~native], foreign[~native] = _parse(as_text(column[~native]), decimal)
    elif column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
    elif column.dtype.type is Decimal:
        values = _floats(pa.array(column))
    else:
        values, foreign = _parse(as_text(column), decimal)
    return values, foreign | np.isinf(values)


def _parse(text: pd.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    # Nearly every column is plain, and Arrow reads that ten times faster than a pattern does.
    if decimal == "." or not text.str.contains(".", regex=False).any():
        plain = text if decimal == "." else text.str.replace(",", ".")
        with suppress(pa.ArrowInvalid):
            return _floats(pa.array(plain.mask(plain == ""))), np.zeros(len(text), dtype=bool)
    text = text.str.strip().str.lower()
    text = text.mask(text == "true", "1").mask(text == "false", "0")
    valid = text.str.fullmatch(_number(decimal))
    digits = text.where(valid).str.replace(f"[{OTHER_MARK[decimal]}{SPACERS}]", "", regex=True)
    digits = digits.str.replace("−", "-").str.replace(",", ".")
    foreign = ~valid & ~text.isin(NO_VALUE + SPREADSHEET_ERRORS)
    return _floats(pa.array(digits)), foreign.to_numpy(bool)


def _floats(cells: pa.Array) -> np.ndarray:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _number(decimal: str) -> str:
    groups = "|".join(f"(?:[{marks}][0-9]{{3}})+" for marks in (OTHER_MARK[decimal], SPACERS))
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _typed_cells(column: pd.Series) -> pd.Series:
    """The cells that are stored as text."""
    if column.dtype == object:
        return as_text(column[[isinstance(cell, str) for cell in column]])
    return as_text(column) if is_text(column) else pd.Series([], dtype=TEXT)
