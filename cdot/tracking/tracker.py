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
    def shares(self) -> NDArray:
        """(classes,) the class priors of the latest batch."""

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
        """The size of the state, in numbers, that replaying its batch could give again."""

    def advance(self, rows: Rows, known: NDArray, solver: Solver) -> tuple[Self, StepReport]:
        """The state after a batch. `known` is (rows,): each row's class, or UNLABELLED."""

    def forecast(self) -> Self:
        """The state that is expected at the next batch."""

    def proba(self, rows: Rows) -> NDArray:
        """(rows, classes) probabilities."""

    def codes(self, rows: Rows) -> NDArray:
        """(rows,) predicted classes."""

    def carry(self, rows: Rows) -> Rows:
        """Map rows from the source's domain to the present one."""

    def carry_back(self, rows: Rows) -> Rows:
        """Map rows from the present domain to the source's."""

    def embed(self, rows: Rows) -> NDArray:
        """Points whose distances say how alike the rows are."""

    def interest(self, rows: Rows) -> NDArray:
        """(rows,) how informative each row's label would be, for active learning."""
