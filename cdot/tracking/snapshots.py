"""Access to a model's steps, for callers such as `cdot adapt` that take a period more than once."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import pairwise

from numpy.typing import ArrayLike, NDArray

from .estimator import CDOT


def snapshot(model: CDOT) -> CDOT:
    """A copy that stays at this step when `model` moves on."""
    kept = model._snapshot()
    kept.history_, kept.metadata_ = list(model.history_), dict(model.metadata_)
    return kept


def earlier_models(model: CDOT, first_step: int) -> Iterator[tuple[int, CDOT]]:
    """Each kept step from `first_step` to the last but one, and the model as that step left it."""
    course = model._course
    for batch, following in pairwise(course.recent):
        if batch.steps[-1] >= first_step:
            earlier = copy(model)
            earlier._course = replace(course, track=following.before)
            yield batch.steps[-1], earlier


def retake_latest_step(model: CDOT, X: ArrayLike, y: ArrayLike | None) -> None:
    """Undo the latest step, and adapt to these rows instead."""
    model._retake(X, y)


def source_categories(model: CDOT) -> dict[str, list]:
    """The source's categories, for each named column that is not numeric."""
    pairs = zip(model.feature_names_in_, model._categories, strict=True)
    return {name: known for name, known in pairs if known is not None}


def numeric_view(model: CDOT, X: ArrayLike) -> tuple[NDArray, NDArray]:
    """The transported source and the rows `X` as numbers. A category becomes its position."""
    return model._track.mapped, model._rows(X, "X").values
