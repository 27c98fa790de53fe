"""What one step tells the user, in cdot and pcada alike."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Status = Literal["ok", "uncertain", "skipped"]


class TrackingWarning(UserWarning):
    """The model's accuracy has probably fallen."""


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """The outcome of adapting to one batch.

    Attributes
    ----------
    step : the batch's position in the stream, from 0.
    n_rows, n_labelled : the rows in the batch, and how many of them came with a label.
    status : "ok"; "uncertain" if the labels may be wrong; "skipped" if the model did not move.
    reason, advice : the status in plain words, and what to do about it, if anything.
    estimated_accuracy, accuracy_interval : the share of the batch that the model probably labels
        right, and a 90% interval. A skipped step repeats the last. None in older saved files.
    unadapted_accuracy, unadapted_interval : the same, for the source's classifier left as it was.
    drift : the root-mean-square move of the columns since the last batch, in the source's standard
        deviations.
    column_drift : how far each column is from the source, in the source's standard deviations.
        Columns with no names go by their positions.
    class_shares : the estimated share of each class in the batch, in the order of ``classes_``.
    weights : each drift model's weight in the prediction. The paper's method has none.
    converged, n_iter, residual : the solver's diagnostics for the step's transport plan.
    """

    step: int = 0
    n_rows: int = 0
    n_labelled: int = 0
    status: Status = "ok"
    reason: str = ""
    advice: str = ""
    estimated_accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    unadapted_accuracy: float | None = None
    unadapted_interval: tuple[float, float] | None = None
    drift: float = 0.0
    column_drift: dict[str | int, float] = field(default_factory=dict, hash=False)
    class_shares: tuple[float, ...] = ()
    weights: dict[str, float] = field(default_factory=dict, hash=False)
    converged: bool = True
    n_iter: int = 0
    residual: float = 0.0


def with_column_names(report: StepReport, names: Sequence[str] | None) -> StepReport:
    """Key `column_drift` by `names` in place of positions, if there are names."""
    if names is None:
        return report
    moves = zip(names, report.column_drift.values(), strict=False)
    return replace(report, column_drift=dict(moves))


def with_more_classes(report: StepReport, positions: NDArray, n_classes: int) -> StepReport:
    """Widen `class_shares` to `n_classes`, among which the old classes have these `positions`."""
    shares = np.bincount(positions, report.class_shares, n_classes)
    return replace(report, class_shares=tuple(shares.tolist()))


def warn_if_newly_uncertain(
    report: StepReport, earlier: Sequence[StepReport], stacklevel: int
) -> None:
    """Warn at the first of a run of uncertain steps.

    Call it before the model changes, since the user may have turned warnings into errors.
    """
    taken = (each for each in reversed(earlier) if each.status != "skipped")
    if report.status == "uncertain" and next(taken, StepReport()).status != "uncertain":
        message = f"Batch {report.step} is uncertain: {report.reason}. {report.advice}"
        warnings.warn(message.strip(), TrackingWarning, stacklevel=stacklevel + 1)
