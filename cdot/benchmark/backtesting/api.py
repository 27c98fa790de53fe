"""`cdot.backtest`: its arguments, and the way from a frame to a result."""

import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from cdot.datasets.frames import feature_columns, frame_periods
from cdot.datasets.history import MIN_CLASS_ROWS, History, identifiers
from cdot.fleet.devices import split_frame
from cdot.tables.table import counted, listed
from cdot.tracking import CDOT, TrackingWarning
from cdot.tracking.features import as_pandas
from cdot.tracking.filters import keeping_filters
from cdot.workers import Workers

from .advice import Comparison, Outcome
from .fleets import backtest_each
from .metrics import METRICS, defined
from .progress import progress_bar
from .replay import Record, Replay
from .result import ESTIMATES, BacktestResult

# Past this share for one class, accuracy says little about the others.
IMBALANCE = 0.8
FEW_PERIODS = 3


def backtest(
    frame: Any,
    label: Hashable,
    time: Hashable | None = None,
    *,
    every: str | float | None = None,
    classifier: Any = None,
    features: Sequence[Hashable] | None = None,
    ignore: Sequence[Hashable] = (),
    batch_size: int | None = None,
    time_format: str | None = None,
    source_periods: int = 1,
    n_labels: int = 10,
    metric: str | None = None,
    min_gain: float = 0.01,
    progress: bool = True,
    by: Hashable | None = None,
    jobs: int = -1,
    scheduler: str | None = None,
    **options: Any,
) -> BacktestResult:
    """Replay a labelled history with its later labels hidden, to see if adapting would have helped.

    One classifier is fitted on the first period. Then, in each later one, five methods are scored
    on the same rows: not adapting, standardising the batch, cdot, cdot with a few labels, and
    retraining on all of the period before.

    Parameters
    ----------
    frame : a pandas, polars or Arrow table. It may hold categories and empty cells.
    label : the column of classes. A row with no label is adapted to, and not scored.
    time, every, batch_size, time_format : the column of times, and how to cut it into periods, as
        for `cdot.datasets.split_periods`. With no `time`, the rows are in time order.
    classifier : a scikit-learn classifier or Pipeline, in place of cdot's own. One in a
        ``FrozenEstimator`` is used as it is, and a fresh copy of it is retrained.
    features, ignore : the columns to use, or to leave out. By default all are used but dates and
        identifiers, or else those that a frozen classifier was fitted on.
    source_periods : how many of the first periods to fit on. More are taken if they are needed.
    n_labels : the labels that cdot gets in each period. 0 leaves that method out.
    metric : "accuracy" or "balanced_accuracy", for the advice. None takes the latter if one class
        has over 80% of the rows.
    min_gain : the least gain that is worth a costlier method. 0.01 is one point.
    progress : whether to show a bar, in a terminal or a notebook.
    by : the column that names each device. Each is then tested on its own history, and the result
        is a `FleetBacktestResult`.
    jobs, scheduler : with `by`, the number of processes (-1 for one a core), or a Dask cluster.
    **options : other parameters of `CDOT`, such as ``drifting``.
    """
    _check(frame, classifier, source_periods, n_labels, metric, min_gain)
    if by is not None:
        frame, workers = as_pandas(frame), Workers(jobs, scheduler)
        feature_columns(frame, label, time, features, ignore)
        devices, frame = split_frame(frame, by, is_first=True)
        options |= {"every": every, "batch_size": batch_size, "time_format": time_format}
        options |= {"classifier": classifier, "features": features, "progress": False}
        options |= {"source_periods": source_periods, "n_labels": n_labels, "metric": metric}
        options |= {"min_gain": min_gain, "ignore": [name for name in ignore if name != by]}
        return backtest_each(
            devices,
            lambda name: partial(backtest, frame.iloc[devices[name]], label, time, **options),
            workers,
            progress,
        )
    frame, model, notes = as_pandas(frame), CDOT(classifier=classifier, **options), list[str]()
    n_labels = 0 if model.preset == "paper" else n_labels  # it takes none
    frozen = classifier if isinstance(classifier, FrozenEstimator) else None
    if features is None and model.transformer is None:
        features = getattr(frozen, "feature_names_in_", None)
    X = frame[feature_columns(frame, label, time, features, ignore)]
    periods = frame_periods(frame, time, every, batch_size, time_format)
    if features is None:
        X = _without_identifiers(X, np.concatenate([rows for _, rows in periods]), notes)
    required = np.asarray(getattr(frozen, "classes_", [])).tolist()
    history = History.of(X, frame[label], periods, source_periods, required)

    replay, outcomes, records = _run(history, model, n_labels, progress)
    comparison = Comparison(outcomes, metric or _default_metric(outcomes), min_gain)
    if not any(comparison.metric in defined(outcome.truth) for outcome in outcomes):
        raise ValueError("Balanced accuracy needs a period with two classes. Cut longer periods.")
    metrics = [*METRICS][: 3 if replay.positive is None else None]
    table = pd.DataFrame(
        records, columns=["period", "method", "rows", "labels", *metrics, *ESTIMATES]
    )
    notes = [*_notes(replay, frozen is not None), *notes]
    return BacktestResult.of(table, comparison, n_labels, notes)


def _check(
    frame: Any, classifier: Any, source_periods: int, n_labels: int, metric: Any, min_gain: float
) -> None:
    if not (isinstance(frame, pd.DataFrame) or nw.dependencies.is_into_dataframe(frame)):
        raise ValueError(f"frame must be a pandas, polars or Arrow table, not {type(frame)}.")
    if not len(frame):
        raise ValueError("The table has no rows.")
    is_estimator = hasattr(classifier, "fit") and hasattr(classifier, "predict")
    if classifier is not None and (isinstance(classifier, type) or not is_estimator):
        raise ValueError(f"{classifier!r} is not an instance of a scikit-learn classifier.")
    for name, value, least in (("source_periods", source_periods, 1), ("n_labels", n_labels, 0)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    if metric not in (None, "accuracy", "balanced_accuracy"):
        raise ValueError(f'metric must be "accuracy" or "balanced_accuracy", not {metric!r}.')
    if not (isinstance(min_gain, Real) and 0 <= min_gain < 1):
        raise ValueError(f"min_gain must be from 0 to 1 (0.01 is one point); got {min_gain!r}.")


def _without_identifiers(X: pd.DataFrame, order: np.ndarray, notes: list[str]) -> pd.DataFrame:
    found = identifiers(X, order)
    if len(found) == X.shape[1]:
        raise ValueError(f"{listed(found)} look like identifiers or dates. Name the features.")
    if found:
        notes.append(f"Columns not used (identifiers or dates): {listed(found)}.")
    return X.drop(columns=found)


def _run(
    history: History, model: CDOT, n_labels: int, progress: bool
) -> tuple[Replay, list[Outcome], list[Record]]:
    outcomes, records = [], []
    with (
        progress_bar(1 + len(history.periods), progress) as advance,
        keeping_filters(),
        warnings.catch_warnings(action="ignore", category=TrackingWarning),  # it is in the table
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Scaling warns of a column that is empty for a whole period.
        warnings.filterwarnings("ignore", "invalid value encountered", RuntimeWarning)
        warnings.filterwarnings("ignore", "X has feature names")  # the notes list them in order
        replay = Replay(history, model, n_labels)
        advance()
        for outcome, rows in replay.periods():
            outcomes.append(outcome)
            records += rows
            advance()
    return replay, outcomes, records


def _default_metric(outcomes: list[Outcome]) -> str:
    truth = np.concatenate([outcome.truth for outcome in outcomes])
    is_defined = any("balanced_accuracy" in defined(outcome.truth) for outcome in outcomes)
    is_imbalanced = np.bincount(truth).max() > IMBALANCE * len(truth)
    return "balanced_accuracy" if is_imbalanced and is_defined else "accuracy"


def _notes(replay: Replay, is_frozen: bool) -> list[str]:
    history = replay.history
    y, n_periods = history.labelled(history.source)[1], len(history.periods)
    notes = [
        f"Trained on period {history.source.name} ({counted(len(y), 'row')}), and tested on the "
        f"{counted(n_periods, 'period')} after it.",
        f"Features: {listed(history.X.columns)}.",
    ]
    if is_frozen:
        notes.append(
            "The classifier was already fitted, so it scores too well on rows it has seen."
        )
    if n_periods < FEW_PERIODS:
        notes.append("So few periods cannot show whether a gain will last.")
    if n_unlabelled := int((history.codes < 0).sum()):
        notes.append(f"The scores leave out {counted(n_unlabelled, 'row')} with no label.")
    if later := np.setdiff1d(history.classes, y).tolist():
        notes.append(
            f"Only methods with new labels can learn these later classes: {listed(later)}."
        )
    if rare := history.classes[np.bincount(history.codes + 1)[1:] < MIN_CLASS_ROWS].tolist():
        notes.append(
            f"These classes may be typos, as under {MIN_CLASS_ROWS} rows have them: {listed(rare)}."
        )
    if replay.positive is not None:
        rarer = history.classes.tolist()[replay.positive]
        notes.append(f"Average precision is that of the rarer class, {rarer!r}.")
    for problem, count in pd.Series(replay.retrainer.problems).value_counts().head(3).items():
        notes.append(
            f"Retraining kept an older classifier in {counted(count, 'period')}: {problem}."
        )
    return notes
