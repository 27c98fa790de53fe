"""Turning what the user passes into tensors, with errors that name the cause."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from cdot.tracking.inputs import column_names, in_column_order, on_host, require_finite

SHAPES = "(n, features), (n, height, width) or (n, channels, height, width)"


@dataclass(frozen=True)
class Layout:
    """What the source looked like, which every later batch must match.

    `shape` is that of one row, and `brightness` is 255 for images of bytes, 1 for images of
    fractions, and None for anything else.
    """

    shape: tuple[int, ...]
    columns: list[str] | None = None
    brightness: int | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        array = _as_array(X, "the source")
        if array.ndim not in (2, 3, 4) or not array.size:
            raise ValueError(f"The source has shape {array.shape}, and must be {SHAPES}.")
        if array.ndim == 4 and array.shape[3] <= 4 < array.shape[1]:
            raise ValueError(
                f"The source has shape {array.shape}, with its channels last. "
                "Put them first, with X.transpose(0, 3, 1, 2)."
            )
        return cls(_row_shape(array), column_names(X), _brightness(array))

    @property
    def has_images(self) -> bool:
        return len(self.shape) > 1

    def read(self, X: Any, what: str) -> Tensor:
        """A checked copy of `X`. Bytes stay bytes, so that a large source stays small."""
        names = None if self.columns is None else np.array(self.columns, dtype=object)
        array = _as_array(in_column_order(X, names, what), what)
        if array.ndim and not len(array):
            return torch.empty(0, *self.shape)
        if _row_shape(array) != self.shape:
            raise ValueError(
                f"The shape of {what} is {array.shape}, but the model takes (n, "
                f"{', '.join(map(str, self.shape))}). Pass a single row as X[None]."
            )
        self._require_same_brightness(array, what)
        images = np.uint8 if array.dtype == np.uint8 else np.float32
        rows = np.array(array, dtype=images if self.has_images else np.float64, order="C")
        if rows.dtype != np.uint8:
            require_finite(rows.reshape(len(rows), -1), names, what)
        return torch.from_numpy(rows).reshape(len(rows), *self.shape)

    def _require_same_brightness(self, array: NDArray, what: str) -> None:
        if self.brightness and (found := _brightness(array)) not in (None, self.brightness):
            raise ValueError(
                f"The pixels of {what} run from 0 to {found}, and the source's from 0 to "
                f"{self.brightness}. Scale them alike."
            )


def _as_array(X: Any, what: str) -> NDArray:
    X = on_host(X)
    try:
        array = X.to_numpy(float, na_value=np.nan) if isinstance(X, pd.DataFrame) else np.asarray(X)
        return array if array.dtype.kind in "buif" else array.astype(float, casting="unsafe")
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {what} as numbers of one shape: {error}") from error


def _row_shape(array: NDArray) -> tuple[int, ...]:
    return (1, *array.shape[1:]) if array.ndim == 3 else array.shape[1:]


def _brightness(array: NDArray) -> int | None:
    if array.ndim < 3:
        return None
    if array.dtype == np.uint8:
        return 255 if array.max() > 1 else None
    return 1 if array.dtype.kind == "f" and 0 < array.max() <= 1 and array.min() >= 0 else None
