"""What a reader asks first: how accurate the model is, what adapting gained, and what moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..tracking import StepReport
from .table import counted

# In the source's standard deviations. A small period's mean wanders nearly this far by chance.
MOVED = 0.5
COLUMNS_NAMED = 3


class Finding(NamedTuple):
    """A `figure` to show large under its `label`, and the sentences that say the same in full."""

    label: str
    figure: str
    sentences: list[str]


def findings(
    names: Sequence[str], steps: Sequence[StepReport], source_accuracy: float | None
) -> list[Finding]:
    """Of the latest step that was taken and has an estimate. There are none if no step has."""
    estimated = [
        n
        for n, step in enumerate(steps)
        if step.estimated_accuracy is not None and step.status != "skipped"
    ]
    if not estimated:
        return []
    last = estimated[-1]
    name, step = names[last], steps[last]
    found = [_accuracy(name, step, source_accuracy), _gain(steps[: last + 1]), _moved(step)]
    return [finding for finding in found if finding]


def percent(share: float | None) -> str:
    """An estimate never claims to be 100%."""
    return "" if share is None else ">99%" if share >= 0.995 else f"{share:.0%}"


def span(interval: tuple[float, float] | None) -> str:
    return "{:.0%} to {:.0%}".format(*interval) if interval else ""


def _accuracy(name: str, step: StepReport, source_accuracy: float | None) -> Finding:
    figure = percent(step.estimated_accuracy)
    interval = f" (90% interval: {span(step.accuracy_interval)})" * bool(step.accuracy_interval)
    sentences = [f"In {name} the model is probably right on {figure} of rows{interval}."]
    if source_accuracy is not None:
        sentences.append(f"On held-out rows of the source it scored {percent(source_accuracy)}.")
    return Finding("Estimated accuracy", figure, sentences)


def _gain(steps: Sequence[StepReport]) -> Finding | None:
    pairs = np.array([(s.estimated_accuracy, s.unadapted_accuracy) for s in steps], dtype=float)
    gains = pairs[:, 0] - pairs[:, 1]
    if np.isnan(gains[-1]):
        return None
    sentences = [f"Not adapted, it would probably score {percent(pairs[-1, 1])}."]
    if (n_known := int((known := ~np.isnan(gains)).sum())) > 1:
        mean = np.average(gains[known], weights=np.array([s.n_rows for s in steps])[known])
        sentences.append(f"Over {counted(n_known, 'period')}, the mean gain is {points(mean)}.")
    return Finding("Estimated gain from adapting", points(gains[-1]), sentences)


def points(gain: float) -> str:
    size = round(100 * gain)
    return ("+" if size > 0 else "-" if size < 0 else "") + counted(abs(size), "point")


def _moved(step: StepReport) -> Finding | None:
    if not step.column_drift:
        return None
    distances = {column: abs(distance) for column, distance in step.column_drift.items()}
    moved = sorted((c for c in distances if distances[c] >= MOVED), key=lambda c: -distances[c])
    named = ", ".join(f"{column!r} by {distances[column]:.1f}" for column in moved[:COLUMNS_NAMED])
    more = f", and {len(moved) - COLUMNS_NAMED:,} more by {MOVED} or over"
    sentence = (
        f"Moved from the source, in its standard deviations: {named}"
        f"{more if moved[COLUMNS_NAMED:] else ''}."
        if moved
        else f"No column has moved {MOVED} of the source's standard deviations."
    )
    return Finding("Columns that moved", f"{len(moved):,} of {len(distances):,}", [sentence])
