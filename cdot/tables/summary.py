"""What a run tells the user, whether in the terminal or on a page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..tracking import StepReport
from ..tracking.inputs import UNLABELLED
from .adaptation import Adaptation
from .findings import Finding, findings
from .options import Options
from .state import SOURCE, State
from .table import counted, listed
from .writing import STATUSES

SHARES_SHOWN, CONCERNS_SHOWN = 8, 5
# The parts of the model's advice that name its methods and parameters.
PYTHON_ONLY = re.compile(r" \(see \w+\)|^[^,]* \w+=, or ")


class Line(NamedTuple):
    """A period. Its report has the shares of its rows that were given to each class shown."""

    name: str
    report: StepReport
    is_in_file: bool

    @property
    def status(self) -> str:
        return "source" if self.report.step == SOURCE else self.report.status

    @property
    def counts(self) -> list[str]:
        return [f"{self.report.n_rows:,}", f"{self.report.n_labelled:,}"]

    @property
    def drift(self) -> str:
        return "" if self.status in ("source", "skipped") else f"{self.report.drift:.2f}"

    @property
    def shares(self) -> list[str]:
        return [f"{share:.0%}" for share in self.report.class_shares]


@dataclass(frozen=True)
class Summary:
    """`history` has every period that the state knows, and `predictions` are on the file's rows."""

    options: Options
    classes: list
    features: list[str]
    source_accuracy: float
    history: list[Line]
    share_names: list[str]
    predictions: np.ndarray
    notes: list[str]
    suggestions: dict[str, list[int]]

    @classmethod
    def of(cls, adaptation: Adaptation, predictions: np.ndarray) -> "Summary":
        state = adaptation.state
        classes = state.model.classes_.tolist()
        source_accuracy = state.model.source_accuracy_
        reports = list(_counted_reports(state, source_accuracy))
        share_names, shares = _commonest(classes, reports)
        in_file = set(np.unique(predictions["step"]).tolist())
        history = [
            Line(state.names[r.step + 1], replace(r, class_shares=tuple(row)), r.step in in_file)
            for r, row in zip(reports, shares.tolist(), strict=True)
        ]
        return cls(
            options=adaptation.options,
            classes=classes,
            features=adaptation.features,
            source_accuracy=source_accuracy,
            history=history,
            share_names=share_names,
            predictions=predictions,
            notes=adaptation.notes,
            suggestions=adaptation.suggestions,
        )

    @cached_property
    def lines(self) -> list[Line]:
        """The periods that the file has rows of."""
        return [line for line in self.history if line.is_in_file]

    @property
    def is_uncertain(self) -> bool:
        return STATUSES.index("uncertain") in self.predictions["status"]

    @property
    def headline(self) -> str:
        n_rows, n_periods = len(self.predictions), len(self.lines)
        return f"Labelled {counted(n_rows, 'row')} in {counted(n_periods, 'period')}."

    @property
    def inputs(self) -> list[str]:
        return [f"Features: {listed(self.features, 8)}.", f"Classes: {listed(self.classes)}."]

    @property
    def adapted(self) -> tuple[list[StepReport], list[str]]:
        """The steps after the source, and their names."""
        lines = [line for line in self.history if line.status != "source"]
        return [line.report for line in lines], [line.name for line in lines]

    @property
    def findings(self) -> list[Finding]:
        steps, names = self.adapted
        return findings(names, steps, self.source_accuracy)

    @property
    def concerns(self) -> list[str]:
        """The latest stretches of periods that are not in order, and why."""
        stretches = [list(lines) for _, lines in groupby(self.lines, lambda line: line.status)]
        sentences = [_concern(s) for s in stretches if s[0].status in ("uncertain", "skipped")]
        if (n_earlier := len(sentences) - CONCERNS_SHOWN) > 0:
            sentences[:n_earlier] = [f"Uncertain or skipped {counted(n_earlier, 'time')} earlier."]
        return sentences

    @property
    def worth_labelling(self) -> list[str]:
        return [
            f"Worth labelling in {name}: rows {', '.join(map(self.options.row, rows))}."
            for name, rows in self.suggestions.items()
        ]

    @property
    def advice(self) -> list[str]:
        uncertain = [line.report for line in self.lines if line.status == "uncertain"]
        sentences = [_for_the_command(step.advice) for step in uncertain[-1:] if step.advice]
        sentences += self.worth_labelling
        if self.suggestions and self.is_uncertain:
            column = repr(self.options.label) if self.options.label else "a --label column"
            where = self.options.input_name
            sentences.append(f"Fill in {column} there in {where}, and run this again.")
        return sentences


def _counted_reports(state: State, source_accuracy: float) -> Iterator[StepReport]:
    """Each period's report, with its counts taken from its rows' predictions.

    A step that was taken in Python left no predictions, and keeps the model's own figures.
    """
    predictions = state.predictions[np.argsort(state.predictions["step"], kind="stable")]
    steps, starts = np.unique(predictions["step"], return_index=True)
    parts = dict(zip(steps.tolist(), np.split(predictions, starts[1:]), strict=True))
    source = StepReport(step=SOURCE, estimated_accuracy=source_accuracy)
    for report in [source, *state.model.history_]:
        if (part := parts.get(report.step)) is not None:
            counts = np.bincount(part["predicted"], minlength=len(state.classes))
            yield replace(
                report,
                n_rows=len(part),
                n_labelled=int((part["given"] != UNLABELLED).sum()),
                class_shares=tuple(counts[state.codes_of(state.model)] / len(part)),
            )
        elif report is not source:
            yield report


def _commonest(classes: list, reports: list[StepReport]) -> tuple[list[str], np.ndarray]:
    """The names and shares of the commonest classes, and of the others together."""
    shares = np.array([report.class_shares for report in reports])
    if len(classes) <= SHARES_SHOWN:
        return list(map(str, classes)), shares
    order = np.argsort(-np.dot([report.n_rows for report in reports], shares), kind="stable")
    shown, others = np.sort(order[: SHARES_SHOWN - 1]), order[SHARES_SHOWN - 1 :]
    names = [*(str(classes[code]) for code in shown), f"{len(others)} others"]
    return names, np.column_stack([shares[:, shown], shares[:, others].sum(axis=1)])


def _concern(stretch: list[Line]) -> str:
    first, last = stretch[0], stretch[-1]
    status, reason = last.status.capitalize(), last.report.reason
    if first is last:
        return f"{status} in {last.name}: {reason}."
    which = "" if all(line.report.reason == reason for line in stretch) else ". In the last"
    return f"{status} from {first.name} to {last.name}{which}: {reason}."


def _for_the_command(advice: str) -> str:
    rest = PYTHON_ONLY.sub("", advice)
    return rest[:1].upper() + rest[1:]
