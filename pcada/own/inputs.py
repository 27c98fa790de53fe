"""Rows and labels as the user's module takes them, with errors that name the cause."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from cdot.tracking.inputs import encode_source_labels, require_finite


def read_rows(X: Any, what: str, like: Tensor | None = None) -> Tensor:
    """A checked copy of `X`, whose rows must have the shape and kind of those of `like`."""
    try:
        rows = (
            X.detach().clone()
            if isinstance(X, Tensor)
            else torch.from_numpy(np.array(X, order="C"))
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {what} as numbers of one shape: {error}") from error
    if rows.ndim < 2:
        raise ValueError(
            f"The shape of {what} is {tuple(rows.shape)}. Pass a single row as X[None]."
        )
    if like is not None and rows.shape[1:] != like.shape[1:]:
        raise ValueError(
            f"The shape of {what} is {tuple(rows.shape)}, but earlier rows had the shape "
            f"{tuple(like.shape[1:])}. Pass a single row as X[None]."
        )
    if like is not None and rows.is_floating_point() != like.is_floating_point():
        raise ValueError(
            f"The type of {what} is {rows.dtype}, but earlier rows were {like.dtype}. "
            "Scale them alike."
        )
    if rows.is_floating_point() and not rows.sum().isfinite():
        require_finite(rows.flatten(1).double().cpu().numpy(), None, what)
    return rows


def read_labels(y: ArrayLike | None, n_rows: int, n_classes: int) -> tuple[NDArray, NDArray | None]:
    """The class of each of the model's outputs, and each row's position among them."""
    if y is None:
        return np.arange(n_classes), None
    classes, codes = encode_source_labels(y.cpu().numpy() if isinstance(y, Tensor) else y, n_rows)
    if len(classes) == n_classes:
        return classes, codes
    if classes.dtype.kind in "iuf" and classes[0] >= 0 and classes[-1] < n_classes:
        return np.arange(n_classes), classes.astype(np.int64)[codes]
    raise ValueError(
        f"y has {len(classes)} classes, from {classes[0]} to {classes[-1]}, and model has "
        f"{n_classes} outputs. Give each label as the position of its output, from 0."
    )
