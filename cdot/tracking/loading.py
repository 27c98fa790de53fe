"""From a saved file to a model."""

import os
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from sklearn.frozen import FrozenEstimator

from . import description, format_1, format_2, storage
from .base import as_transformer
from .classifier import UserClassifier
from .course import Course
from .estimator import CDOT
from .features import Rows, to_frame
from .filters import keeping_filters
from .paper import PaperTrack
from .track import Track

READERS = {1: format_1.migrate, 2: format_2.migrate, 3: description.restore}


@keeping_filters()
def load(
    path: str | os.PathLike | BinaryIO, *, classifier: Any = None, transformer: Any = None
) -> CDOT:
    """Read a model that `CDOT.save` wrote, in this release or an earlier one. No code in it is run.

    A classifier or a transformer is code, so it is not in the file. If the model had them, pass
    ``FrozenEstimator(model.classifier_)`` and its fitted ``transformer_`` again. A classifier that
    is not frozen is fitted on the rows of the source that the file keeps, up to ``max_rows``.
    """
    saved = storage.read(path, READERS)
    given = {"classifier": classifier, "transformer": transformer}
    storage.check_code(path, saved.code, given)
    model = CDOT(**saved.parameters, **given)
    model.classes_, model.history_, model.metadata_ = saved.classes, saved.history, saved.metadata
    model._column_names, model._categories = saved.columns["names"], saved.columns["categories"]
    for name, key in (("n_features_in_", "n_given"), ("feature_names_in_", "feature_names")):
        if saved.columns[key] is not None:
            setattr(model, name, saved.columns[key])
    model.transformer_ = None if transformer is None else as_transformer(transformer)
    model._seed = saved.seed
    model._course = _with_classifier(model, saved.course, saved.added)
    return model


def _as_given(model: CDOT, rows: Rows) -> Rows:
    """Rows from a file, in a frame again if the user's classifier was fitted on one."""
    if model._is_category.any() or (hasattr(model, "feature_names_in_") and not model.transformer):
        return Rows(rows.values, to_frame(rows.values, model._column_names, model._categories))
    return rows


def _with_classifier(model: CDOT, course: Course, added: tuple[int, ...]) -> Course:
    """Put the user's classifier back into a loaded course. `added` are classes that it lacks."""
    if model.classifier is None:
        return course
    if isinstance(course.track, PaperTrack):
        return course.mapped(lambda track: replace(track, template=model.classifier))
    assert isinstance(course.track, Track)
    source, met = course.track.source, np.delete(np.arange(len(model.classes_)), added)
    is_met = np.isin(source.labels, met)
    rows, labels = Rows(source.values[is_met]), np.searchsorted(met, source.labels[is_met])
    theirs = UserClassifier.fit(
        model.classifier, _as_given(model, rows), model.classes_[met], labels
    )
    sampled = np.bincount(labels) / len(labels)
    if not isinstance(model.classifier, FrozenEstimator) and (sampled != source.shares[met]).any():
        theirs = replace(theirs, correction=source.shares[met] / sampled)
    theirs = replace(theirs, added=added)
    course = course.mapped(lambda track: track.with_classifier(theirs, model.classifier))
    recent = (replace(batch, rows=_as_given(model, batch.rows)) for batch in course.recent)
    return replace(course, recent=tuple(recent))
