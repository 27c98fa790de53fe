"""Labels as people type them, and the classes that they mean."""

from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..tracking.inputs import UNLABELLED
from .table import distinct, fold, listed, tidy

MAX_CLASSES = 500
# What R, pandas, databases and spreadsheets write for an empty cell. "None" is often a real class.
PLACEHOLDERS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]
# A second spelling of a class is a slip if it has under this share of the commonest one's rows.
SLIP_SHARE = 0.25
SETTLE = "Say which with --spelling loose or --spelling exact."


def read_labels(column: pd.Series) -> np.ndarray:
    """Each cell as a string, a number or a boolean, and None where it is empty."""
    codes, values = distinct(column)
    plain = [
        value if isinstance(value, int | float) else str(value).strip() or None
        for value in values.tolist()
    ]
    return np.array([None if value != value else value for value in [*plain, None]], object)[codes]


def is_labelled(labels: np.ndarray, spelling: str | None) -> np.ndarray:
    empty = pd.Series(labels, dtype=object).isin([] if spelling == "exact" else PLACEHOLDERS)
    return ~(pd.isna(labels) | empty.to_numpy())


def find_classes(labels: np.ndarray, spelling: str | None, notes: list[str]) -> list[Any]:
    """The classes among the source's labels, each under its commonest spelling."""
    labelled = is_labelled(labels, spelling)
    if spelling is None and (unclear := labels[~labelled & ~pd.isna(labels)]).size:
        raise ValueError(f"The label {unclear[0]!r} may mean no label, or be a class. {SETTLE}")
    spellings: dict[str, Counter] = defaultdict(Counter)
    values: dict[str, Any] = {}
    for value, count in Counter(labels[labelled]).most_common():
        values.setdefault(_exact(value), value)
        spellings[(_exact if spelling == "exact" else _loose)(value)][_exact(value)] += count
    if len(spellings) > min(MAX_CLASSES, max(20, labelled.sum() / 2)):
        raise ValueError(
            f"The source has {len(spellings):,} different labels in {labelled.sum():,} rows. "
            f"--label takes a column of classes: up to {MAX_CLASSES}, with several rows each."
        )
    classes = []
    for counts in spellings.values():
        (usual, most), *others = counts.most_common()
        for other, count in others:
            if spelling is None and count > max(1, SLIP_SHARE * most):
                raise ValueError(f"{usual!r} and {other!r} may be one class or two. {SETTLE}")
            notes.append(f"The label {other!r} is read as {usual!r}.")
        classes.append(values[usual])
    return _of_one_type(classes)


def encode(labels: np.ndarray, rows: np.ndarray, classes: list, spelling: str | None) -> np.ndarray:
    """Each label's position in `classes`, or UNLABELLED. `rows` are the numbers for an error."""
    exact = {_exact(value): code for code, value in enumerate(classes)}
    loose = defaultdict(list)
    for code, value in enumerate(classes):
        loose[_loose(value)].append(code)
    positions, values = pd.factorize(labels)
    codes = np.full(len(values) + 1, UNLABELLED, dtype=np.int16)
    for position, value in enumerate(values):
        if _exact(value) in exact:
            codes[position] = exact[_exact(value)]
        elif value in PLACEHOLDERS:
            continue
        elif spelling != "exact" and len(matches := loose[_loose(value)]) == 1:
            codes[position] = matches[0]
        else:
            raise ValueError(
                f"Row {rows[np.argmax(positions == position)]} has the label {value!r}, which is "
                f"not a class of the source ({listed(classes)}). Correct it or leave it empty; "
                "a new class needs a new source."
            )
    return codes[positions]


def _exact(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return tidy(str(int(value) if whole else value))


def _loose(value: Any) -> str:
    """Case and a full stop aside. pandas saves the label 1 as 1.0 once a cell is empty."""
    text = fold(str(value)).removesuffix(".")
    with suppress(ArithmeticError):
        return str(Decimal(text.replace(",", ".")).normalize())
    return text


def _of_one_type(classes: list[Any]) -> list[Any]:
    """scikit-learn takes classes that are all strings, all booleans or all whole numbers."""
    if all(isinstance(value, bool) for value in classes):
        return classes
    if all(
        type(value) in (int, float) and abs(value) < 2**63 and value % 1 == 0 for value in classes
    ):
        return [int(value) for value in classes]
    return [str(value) for value in classes]
