"""The order of events: batches come, rows wait to make one, and labels come late."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .coupling import Solver
from .features import Rows
from .inputs import UNLABELLED
from .new_classes import Enlargement
from .recent import Batch
from .report import StepReport
from .sampling import stratified_sample
from .track import Track
from .tracker import Tracker

MIN_BATCH_ROWS = 3
# Rows that come in smaller numbers wait until there are this many, or five a class.
BUFFER_ROWS = 30


class Rules(NamedTuple):
    """How steps are taken. `reach` batches are kept, with at most `max_rows` rows each."""

    solver: Solver
    max_rows: int
    reach: int
    seed: int


class Arrival(NamedTuple):
    """Rows for a step, and their labels. `recode` is each old class's position among the new."""

    step: int
    rows: Rows
    known: NDArray
    recode: NDArray


Outcome = tuple["Course", dict[int, StepReport]]
Move = Callable[[Arrival, Rules], Outcome]


@dataclass(frozen=True)
class Course:
    """A track, and the latest batches that led to it, which late labels make it replay.

    `adapt`, `correct` and `retake` each return a new course and the changed reports, by step.
    """

    track: Tracker
    recent: tuple[Batch, ...] = ()

    def adapt(self, new: Arrival, rules: Rules) -> Outcome:
        recent = [batch for batch in self.recent if batch.n_rows is not None]
        course = replace(self, recent=tuple(recent))._enlarged(new, self.track, rules)
        recent, batch = list(course.recent), _batch(course.track, new)
        if recent and _rows_wanted(recent[-1], rules):
            batch = recent.pop().with_rows_of(batch)
        if course.track is not self.track and recent and _rows_wanted(batch, rules):
            # A track that has gained a class has no drift models until it takes a step.
            return _replay(recent[:-1], [recent[-1], batch], rules)
        return _replay(recent, [batch], rules)

    def correct(self, new: Arrival, rules: Rules) -> Outcome:
        at = next(at for at, batch in enumerate(self.recent) if new.step in batch.steps)
        if self.recent[at].n_rows is None:
            return self.retake(new, rules)
        self._refuse_unmatched(self.recent[at], new)
        recent = self._enlarged(new, self._after(at), rules).recent
        batches = [recent[at].relabelled(new.rows, new.known), *recent[at + 1 :]]
        return _replay(list(recent[:at]), batches, rules)

    def retake(self, new: Arrival, rules: Rules) -> Outcome:
        """The latest step with other rows."""
        *earlier, last = self._enlarged(new, self.track, rules).recent
        batch = _batch(last.before, new)
        if len(last.steps) > 1:
            batch = last.without_latest().with_rows_of(batch)
        return _replay(earlier, [batch], rules)

    def mapped(self, change: Callable[[Any], Tracker]) -> Self:
        """With each of its tracks changed."""
        recent = (replace(batch, before=change(batch.before)) for batch in self.recent)
        return replace(self, track=change(self.track), recent=tuple(recent))

    def _after(self, at: int) -> Tracker:
        return self.recent[at + 1].before if at + 1 < len(self.recent) else self.track

    def _enlarged(self, new: Arrival, present: Tracker, rules: Rules) -> Self:
        """With any classes that `new` adds. `present` is the track at the time of its rows."""
        if np.isin(new.known, [UNLABELLED, *new.recode]).all():
            return self
        assert isinstance(present, Track)
        some = stratified_sample(new.known, rules.max_rows, np.random.default_rng(rules.seed))
        enlarge = Enlargement.of(present, new.rows[some], new.known[some], new.recode, rules.seed)
        course, recode = self.mapped(enlarge), np.r_[new.recode, UNLABELLED]
        recent = (replace(batch, known=recode[batch.known]) for batch in course.recent)
        return replace(course, recent=tuple(recent))

    def _refuse_unmatched(self, batch: Batch, new: Arrival) -> None:
        if not len(unmatched := batch.unmatched(new.rows)):
            return
        owners = [each.steps[-1] for each in self.recent if not len(each.unmatched(new.rows))]
        raise ValueError(
            f"{len(unmatched):,} of these {len(new.rows):,} rows were not in step {new.step} (the "
            f"first is row {unmatched[0]}). "
            + (
                f"They belong to step {owners[-1]}: pass step={owners[-1]}."
                if owners
                else "Pass rows exactly as they were given to adapt, with step= set to their step. "
                "For new rows, call adapt(X, y)."
            )
        )


def _batch(before: Tracker, new: Arrival) -> Batch:
    steps, n_rows = range(new.step, new.step + 1), len(new.rows)
    return Batch(before, steps, new.rows, new.known, n_rows, n_latest=n_rows)


def _rows_wanted(batch: Batch, rules: Rules) -> int:
    """How many more rows it waits for."""
    if batch.n_latest >= MIN_BATCH_ROWS:
        return 0
    enough = min(max(BUFFER_ROWS, 5 * len(batch.before.shares)), rules.max_rows)
    return max(enough - len(batch.rows), 0)


def _replay(earlier: list[Batch], batches: list[Batch], rules: Rules) -> Outcome:
    """Take `batches` in turn, from the track that the first one found."""
    track, reports = batches[0].before, {}
    for batch in batches:
        n_labelled = int((batch.known != UNLABELLED).sum())
        batch = replace(batch, before=track).sampled(rules.max_rows, rules.seed)
        if wanted := _rows_wanted(batch, rules):
            report, n_rows = _waiting(track, wanted), batch.n_latest
            n_labelled = int((batch.known[len(batch.known) - n_rows :] != UNLABELLED).sum())
        else:
            track, report = track.advance(batch.rows, batch.known, rules.solver)
            n_rows = batch.n_rows or 0
        step = batch.steps[-1]
        reports[step] = replace(report, step=step, n_rows=n_rows, n_labelled=n_labelled)
        earlier.append(batch)
    # Rows that wait take no batch's place.
    return Course(track, tuple(earlier[-rules.reach - bool(wanted) :])), reports


def _waiting(track: Tracker, wanted: int) -> StepReport:
    accuracy, interval = track.monitor.latest_estimate
    return StepReport(
        status="skipped",
        reason=f"too few rows to show a drift; they wait for {wanted} more",
        estimated_accuracy=accuracy,
        accuracy_interval=interval,
        class_shares=tuple(track.shares.tolist()),
    )
