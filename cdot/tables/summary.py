"""What a run tells the user, whether in the terminal or on a page."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..tracking import StepReport
from ..tracking.inputs import UNLABELLED
from .following import Follower
from .options import Options
from .table import counted, listed

SHARES_SHOWN = 8


class Line(NamedTuple):
    """A period that the file has rows of. `report` is None for the source."""

    name: str
    n_rows: int
    n_labelled: int
    shares: np.ndarray
    report: StepReport | None

    @property
    def status(self) -> str:
        return self.report.status if self.report else "source"


@dataclass(frozen=True)
class Summary:
    options: Options
    classes: list
    features: list[str]
    lines: list[Line]
    notes: list[str]
    suggestions: dict[str, list[int]]

    @classmethod
    def of(cls, follower: Follower, verdicts: np.ndarray) -> "Summary":
        """`verdicts` are those on the file's rows."""
        model = follower.state.model
        reports = [None, *model.history_]
        verdicts = verdicts[np.argsort(verdicts["step"], kind="stable")]
        steps, starts = np.unique(verdicts["step"], return_index=True)
        lines = []
        for step, part in zip(steps + 1, np.split(verdicts, starts[1:]), strict=True):
            shares = np.bincount(part["predicted"], minlength=len(model.classes_)) / len(part)
            n_labelled = int((part["given"] != UNLABELLED).sum())
            name = follower.state.names[step]
            lines.append(Line(name, len(part), n_labelled, shares, reports[step]))
        classes, features = model.classes_.tolist(), follower.features
        return cls(follower.options, classes, features, lines, follower.notes, follower.suggestions)

    @property
    def is_uncertain(self) -> bool:
        return any(line.status == "uncertain" for line in self.lines)

    @property
    def headline(self) -> str:
        n_rows = sum(line.n_rows for line in self.lines)
        return f"Labelled {counted(n_rows, 'row')} in {counted(len(self.lines), 'period')}."

    @property
    def inputs(self) -> list[str]:
        return [f"Features: {listed(self.features, 8)}.", f"Classes: {listed(self.classes)}."]

    @property
    def headers(self) -> list[str]:
        classes = [str(self.classes[code]) for code in self._commonest]
        return ["Period", "Status", "Rows", "Labelled", "Drift", *classes]

    def figures(self, line: Line) -> list[str]:
        """The cells after the line's name and status."""
        drift = f"{line.report.drift:.2f}" if line.report else ""
        shares = [f"{share:.0%}" for share in line.shares[self._commonest]]
        return [f"{line.n_rows:,}", f"{line.n_labelled:,}", drift, *shares]

    @cached_property
    def _commonest(self) -> np.ndarray:
        totals = np.sum([line.n_rows * line.shares for line in self.lines], axis=0)
        return np.sort(np.argsort(-totals, kind="stable")[:SHARES_SHOWN])

    @property
    def concerns(self) -> list[str]:
        """Each stretch of periods that is not in order, and why."""
        sentences = []
        for (status, reason), lines in groupby(self.lines, _concern):
            if status in ("uncertain", "skipped"):
                names = [line.name for line in lines]
                span = f"from {names[0]} to {names[-1]}" if names[1:] else f"in {names[0]}"
                sentences.append(f"{status.capitalize()} {span}: {reason}.")
        return sentences

    @property
    def advice(self) -> list[str]:
        column = repr(self.options.label) if self.options.label else "a --label column"
        sentences = [
            f"Worth labelling in {name}: rows {', '.join(map(str, rows))}."
            for name, rows in self.suggestions.items()
        ]
        if sentences and self.is_uncertain:
            sentences.append(f"Fill in {column} there in {self.options.table}, and run this again.")
        return sentences


def _concern(line: Line) -> tuple[str, str]:
    return line.status, line.report.reason if line.report else ""
