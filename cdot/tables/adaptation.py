"""Taking the model through the periods, and labelling each one's rows on the way."""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..datasets.periods import Period
from ..tracking import TrackingWarning, snapshots
from ..tracking.course import MIN_BATCH_ROWS
from ..tracking.filters import keeping_filters
from ..tracking.inputs import UNLABELLED
from .features import drifting_features
from .labels import encode, find_classes, find_new_classes
from .late import take_late_labels
from .options import Options, Progress
from .rows import Rows
from .schedule import pending_rows, schedule, source_periods
from .state import SOURCE, State
from .table import counted, listed

N_SAMPLES, SAMPLE_ROWS, MAX_SUGGESTIONS = 8, 600, 3


class PeriodSample(NamedTuple):
    """A sample of a period's rows, and of the source as it was transported there."""

    name: str
    mapped: np.ndarray
    labels: np.ndarray
    X: np.ndarray


@dataclass
class Adaptation:
    """One pass over a file's periods. It updates `state`, and gathers the notes for the user."""

    state: State
    features: list[str]
    options: Options
    notes: list[str]
    samples: list[PeriodSample] = field(default_factory=list)
    suggestions: dict[str, list[int]] = field(default_factory=dict)

    def run(self, rows: Rows, progress: Progress) -> State:
        """Adapt to the file's rows, and predict each one's class. Return the state to keep.

        The rows' ids are those that ``state.recognised`` gives.
        """
        state = self.state
        self._set_drifting_columns()
        pending = pending_rows(rows, state)
        periods = schedule(pending, state, self.options)
        if state.source_is_open:
            first = pending.labels[periods[0].rows]
            state.classes = sorted(find_classes(first, self.options.spelling, self.notes))
        earlier = list(state.classes) if state.source_is_open else state.model.classes_.tolist()
        state.classes += find_new_classes(
            rows.labels, state.classes, self.options.spelling, self.options.new_class or []
        )
        with keeping_filters():  # the summary has the status of each step
            warnings.simplefilter("ignore", TrackingWarning)
            self.notes += take_late_labels(rows, state, self.options, progress)
            kept = self._adapt_to_periods(pending, periods, progress)
        self._add_notes(pending, periods, earlier)
        return kept

    def _set_drifting_columns(self) -> None:
        model, named = self.state.model, drifting_features(self.options, self.features)
        if named is None or set(named) == set(model.drifting or []):
            return
        if not self.state.source_is_open:
            was = f"with --drifting {listed(model.drifting)}" if model.drifting else "without it"
            raise ValueError(f"--drifting cannot change: {self.options.state} was made {was}.")
        model.set_params(drifting=named)

    def _adapt_to_periods(self, rows: Rows, periods: list[Period], progress: Progress) -> State:
        state = self.state
        given = encode(rows.labels, rows.numbers, state.classes, self.options)
        shown = np.linspace(0, len(periods) - 1, N_SAMPLES).round()
        # Tiny periods at the end wait, or one mistyped year would put all else in the past.
        last = max(n for n, p in enumerate(periods) if not n or len(p.rows) >= MIN_BATCH_ROWS)
        predictions = [state.predictions]
        for position, (name, chosen) in enumerate(periods):
            progress("Adapting", position / len(periods))
            # In the order of their ids, so that the file's order has no say in the result.
            chosen = chosen[np.argsort(rows.ids[chosen])]
            batch, known = rows[chosen], given[chosen]
            self._step(name, batch, known, is_first=not position)
            if position == last:
                waiting = rows[np.concatenate([period.rows for period in periods[last:]])]
                kept = state.snapshot(np.concatenate(predictions), waiting)
            step = SOURCE + len(state.model.history_)
            predictions.append(state.predict_rows(batch, known, state.model, step))
            if self._wants_labels(periods_to_come=last - position):
                # A row's number is 0 if it is not in this file.
                self._suggest(batch[(known == UNLABELLED) & (batch.numbers > 0)])
            if self.options.report and position in shown:
                self._keep_a_sample(batch)
        state.predictions = np.concatenate(predictions)
        return kept

    def _add_notes(self, rows: Rows, periods: list[Period], earlier_classes: list) -> None:
        old, first = self.state.open_rows, periods[0]
        if old and (n_more := (first.rows >= len(old)).sum()):
            more = counted(n_more, "row")
            self.notes.append(f"The state had part of {first.name}, which gains {more}.")
        empty = np.isnan(rows.X)
        dead = np.any([empty[period.rows].all(axis=0) for period in periods], axis=0)
        if names := np.array(self.features)[dead].tolist():
            self.notes.append(f"A whole period has no value of {listed(names)}.")
        for name, known in self.state.categories.items():
            categories, codes = (
                rows.conventions.categories[name],
                rows.X[:, self.features.index(name)],
            )
            met = {categories[int(code)] for code in np.unique(codes[~np.isnan(codes)])}
            if new := sorted(met - set(known), key=str):
                self.notes.append(
                    f"The source has no {listed(new, 5)} in {name!r}, so the model ignores that."
                )
        if added := [c for c in self.state.model.classes_.tolist() if c not in earlier_classes]:
            self.notes.append(f"The labels added new classes: {listed(added)}.")

    def _step(self, name: str, batch: Rows, given: np.ndarray, is_first: bool) -> None:
        state = self.state
        X, labels = batch.frame(self.features), state.labels_of(given)
        if is_first and state.source_is_open:
            known = given != UNLABELLED
            periods = source_periods(batch.times[known], state, self.options)
            state.model.fit(X[known], labels[known], periods=periods)
        elif is_first and state.open_rows:
            with state.taking(len(state.model.history_) - 1) as model:
                snapshots.retake_latest_step(model, X, labels)
        else:
            with state.taking(len(state.model.history_)) as model:
                model.adapt(X, labels)
        state.names[len(state.model.history_) :] = [name]

    def _wants_labels(self, periods_to_come: int) -> bool:
        """In the last period, and where tracking turns uncertain if labels can still reach it."""
        model = self.state.model
        uncertain = [step.status == "uncertain" for step in model.history_[-2:]]
        in_reach = not self.options.state or periods_to_come < model.label_reach
        has_become_uncertain = uncertain in ([True], [False, True])
        return bool(uncertain) and (periods_to_come == 0 or (has_become_uncertain and in_reach))

    def _suggest(self, rows: Rows) -> None:
        if not self.options.suggest:
            return
        chosen = self.state.model.suggest_labels(rows.frame(self.features), self.options.suggest)
        if len(chosen):
            self.suggestions[self.state.names[-1]] = sorted(rows.numbers[chosen].tolist())
        for name in list(self.suggestions)[:-MAX_SUGGESTIONS]:
            del self.suggestions[name]

    def _keep_a_sample(self, batch: Rows) -> None:
        model = self.state.model
        some = np.random.default_rng(0).permutation(len(model.mapped_labels_))[:SAMPLE_ROWS]
        shown = batch[: SAMPLE_ROWS if model.history_ else 0]
        mapped, X = snapshots.numeric_view(model, shown.frame(self.features))
        labels = model.mapped_labels_[some]
        self.samples.append(PeriodSample(self.state.names[-1], mapped[some], labels, X.copy()))
