"""A whole stream in one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from .estimator import CDOT
from .report import StepReport


class _MappedSources(Sequence):
    """Each step's mapped source, made when asked for: a long stream's would fill the memory."""

    def __init__(self, snapshots: list[CDOT]) -> None:
        self._snapshots = snapshots

    def __len__(self) -> int:
        return len(self._snapshots)

    def __getitem__(self, step: Any) -> Any:
        if isinstance(step, slice):
            return _MappedSources(self._snapshots[step])
        return self._snapshots[step].mapped_


@dataclass(frozen=True, repr=False)
class SequenceResult:
    """What `fit_sequence` found.

    Attributes
    ----------
    model : the CDOT after the last batch, ready to go on.
    labels : for each batch, its predicted labels.
    mapped : for each batch, the source carried to it, in the user's units.
    steps : for each batch, its StepReport.
    """

    model: CDOT
    labels: list[NDArray] = field(default_factory=list)
    steps: list[StepReport] = field(default_factory=list)
    _snapshots: list[CDOT] = field(default_factory=list)

    @property
    def mapped(self) -> Sequence[NDArray]:
        return _MappedSources(self._snapshots)

    @property
    def mapped_labels(self) -> NDArray:
        """The label of each row of ``mapped[t]``."""
        return self.model.mapped_labels_

    def predict(self, X: ArrayLike, step: int = -1) -> NDArray:
        """Label new rows as the model stood after batch `step`."""
        if not -len(self.steps) <= step < len(self.steps):
            raise ValueError(f"There is no step {step}: the stream had {len(self.steps)} batches.")
        return self._snapshots[step].predict(X)

    def __repr__(self) -> str:
        uncertain = sum(step.status == "uncertain" for step in self.steps)
        return f"SequenceResult({len(self.steps)} batches, {uncertain} uncertain)"


def fit_sequence(
    Xs: ArrayLike, ys: ArrayLike, targets: Iterable[ArrayLike], **params: Any
) -> SequenceResult:
    """Fit on the labelled source, then adapt to and label each batch of `targets` in turn.

    `targets` is any iterable of batches, and is read once. `params` are those of `CDOT`.
    """
    if getattr(targets, "ndim", None) == 2:
        raise ValueError("targets is a sequence of batches, but got one table: pass [X].")
    if unknown := sorted(params.keys() - CDOT().get_params().keys()):
        raise ValueError(f"Unknown options {unknown}; CDOT takes {sorted(CDOT().get_params())}.")
    model = CDOT(**params).fit(Xs, ys)
    result = SequenceResult(model)
    for batch in targets:
        result.labels.append(model.adapt(batch).predict(batch))
        result.steps.append(model.history_[-1])
        result._snapshots.append(model._snapshot())
    return result
