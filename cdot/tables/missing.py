"""Codes such as -9999, which loggers write in place of a reading."""

import re
import shlex

import numpy as np
import pandas as pd

from .options import Options
from .table import TEXT, as_text, counted, fold, refuse

# Among the values of --missing: whatever else looks like a code is a reading.
NO_OTHERS = "none"
# Nines, Campbell's 6999 and 7999, the ends of the integer types, and the fill values of netCDF.
CODES = re.compile(
    r"-?(9{3,}(\.9+)?|99\.9+|[67]999|3276[678]|65535|2\.147484e\+09|[\d.]+e\+[23]\d)|-99|-12[78]"
)
# These are codes only if they repeat.
ROUND_CODES = re.compile(r"-[1-9]0*|99|255|1000*")
# A code lies this many standard deviations beyond the readings, which take some distinct values.
GAP, MIN_READINGS = 3, 5


def without_words(column: pd.Series, options: Options) -> pd.Series:
    """The column, with the cells emptied that `--missing` gives as words, such as ERR."""
    words = [fold(word) for word in _listed(options) if not np.isfinite(_number(word))]
    if not words or column.dtype.kind in "biu":
        return column
    is_word = as_text(column).str.strip().str.lower().isin(words).to_numpy(bool)
    return column.mask(is_word, "" if column.dtype in (TEXT, object) else None)


def blank_codes(values: np.ndarray, column: pd.Series, options: Options) -> None:
    """Put NaN for the codes that `--missing` lists, and refuse any other that looks like one."""
    for code in map(_number, _listed(options)):
        with np.errstate(over="ignore"):
            values[(values == code) | (values == np.float32(code))] = np.nan
    if NO_OTHERS in map(fold, options.missing or []):
        return
    if (suspect := _suspect(values[~np.isnan(values)])) is None:
        return
    cells, others = values == suspect, _listed(options)
    # argparse takes -1e+30 for an option, and a whole number for a value.
    as_code = [*others, np.format_float_positional(suspect, trim="-")]
    refuse(
        column,
        cells,
        f"looks like a code for a missing reading ({counted(cells.sum(), 'cell')} of the column). "
        f"If it is, add --missing {shlex.join(as_code)}. If it is a reading, add --missing "
        f"{shlex.join([*others, NO_OTHERS])}.",
    )


def _listed(options: Options) -> list[str]:
    return [code for code in options.missing or [] if fold(code) != NO_OTHERS]


def _number(code: str) -> float:
    return float(pd.to_numeric(code.replace(",", "."), errors="coerce"))


def _suspect(values: np.ndarray) -> float | None:
    """The least or the greatest value, if it is spelt like a code and stands apart."""
    for end in (values.min(), values.max()) if len(values) else ():
        is_code = bool(CODES.fullmatch(f"{end:.7g}"))
        if not (is_code or (ROUND_CODES.fullmatch(f"{end:.7g}") and (values == end).sum() > 1)):
            continue
        others = values[values != end]
        if len(pd.unique(others)) < MIN_READINGS:
            # With so few values, only a dead sensor or a flag with gaps is plain to see.
            if (is_code or end < -99) and np.abs(others).max(initial=0) < abs(end) / 10:
                return end
            continue
        gap = np.abs(others - end).min()
        has_own_sign = abs(end) >= 99 and gap >= abs(end)
        # A class far from the others may sit at a round number, such as 100 per cent.
        if has_own_sign or (gap > GAP * others.std() and (is_code or end < 0 or end == 99)):
            return end
    return None
