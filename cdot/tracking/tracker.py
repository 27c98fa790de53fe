"""What the estimator asks of a method. `Track` and `PaperTrack` both provide it."""

from typing import Any, Protocol, Self

from numpy.typing import NDArray

from .coupling import Solver
from .features import Rows
from .monitor import Monitor
from .report import StepReport


class Tracker(Protocol):
    """An immutable state of a stream. Classes are positions in the estimator's ``classes_``."""

    @property
    def mapped(self) -> NDArray:
        """The source's rows, carried to the present."""

    @property
    def labels(self) -> NDArray:
        """The class of each row of `mapped`."""

    @property
    def shares(self) -> NDArray: ...

    @property
    def monitor(self) -> Monitor: ...

    @property
    def classifier(self) -> Any:
        """The fitted scikit-learn classifier, if there is one."""

    @property
    def row_width(self) -> int:
        """How many numbers it takes to label one row."""

    @property
    def size(self) -> int:
        """How many numbers a kept step would hold that could be worked out again."""

    def advance(self, rows: Rows, known: NDArray, solver: Solver) -> tuple[Self, StepReport]: ...

    def forecast(self) -> Self: ...

    def proba(self, rows: Rows) -> NDArray: ...

    def codes(self, rows: Rows) -> NDArray: ...

    def carry(self, rows: Rows) -> Rows: ...

    def carry_back(self, rows: Rows) -> Rows: ...

    def embed(self, rows: Rows) -> NDArray:
        """Points whose distances say how alike the rows are."""

    def interest(self, rows: Rows) -> NDArray:
        """How much each row's label would tell."""
