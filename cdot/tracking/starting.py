"""Fitting the first track to the labelled source."""

import numpy as np
from numpy.typing import NDArray

from . import inputs
from .base import Parameters
from .classifier import UserClassifier
from .course import Rules
from .features import Rows
from .history import fit_history
from .monitor import Profile
from .paper import PaperTrack
from .settings import Settings
from .source import Source
from .track import Track
from .tracker import Tracker


def first_track(
    model: Parameters,
    rows: Rows,
    classes: NDArray,
    labels: NDArray,
    periods: NDArray | None,
    rules: Rules,
) -> Tracker:
    """The track before any batch, under the parameters of `model`.

    `labels` are (rows,) positions in `classes`. `periods` numbers each row's period, if the source
    is a history.
    """
    if model.preset == "paper":
        values = rows.values.astype(float)
        return PaperTrack.start(values, labels, model.cost == "static", model.classifier)

    drifting, settings = model.drifting, model.settings or Settings()
    if drifting is not None:
        names = inputs.column_names(rows.table)
        drifting = inputs.drifting_columns(drifting, names, model._categories)
    columns = Profile.of(rows.values, model._is_category)

    def start(values: NDArray, labels: NDArray) -> Track:
        source = Source.fit(
            values,
            labels,
            is_category=model._is_category,
            drifting=drifting,
            max_rows=rules.max_rows,
            settings=settings,
            seed=rules.seed,
        )
        return Track.start(source, settings, columns)

    user_classifier = None
    if model.classifier is not None:
        user_classifier = UserClassifier.fit(model.classifier, rows, classes, labels)
    if periods is None:
        track = start(rows.values, labels)
    else:
        track = fit_history(start, rows.values, labels, periods, rules)
    if user_classifier is None:
        return track
    # A training accuracy is optimistic, so it can only lower our own held-out estimate.
    accuracy = min(
        _training_accuracy(user_classifier, rows, labels, rules), track.source.baseline.accuracy
    )
    return track.with_classifier(user_classifier, model.classifier).with_source_accuracy(accuracy)


def _training_accuracy(fitted: UserClassifier, rows: Rows, labels: NDArray, rules: Rules) -> float:
    some = np.random.default_rng(rules.seed).permutation(len(rows))[: rules.max_rows]
    return float(np.mean(fitted.codes(fitted.proba(rows[some])) == labels[some]))
