"""Prequential evaluation of a history. Each method sees only the labels that it is allowed."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cdot.datasets.history import History
from cdot.tracking import CDOT, StepReport

from . import methods
from .advice import Outcome
from .methods import FEW_LABELS, RETRAINING, STANDARDISING, TRACKING, UNADAPTED, Answer, answer
from .metrics import scores

Record = dict[str, Any]


class Replay:
    """Every method, fitted on a history's source and ready for its periods.

    The `n_labels` rows whose labels cdot gets are drawn at random, so that those left to score
    are a fair sample of the period. No method is scored on them.
    """

    def __init__(self, history: History, model: CDOT, n_labels: int) -> None:
        self.history, self.n_labels = history, n_labels
        X, y = history.labelled(history.source)
        fitted = model.fit(X, y)
        self.unadapted, self.retrainer = methods.unadapted(fitted), methods.Retrainer(fitted)
        self.standardised = methods.Standardiser(X, fitted.drifting)
        self.trackers = {
            name: methods.tracker(fitted) for name in [TRACKING, FEW_LABELS][: 1 + bool(n_labels)]
        }
        counts = np.bincount(history.codes[history.codes >= 0])
        self.positive = int(counts[1] <= counts[0]) if len(counts) == 2 else None
        seed = fitted.random_state
        self.rng = np.random.default_rng(seed if isinstance(seed, int | np.integer) else None)

    def periods(self) -> Iterator[tuple[Outcome, list[Record]]]:
        """Take each in turn, and give its outcome and its rows of the table."""
        # Retraining takes about as long as all else, so it runs beside it, on one core.
        with ThreadPoolExecutor(1, initializer=threadpool_limits, initargs=(1, "openmp")) as pool:
            for step, period in enumerate(self.history.periods):
                try:
                    yield self._take(step, pool)
                except ValueError as error:
                    raise ValueError(f"In period {period.name}: {error}") from error

    def _take(self, step: int, pool: Executor) -> tuple[Outcome, list[Record]]:
        history, period = self.history, self.history.periods[step]
        given, scored = self._split(history.codes[period.rows])
        n_used = {FEW_LABELS: len(given)}
        if step:
            retraining = pool.submit(self.retrainer.learn, *history.labelled(history.latest(step)))
            n_used[RETRAINING] = int((history.codes[history.periods[step - 1].rows] >= 0).sum())
        answers = self._adapt(period.rows, given)
        if step:
            retraining.result()
        answers[RETRAINING] = self.retrainer.answer(history.X.iloc[period.rows], history.classes)

        truth = history.codes[period.rows[scored]]
        answers = {name: _of_rows(each, scored) for name, each in answers.items()}
        records = [
            {"period": period.name, "method": name, "rows": len(truth)}
            | {"labels": n_used.get(name, 0), **scores(truth, each, self.positive)}
            | self._estimate(name)
            for name, each in answers.items()
        ]
        return Outcome(truth, {name: a.codes == truth for name, a in answers.items()}), records

    def _split(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the labelled rows, those to give, which are half at most, and those to score."""
        labelled = self.rng.permutation(np.flatnonzero(codes >= 0))
        n_given = min(self.n_labels, len(labelled) // 2)
        return labelled[:n_given], labelled[n_given:]

    def _adapt(self, rows: np.ndarray, given: np.ndarray) -> dict[str, Answer]:
        X, classes = self.history.X.iloc[rows], self.history.classes
        known = np.full(len(rows), None, dtype=object)
        known[given] = classes[self.history.codes[rows[given]]]
        answers = {
            UNADAPTED: answer(self.unadapted, X, classes),
            STANDARDISING: answer(self.unadapted, self.standardised(X), classes),
        }
        for name, model in self.trackers.items():
            answers[name] = answer(
                model.adapt(X, known if name == FEW_LABELS else None), X, classes
            )
        return answers

    def _estimate(self, method: str) -> Record:
        """What cdot would have told the user at the time."""
        if method == UNADAPTED:
            step = self._latest(TRACKING)
            return _estimate(step.unadapted_accuracy, step.unadapted_interval)
        if method not in self.trackers:
            return {}
        step = self._latest(method)
        return _estimate(step.estimated_accuracy, step.accuracy_interval) | {"status": step.status}

    def _latest(self, method: str) -> StepReport:
        return self.trackers[method].history_[-1]


def _estimate(accuracy: float | None, interval: tuple[float, float] | None) -> Record:
    if accuracy is None or interval is None:
        return {}
    return {
        "estimated_accuracy": accuracy,
        "estimate_low": interval[0],
        "estimate_high": interval[1],
    }


def _of_rows(given: Answer, rows: np.ndarray) -> Answer:
    return Answer(given.codes[rows], None if given.proba is None else given.proba[rows])
