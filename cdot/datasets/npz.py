"""A stream in one NumPy file: rows `X`, labels `y` and batch numbers `t`."""

import os
import zipfile
from pathlib import Path

import numpy as np

from .files import READ_ERRORS, DataError
from .stream import Stream, from_batches

_ARRAYS = "X", "y", "t"
_CHANNEL_COUNTS = 1, 3, 4


def from_npz(
    path: str | os.PathLike[str], *, n_warmup: int = 0, random_state: int | None = 0
) -> Stream:
    """Read the stream that `np.savez(path, X=X, y=y, t=t)` wrote. Nothing is unpickled.

    `X` is a table of shape (n, d), or images of shape (n, height, width) with any channels before
    or after those two. `y` and `t` have shape (n,). Rows with t = 0 are the source, and each higher
    number is a batch.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    try:
        X, y, t = _read_arrays(path)
        X = _as_rows(X)
        _check_labels(y, len(X))
        _check_batch_numbers(t, len(X))
    except READ_ERRORS as error:
        raise DataError(f"{path} is not a usable stream: {error}") from error
    return from_batches(
        path.name,
        ((str(int(number)), X[t == number], y[t == number]) for number in np.unique(t)),
        n_warmup=n_warmup,
        protocol={"file": path.name, "n_warmup": n_warmup},
        random_state=random_state,
    )


def _read_arrays(path: Path) -> list[np.ndarray]:
    # NumPy takes any other kind of file for a pickle, and advises trusting it.
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz archive, or it is cut short.")
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if not set(_ARRAYS) <= set(archive.files):
            raise ValueError(f"it needs the arrays X, y and t, and has {archive.files}.")
        return [_read_array(archive, name) for name in _ARRAYS]


def _read_array(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            f"{name} holds Python objects, which are never loaded. Save it as numbers, or as text "
            "with .astype(str)."
        ) from None


def _as_rows(X: np.ndarray) -> np.ndarray:
    """A table as floats, or images with their channels first."""
    if X.dtype.kind not in "biuf" or X.ndim not in (2, 3, 4) or not X.size:
        raise ValueError(
            f"X must be a table or images, of numbers; it has shape {X.shape} and type {X.dtype}."
        )
    if not (finite := np.isfinite(X).reshape(len(X), -1).all(axis=1)).all():
        raise ValueError(f"X[{finite.argmin()}] holds NaN or infinity.")
    if X.ndim == 4 and X.shape[1] not in _CHANNEL_COUNTS and X.shape[3] in _CHANNEL_COUNTS:
        return np.moveaxis(X, 3, 1)
    return X.astype(float) if X.ndim == 2 else X


def _check_labels(y: np.ndarray, n_rows: int) -> None:
    if y.shape != (n_rows,):
        raise ValueError(
            f"y must have shape {(n_rows,)}, one label for each row of X, not {y.shape}."
        )
    if (missing := y != y).any():
        raise ValueError(f"y[{missing.argmax()}] is missing. A benchmark needs every label.")


def _check_batch_numbers(t: np.ndarray, n_rows: int) -> None:
    if t.shape != (n_rows,):
        raise ValueError(
            f"t must have shape {(n_rows,)}, one batch number for each row of X, not {t.shape}."
        )
    if t.dtype.kind not in "biuf" or not (np.isfinite(t) & (t == np.floor(t))).all():
        raise ValueError("t must hold whole numbers.")
    if t.min() != 0 or t.max() == 0:
        raise ValueError(
            "t must be 0 for the source and higher for the later batches; it runs from "
            f"{int(t.min())} to {int(t.max())}."
        )
