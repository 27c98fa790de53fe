"""Columns of text: which of them are categories, and their codes."""

import zlib
from enum import Enum, auto

import numpy as np
import pandas as pd

from .labels import PLACEHOLDERS, loose
from .numbers import read_numbers
from .table import as_text, tidy

SAMPLE_CELLS, MIN_SAMPLE_CELLS = 1000, 20
# More than this many values, or longer ones, are identifiers or free text.
MAX_CATEGORIES, MAX_WORDS = 1000, 5
DATE_OR_CLOCK = r"^\s*(?:\d+[-/.]\w+[-/.]\d+|\d\d?:\d\d)"
QUANTITY = r"^\W*\d[\d.,\s]*(?:\D+\d?)?$|^[A-Za-z]{1,3}[ $]-?\d[\d., ]*[.,]\d+$"


class Kind(Enum):
    NUMBERS = auto()
    # Numbers with a unit or a sign, such as 12 kPa or EUR 1.50.
    QUANTITIES = auto()
    CATEGORIES = auto()
    # No values, or the same word in each row.
    CONSTANT = auto()
    IDENTIFIERS = auto()


def kind_of(column: pd.Series) -> Kind:
    """Numbers with stray words are numbers, so that reading them names the first such cell."""
    numbers, words = _numbers_and_words(column.iloc[:: len(column) // SAMPLE_CELLS + 1])
    if len(numbers) + len(words) < MIN_SAMPLE_CELLS and len(column) >= SAMPLE_CELLS:
        numbers, words = _numbers_and_words(column)
    if not len(words):
        return Kind.NUMBERS if len(numbers) else Kind.CONSTANT
    if len(numbers) >= len(words) or len(pd.unique(numbers)) > words.nunique():
        return Kind.NUMBERS
    if words.str.contains(DATE_OR_CLOCK).mean() > 0.5:
        return Kind.IDENTIFIERS
    if words.str.contains(QUANTITY).mean() > 0.5:
        return Kind.QUANTITIES
    if words.str.count(r"\S+").mean() > MAX_WORDS:
        return Kind.IDENTIFIERS
    counts = _counts(as_text(column))
    if len(counts) > MAX_CATEGORIES or (n_values := len(set(map(loose, counts.index)))) > max(
        counts.sum() / 2, 1
    ):
        return Kind.IDENTIFIERS
    return Kind.CATEGORIES if n_values > 1 else Kind.CONSTANT


def has_few_values(column: pd.Series) -> bool:
    counts = _counts(as_text(column))
    return len(counts) <= min(MIN_SAMPLE_CELLS, counts.sum() / 2)


def read_categories(column: pd.Series, known: list) -> tuple[np.ndarray, list]:
    """Each cell's position among the categories, or NaN, and those: the `known` ones and any new.

    Case and spaces do not count, and a new category takes its commonest spelling.
    """
    text, categories = as_text(column), list(known)
    codes = {loose(category): code for code, category in enumerate(known)}
    spellings = {str(category): code for code, category in enumerate(known)}
    for spelling in _counts(text).index:
        if spelling not in spellings:
            spellings[spelling] = codes.setdefault(loose(spelling), len(categories))
            if spellings[spelling] == len(categories):
                categories.append(tidy(spelling))
    places, cells = pd.factorize(text)
    return np.array([spellings.get(cell, np.nan) for cell in cells], float)[places], categories


def recoded(codes: np.ndarray, values: list) -> np.ndarray:
    """The one of `values` at each code, and NaN where there is none."""
    return np.array([*values, np.nan])[np.nan_to_num(codes, nan=-1).astype(int)]


def hashed(codes: np.ndarray, categories: list) -> np.ndarray:
    """A number for each cell that depends on its category, and not on the coding."""
    return recoded(codes, [zlib.crc32(loose(category).encode()) for category in categories])


def _numbers_and_words(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """The cells that are numbers with either decimal mark, and those that are something else."""
    values, foreign = read_numbers(cells, ".")
    if foreign.any():
        others, still = read_numbers(cells, ",")
        values, foreign = np.where(foreign, others, values), foreign & still
    return values[np.isfinite(values)], as_text(cells[foreign])


def _counts(text: pd.Series) -> pd.Series:
    """Of the cells that are not empty, the commonest first, whatever the order of the rows."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return counts[~counts.index.str.strip().isin(["", *PLACEHOLDERS])]
