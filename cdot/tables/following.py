"""Taking the model through the periods, and labelling each one's rows on the way."""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..datasets.periods import Period
from ..tracking import TrackingWarning
from ..tracking.course import MIN_BATCH_ROWS
from ..tracking.filters import keeping_filters
from ..tracking.inputs import UNLABELLED
from .features import drifting_features
from .labels import encode, find_classes, find_new_classes
from .late import take_late_labels
from .options import Options, Progress
from .rows import Rows
from .schedule import schedule, source_periods, unsettled
from .state import SOURCE, State
from .table import counted, listed

N_SCENES, SCENE_ROWS, MAX_SUGGESTIONS = 8, 600, 3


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

    def follow(self, rows: Rows, progress: Progress) -> State:
        """Absorb the file's rows, and give a verdict on each. Return the state to keep.

        The rows' ids are those that ``state.recognised`` gives.
        """
        state = self.state
        self._name_the_sensors()
        pending = unsettled(rows, state)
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
            kept = self._absorb(pending, periods, progress)
        self._note(pending, periods, earlier)
        return kept

    def _name_the_sensors(self) -> None:
        model, named = self.state.model, drifting_features(self.options, self.features)
        if named is None or set(named) == set(model.drifting or []):
            return
        if not self.state.source_is_open:
            was = f"with --drifting {listed(model.drifting)}" if model.drifting else "without it"
            raise ValueError(f"--drifting cannot change: {self.options.state} was made {was}.")
        model.set_params(drifting=named)

    def _absorb(self, rows: Rows, periods: list[Period], progress: Progress) -> State:
        state = self.state
        given = encode(rows.labels, rows.numbers, state.classes, self.options)
        shown = np.linspace(0, len(periods) - 1, N_SCENES).round()
        # Tiny periods at the end wait, or one mistyped year would put all else in the past.
        last = max(n for n, p in enumerate(periods) if not n or len(p.rows) >= MIN_BATCH_ROWS)
        verdicts = [state.verdicts]
        for position, (name, chosen) in enumerate(periods):
            progress("Adapting", position / len(periods))
            # In the order of their ids, so that the file's order has no say in the result.
            chosen = chosen[np.argsort(rows.ids[chosen])]
            batch, known = rows[chosen], given[chosen]
            self._step(name, batch, known, is_first=not position)
            if position == last:
                waiting = rows[np.concatenate([period.rows for period in periods[last:]])]
                kept = state.snapshot(np.concatenate(verdicts), waiting)
            step = SOURCE + len(state.model.history_)
            verdicts.append(state.verdicts_on(batch, known, state.model, step))
            if self._wants_labels(periods_to_come=last - position):
                # A row's number is 0 if it is not in this file.
                self._suggest(batch[(known == UNLABELLED) & (batch.numbers > 0)])
            if self.options.report and position in shown:
                self._sketch(batch)
        state.verdicts = np.concatenate(verdicts)
        return kept

    def _note(self, rows: Rows, periods: list[Period], earlier_classes: list) -> None:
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
                    f"Not in the source, so of no help: {listed(new, 5)} in {name!r}."
                )
        if added := [c for c in self.state.model.classes_.tolist() if c not in earlier_classes]:
            self.notes.append(f"New among the classes: {listed(added)}.")

    def _step(self, name: str, batch: Rows, given: np.ndarray, is_first: bool) -> None:
        state = self.state
        X, labels = batch.frame(self.features), state.labels_of(given)
        if is_first and state.source_is_open:
            known = given != UNLABELLED
            periods = source_periods(batch.times[known], state, self.options)
            state.model.fit(X[known], labels[known], periods=periods)
        elif is_first and state.open_rows:
            with state.taking(len(state.model.history_) - 1) as model:
                model._retake(X, labels)
        else:
            with state.taking(len(state.model.history_)) as model:
                model.adapt(X, labels)
        state.names[len(state.model.history_) :] = [name]

    def _wants_labels(self, periods_to_come: int) -> bool:
        """In the last period, and where a doubt begins, unless a state would find them too late."""
        model = self.state.model
        doubts = [step.status == "uncertain" for step in model.history_[-2:]]
        in_reach = not self.options.state or periods_to_come < model.label_reach
        doubt_begins = doubts in ([True], [False, True])
        return bool(doubts) and (periods_to_come == 0 or (doubt_begins and in_reach))

    def _suggest(self, rows: Rows) -> None:
        if not self.options.suggest:
            return
        chosen = self.state.model.suggest_labels(rows.frame(self.features), self.options.suggest)
        if len(chosen):
            self.suggestions[self.state.names[-1]] = sorted(rows.numbers[chosen].tolist())
        for name in list(self.suggestions)[:-MAX_SUGGESTIONS]:
            del self.suggestions[name]

    def _sketch(self, batch: Rows) -> None:
        model = self.state.model
        some = np.random.default_rng(0).permutation(len(model.mapped_labels_))[:SCENE_ROWS]
        # As the model's numbers, in which a category is drawn at its position.
        mapped, labels = model._track.mapped[some], model.mapped_labels_[some]
        shown = batch[: SCENE_ROWS if model.history_ else 0]
        X = model._rows(shown.frame(self.features), "the report").values.copy()
        self.scenes.append(Scene(self.state.names[-1], mapped, labels, X))
