"""Taking the model through the periods, and labelling each one's rows on the way."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer

from ..datasets.periods import Period
from ..tracking import TrackingWarning
from ..tracking.estimator import MIN_BATCH_ROWS
from ..tracking.inputs import UNLABELLED
from .labels import encode, find_classes
from .options import Options, Progress
from .rows import Rows
from .state import SOURCE, VERDICT, State
from .table import counted, listed

N_SCENES, SCENE_ROWS = 8, 600


class Scene(NamedTuple):
    """A sample of a period's rows, and of the source as it was carried there."""

    name: str
    mapped: np.ndarray
    labels: np.ndarray
    X: np.ndarray


@dataclass
class Follower:
    """One run of the model. It moves `state` on, and gathers what the user is told."""

    state: State
    features: list[str]
    options: Options
    notes: list[str]
    scenes: list[Scene] = field(default_factory=list)
    suggestions: dict[str, list[int]] = field(default_factory=dict)
    dead_features: Counter = field(default_factory=Counter)

    def follow(
        self, rows: Rows, periods: list[Period], progress: Progress
    ) -> tuple[np.ndarray, State]:
        """Absorb the periods. Return the verdicts on every row ever seen, and the state to keep."""
        state = self.state
        classes = self._classes(rows, periods[0])
        given = encode(rows.labels, rows.numbers, classes, self.options.spelling)
        labels = np.array([*classes, None], dtype=object)
        shown = np.linspace(0, len(periods) - 1, N_SCENES).round()
        # Tiny periods at the end wait, or one mistyped year would put all else in the past.
        last = max(n for n, p in enumerate(periods) if not n or len(p.rows) >= MIN_BATCH_ROWS)
        verdicts, medians = [state.verdicts], state.fallback
        for position, (name, chosen) in enumerate(periods):
            progress("Adapting", position / len(periods))
            # In the order of their ids, so that the file's order has no say in the result.
            chosen = chosen[np.argsort(rows.ids[chosen])]
            state.fallback = medians
            X, medians = self._filled(rows.X[chosen], medians)
            self._step(name, X, labels[given[chosen]], is_first=not position)
            if position == last:
                waiting = rows[np.concatenate([period.rows for period in periods[last:]])]
                kept = state.snapshot(np.concatenate(verdicts), waiting)
            verdicts.append(self._verdicts(X, rows.ids[chosen], given[chosen]))
            if self._wants_labels(is_last=position == last):
                self._suggest(X, rows.numbers[chosen] * (given[chosen] == UNLABELLED))
            if self.options.report and position in shown:
                self._sketch(X)
        self._note(periods[0])
        return np.concatenate(verdicts), kept

    def _note(self, first: Period) -> None:
        old = self.state.open_rows
        if old and (n_more := (first.rows >= len(old)).sum()):
            more = counted(n_more, "row")
            self.notes.append(f"The state had part of {first.name}, which gains {more}.")
        if self.dead_features:
            self.notes.append(f"A whole period has no value of {listed(self.dead_features)}.")

    def _classes(self, rows: Rows, first: Period) -> list:
        """In the model's order, which is sorted."""
        if not self.state.source_is_open:
            return self.state.model.classes_.tolist()
        return sorted(find_classes(rows.labels[first.rows], self.options.spelling, self.notes))

    def _filled(
        self, X: np.ndarray, fallback: np.ndarray | None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Empty cells take their period's median, which drifts with it, or else the last known."""
        empty = np.isnan(X)
        dead = empty.all(axis=0)
        X[:, dead] = 0 if fallback is None else fallback[dead]
        self.dead_features.update(np.array(self.features)[dead].tolist())
        if empty.any():
            X = SimpleImputer(strategy="median", copy=False).fit_transform(X)
        return pd.DataFrame(X, columns=self.features, copy=False), np.median(X[:1001], axis=0)

    def _step(self, name: str, X: pd.DataFrame, labels: np.ndarray, is_first: bool) -> None:
        state = self.state
        with warnings.catch_warnings():  # the summary has the status of each step
            warnings.simplefilter("ignore", TrackingWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            if is_first and state.source_is_open:
                known = ~pd.isna(labels)
                state.model.fit(X[known], labels[known])
            elif is_first and state.open_rows:
                state.model.correct(X, labels)
            else:
                state.model.adapt(X, labels)
        state.names[len(state.model.history_) :] = [name]

    def _verdicts(self, X: pd.DataFrame, ids: np.ndarray, given: np.ndarray) -> np.ndarray:
        proba = self.state.model.predict_proba(X)
        verdicts = np.empty(len(X), VERDICT)
        verdicts["id"], verdicts["given"] = ids, given
        verdicts["step"] = SOURCE + len(self.state.model.history_)
        verdicts["predicted"] = proba.argmax(axis=1)
        verdicts["confidence"] = (1000 * proba.max(axis=1)).round()
        return verdicts

    def _wants_labels(self, is_last: bool) -> bool:
        """Labels help most where a doubt begins, but a state takes only the last period's."""
        doubts = [step.status == "uncertain" for step in self.state.model.history_[-2:]]
        doubt_begins = doubts in ([True], [False, True]) and not self.options.state
        return bool(doubts) and (is_last or doubt_begins)

    def _suggest(self, X: pd.DataFrame, numbers: np.ndarray) -> None:
        """`numbers` is 0 for a row that has a label, or that is not in this file."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            chosen = self.state.model.suggest_labels(X[numbers > 0], self.options.suggest)
        if len(chosen):
            self.suggestions[self.state.names[-1]] = sorted(numbers[numbers > 0][chosen].tolist())

    def _sketch(self, X: pd.DataFrame) -> None:
        model = self.state.model
        some = np.random.default_rng(0).permutation(len(model.mapped_labels_))[:SCENE_ROWS]
        mapped, labels = model.mapped_[some], model.mapped_labels_[some]
        batch = X[: SCENE_ROWS if model.history_ else 0].to_numpy(copy=True)
        self.scenes.append(Scene(self.state.names[-1], mapped, labels, batch))
