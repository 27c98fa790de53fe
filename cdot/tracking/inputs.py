"""Checks on what the user passes in, with errors that name the cause."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from array_api_compat import is_torch_array
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

UNLABELLED = -1


def column_names(X: Any) -> list[str] | None:
    """Numbers name columns too, although scikit-learn checks only text."""
    if isinstance(X, pd.DataFrame):
        return [str(name) for name in X.columns]
    if isinstance(X, np.ndarray):
        return None
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None


def in_column_order(X: Any, names: Collection[str] | None, what: str) -> Any:
    """A data frame's columns in the source's order. Anything else passes through."""
    given = column_names(X)
    if names is None or given is None or given == list(names):
        return X
    missing = [name for name in names if name not in given]
    unknown = [name for name in given if name not in names]
    if missing or unknown:
        raise ValueError(
            f"The columns of {what} differ from the source's: missing {missing}, unknown {unknown}."
        )
    if not len(given) == len(names) == len(set(names)):
        raise ValueError(f"The columns of {what} cannot be matched, since some share a name.")
    if not isinstance(X, pd.DataFrame):
        return nw.from_native(X).select(list(names)).to_native()
    return X.iloc[:, [given.index(name) for name in names]]


def require_finite(
    rows: NDArray, names: Collection[str] | None, what: str, allow_missing: bool = False
) -> None:
    finite = ~np.isinf(rows) if allow_missing else np.isfinite(rows)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        name = column if names is None else repr(list(names)[column])
        where = f"in {what}, column {name} (first in row {row})"
        raise ValueError(
            f"Found infinity {where}. Mark a missing reading with NaN."
            if allow_missing
            else f"Found NaN or infinity {where}. "
            "Fill such cells first, for example with sklearn.impute.SimpleImputer."
        )


def encode_source_labels(y: ArrayLike, n_rows: int) -> tuple[NDArray, NDArray]:
    """The distinct classes, and each row's position among them."""
    if y is None:
        raise ValueError("CDOT requires y to be passed, but the target y is None.")
    labels = _one_label_a_row(y, n_rows, "the source")
    if pd.isna(labels).any():
        raise ValueError(
            "Every row of the source needs a label, but y holds None or NaN. "
            "Pass unlabelled rows to adapt."
        )
    if labels.dtype == object:
        labels = pd.Series(labels, dtype=object).infer_objects().to_numpy()
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"The source has only one class ({classes[0]}); it needs at least two.")
    return classes, codes


def with_new_classes(y: ArrayLike | None, classes: NDArray, what: str) -> NDArray:
    """The classes, and any that the labels add. What looks like a typing error is refused."""
    labels = pd.unique(np.asarray([] if y is None else y, dtype=object).ravel())
    old = classes.tolist()
    new = [label for label in labels[~pd.isna(labels)] if label not in old]
    if not new:
        return classes
    for label in new:
        if not _could_be_a_class(label, old):
            raise ValueError(
                f"The label {label!r} in {what} is not one of the classes, {old}, and does not "
                "look like a new one. Mark unlabelled rows with None or NaN."
            )
    if len(new) > max(len(old), 5):
        raise ValueError(
            f"The labels of {what} would add {len(new):,} new classes to the {len(old)} that the "
            "model has. Check the labels. If they really are classes, fit a new model."
        )
    is_text = classes.dtype.kind == "U"
    return np.array(sorted(old + new), dtype=None if is_text else np.result_type(classes, int))


def _could_be_a_class(label: Any, classes: list) -> bool:
    if isinstance(classes[0], str):
        spellings = {"", *(each.strip().casefold() for each in classes)}
        return isinstance(label, str) and label.strip().casefold() not in spellings
    if isinstance(classes[0], bool) or not isinstance(label, Real):
        return False
    # Other libraries mark an unlabelled row with -1.
    return float(label).is_integer() and (float(label) >= 0 or min(classes) < 0)


def encode_known_labels(y: ArrayLike | None, classes: NDArray, n_rows: int, what: str) -> NDArray:
    """Each row's position in `classes`, or UNLABELLED where its label is None or NaN."""
    codes = np.full(n_rows, UNLABELLED)
    if y is None:
        return codes
    labels = _one_label_a_row(np.asarray(y, dtype=object), n_rows, what)
    known = ~pd.isna(labels)
    positions = {label: code for code, label in enumerate(classes.tolist())}
    try:
        codes[known] = [positions[label] for label in labels[known]]
    except KeyError as error:
        raise ValueError(
            f"The label {error} in {what} is not one of the source's classes, {classes.tolist()}. "
            "Mark unlabelled rows with None or NaN."
        ) from None
    return codes


def encode_periods(periods: ArrayLike, n_rows: int) -> NDArray:
    """Each row's period, numbered in order."""
    codes = pd.factorize(pd.Series(periods), sort=True)[0]
    if len(codes) != n_rows or (codes < 0).any():
        raise ValueError(
            f"periods needs an entry for each of the source's {n_rows} rows, but it has "
            f"{(codes >= 0).sum()} that are not missing."
        )
    return codes


def _one_label_a_row(y: ArrayLike, n_rows: int, what: str) -> NDArray:
    # NumPy would turn a NaN in a list of strings into the class "nan".
    if isinstance(y, list | tuple) and pd.isna(np.asarray(y, dtype=object)).any():
        y = np.asarray(y, dtype=object)
    labels = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"The lengths differ in {what}: {n_rows} rows and {len(labels)} labels.")
    return labels


def is_empty(X: Any) -> bool:
    return len(X) == 0 if isinstance(X, list | tuple) else getattr(X, "shape", ())[:1] == (0,)


def on_host(X: Any) -> Any:
    """A torch tensor, or a list of them, as NumPy's. Anything else passes through."""
    if isinstance(X, list | tuple) and len(X) and is_torch_array(X[0]):
        return [on_host(each) for each in X]
    if not is_torch_array(X):
        return X
    X = X.detach().cpu()
    return (X.float() if X.is_floating_point() and X.element_size() < 4 else X).numpy()


def flattened(X: Any) -> Any:
    """Images as rows of pixels. Tables pass through."""
    X = on_host(X)
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1:
        X = np.asarray(X)
    return np.reshape(np.asarray(X), (len(X), -1)) if getattr(X, "ndim", 2) > 2 else X


def drifting_columns(drifting: Any, names: list[str] | None, categories: list) -> NDArray:
    """The positions of the columns that `drifting` names, or gives by position."""
    if isinstance(drifting, str) or not np.iterable(drifting):
        raise ValueError(f"drifting must be a list of columns, such as [{drifting!r}].")
    positions = []
    for column in drifting:
        if names is not None and str(column) in names:
            positions.append(names.index(str(column)))
        elif np.issubdtype(type(column), np.integer) and 0 <= column < len(categories):
            positions.append(int(column))
        else:
            known = names or f"numbered from 0 to {len(categories) - 1}"
            raise ValueError(f"drifting names {column!r}, but the source's columns are {known}.")
        if categories[positions[-1]] is not None:
            raise ValueError(
                f"drifting names {column!r}, which holds categories. "
                "Only numeric columns can drift."
            )
    return np.unique(np.array(positions, dtype=int))
