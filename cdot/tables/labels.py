"""Labels as people type them, and the classes that they mean."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ..datasets.history import MIN_CLASS_ROWS, are_mostly_distinct
from ..tracking.inputs import UNLABELLED
from .options import Options
from .table import distinct, fold, listed, tidy

MAX_CLASSES = 500
# What R, pandas, databases and spreadsheets write for an empty cell. "None" is often a real class.
PLACEHOLDERS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]
# A second spelling of a class is a typo if it has under this share of the commonest one's rows.
TYPO_SHARE = 0.25
# Labels that are numbers may be a measurement past so many values: with fractions, and without.
MAX_FRACTIONS, MAX_WHOLE_NUMBERS = 10, 20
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
        spellings[(_exact if spelling == "exact" else loose)(value)][_exact(value)] += count
    if len(spellings) > MAX_CLASSES or are_mostly_distinct(len(spellings), labelled.sum()):
        raise ValueError(
            f"The source has {len(spellings):,} different labels in {labelled.sum():,} rows. "
            f"--label takes a column of classes: up to {MAX_CLASSES}, with several rows each."
        )
    if spelling != "exact" and _is_a_measurement(spellings):
        raise ValueError(
            f"The source's labels are {len(spellings):,} different numbers, like a measurement. "
            "--label takes a column of classes. If each number is one, add --spelling exact."
        )
    classes = []
    for counts in spellings.values():
        (usual, most), *others = counts.most_common()
        for other, count in others:
            if spelling is None and count > max(1, TYPO_SHARE * most):
                raise ValueError(f"{usual!r} and {other!r} may be one class or two. {SETTLE}")
            notes.append(f"The label {other!r} is read as {usual!r}.")
        classes.append(values[usual])
    return _of_one_type(classes)


def find_new_classes(
    labels: np.ndarray, classes: list, spelling: str | None, named: list[str]
) -> list[Any]:
    """The labels that add a class: those `named`, and any that is common and like no other.

    The rest may be misspelt, and are left for `encode` to refuse.
    """
    counts = Counter(labels[~pd.isna(labels)])
    wanted = set(map(loose, named))
    added: list[Any] = []
    code_of = _coder(classes, spelling)
    for value, count in counts.most_common():
        if code_of(value) is not None or len(classes) + len(added) >= MAX_CLASSES:
            continue
        is_plain = count >= MIN_CLASS_ROWS and not _resembled(value, classes + added)
        if (is_plain or loose(value) in wanted) and (
            label := _typed_as(value, classes)
        ) is not None:
            added.append(label)
            code_of = _coder(classes + added, spelling)
    return added


def encode(labels: np.ndarray, rows: np.ndarray, classes: list, options: Options) -> np.ndarray:
    """Each label's position in `classes`, or UNLABELLED. `rows` are the numbers for an error."""
    code_of = _coder(classes, options.spelling)
    positions, values = pd.factorize(labels)
    codes = np.full(len(values) + 1, UNLABELLED, dtype=np.int16)
    for position, value in enumerate(values):
        if (code := code_of(value)) is None:
            row = options.row(rows[np.argmax(positions == position)])
            raise ValueError(
                f"Row {row} has the label {value!r}, which is "
                f"not a class ({listed(classes)}). Correct it or leave it empty. "
                + _how_to_add(value, classes)
            )
        codes[position] = code
    return codes[positions]


def _is_a_measurement(spellings: dict[str, Counter]) -> bool:
    """Many classes that are numbered count from 0 or 1, and have no tails of rare values."""
    if len(spellings) <= MAX_FRACTIONS:
        return False
    values = pd.to_numeric(np.array(list(spellings), object), errors="coerce").astype(float)
    if np.isfinite(values).mean() < 0.9:
        return False
    if (values % 1 > 0).any():
        return True
    counts = np.array([each.total() for each in spellings.values()])
    is_numbering = np.nanmin(values) in (0, 1) and np.nanmax(values) <= len(values)
    has_tails = np.quantile(counts, 0.1) < MIN_CLASS_ROWS
    return len(values) > MAX_WHOLE_NUMBERS and (has_tails or not is_numbering)


def _coder(classes: list, spelling: str | None) -> Callable[[Any], int | None]:
    """A function from a label to its code, which is None if it means none of the `classes`."""
    exact = {_exact(value): code for code, value in enumerate(classes)}
    alike = defaultdict(list)
    for code, value in enumerate(classes):
        alike[loose(value)].append(code)

    def code_of(value: Any) -> int | None:
        if _exact(value) in exact:
            return exact[_exact(value)]
        if value in PLACEHOLDERS:
            return UNLABELLED
        matches = alike[loose(value)]
        return matches[0] if spelling != "exact" and len(matches) == 1 else None

    return code_of


def _resembled(value: Any, classes: list) -> bool:
    """Whether it could be a class misspelt, cut short, or with a remark added."""
    text, known = loose(value), [loose(label) for label in classes]
    is_part = any(text.startswith(other) or other.startswith(text) for other in known)
    return is_part or bool(get_close_matches(text, known, n=1))


def _typed_as(value: Any, classes: list) -> Any:
    """The label in the type that all classes must share, or None if it has no such form."""
    if isinstance(classes[0], str):
        return _exact(value)
    with suppress(ArithmeticError, ValueError):
        number = Decimal(loose(value))
        if not isinstance(classes[0], bool) and number == int(number) and abs(number) < 2**63:
            return type(classes[0])(number)
    return None


def _how_to_add(value: Any, classes: list) -> str:
    if len(classes) >= MAX_CLASSES or _typed_as(value, classes) is None:
        return (
            "It cannot be added as a class: for that, start again with it among the first labels."
        )
    return f"If it is a new class, add --new-class={shlex.quote(_exact(value))}."


def _exact(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return tidy(str(int(value) if whole else value))


def loose(value: Any) -> str:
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
