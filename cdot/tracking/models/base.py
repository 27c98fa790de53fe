"""What every drift model is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..coupling import Solver
from ..features import Rows
from ..inputs import UNLABELLED
from ..mixture import Mixture
from ..probability import label_log_likelihoods
from ..settings import Settings
from ..source import Source

if TYPE_CHECKING:
    from ..track import Track

# A trial learns from about so many unlabelled rows, and so many of the source.
TRIAL_ROWS = 1000


class DriftModel:
    """One way in which a stream may differ from its source. A fitted one is immutable.

    By default it leaves the rows, and the classifier's probabilities, as they are. `name` is its
    key in `StepReport.weights`, and `reason` is what the report says when it has the most weight.
    """

    name: ClassVar[str]
    reason: ClassVar[str]

    @classmethod
    def fit(cls, step: "Step") -> "Hypothesis | None":
        """Fit the model to the step's batch, or return None where it does not apply."""
        raise NotImplementedError

    def proba(self, query: "Query") -> NDArray:
        """(rows, classes) probabilities under this drift."""
        return query.answers

    def carry(self, source: Source, values: NDArray, labels: NDArray | None = None) -> NDArray:
        """What the tracked columns of rows from the source's time would read now."""
        return values[:, source.space.columns]

    def carry_back(self, source: Source, values: NDArray) -> NDArray:
        return values[:, source.space.columns]


@dataclass(frozen=True)
class Query:
    """Rows to label, with a cache of what several drift models need to know about them."""

    source: Source
    mixture: Mixture
    models: Mapping[str, DriftModel]
    rows: Rows
    _proba: dict[str, NDArray] = field(default_factory=dict)

    @cached_property
    def points(self) -> NDArray:
        return self.source.embed(self.rows.values, self.mixture)

    @cached_property
    def answers(self) -> NDArray:
        """The source's classifier's probabilities for the rows as they are."""
        return self.source.answers(self.rows)

    def proba(self, name: str) -> NDArray:
        if name not in self._proba:
            self._proba[name] = self.models[name].proba(self)
        return self._proba[name]

    def combined(self, weights: Mapping[str, float]) -> NDArray:
        return np.sum([weight * self.proba(name) for name, weight in weights.items()], axis=0)


@dataclass(frozen=True)
class Hypothesis:
    """A drift model, fitted to a batch.

    Attributes
    ----------
    evidence : the mean log-likelihood of a row, less the model's penalties.
    held_out : (rows, classes) probabilities that do not depend on the row's own label, where those
        differ from the model's.
    mixture : the class mixture under this model, if it moves the classes.
    hedge : the fractions of its weight that it gives to other models, by name.
    figures : the transport solver's diagnostics, if it was called.
    """

    model: DriftModel
    evidence: float
    held_out: NDArray | None = None
    mixture: Mixture | None = None
    hedge: dict[str, float] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def blend(self) -> dict[str, float]:
        return self.hedge | {self.model.name: 1 - sum(self.hedge.values())}


@dataclass(frozen=True)
class Step:
    """One batch, the track as it stood before, and the hypotheses fitted so far.

    A trial is a step with some labels hidden, taken only to test the models on those.
    """

    last: "Track"
    query: Query
    known: NDArray
    solver: Solver
    is_trial: bool = False
    hypotheses: dict[str, Hypothesis] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.known)

    @property
    def source(self) -> Source:
        return self.last.source

    @property
    def settings(self) -> Settings:
        return self.last.settings

    @cached_property
    def points(self) -> NDArray:
        return self.source.embed(self.query.rows.values, self.last.mixture, draw=True)

    @cached_property
    def labelled(self) -> NDArray:
        return self.known != UNLABELLED

    @cached_property
    def barrier(self) -> NDArray | float:
        """(rows, classes) log-weights: -inf where a row's known label forbids the class."""
        if not self.labelled.any():
            return 0.0
        others = self.known[:, None] != np.arange(len(self.source.shares))
        return np.where(self.labelled[:, None] & others, -np.inf, 0.0)

    @cached_property
    def unmoved(self) -> NDArray:
        """(rows, classes) log-likelihoods under no drift: the means are the source's.

        No moving model may win just by having seen more rows. So these may use the tracked
        covariances, and are corrected for the sampling error of the source's means.
        """
        start = self.source.mixture
        shapes = start, self.last.mixture.at(start.means)
        best = max((m.log_likelihoods(self.points) for m in shapes), key=lambda a: a.max(1).sum())
        return best + start.means.size / (2 * len(self.source.labels))

    @property
    def shares_cost(self) -> float:
        """The AIC penalty per row for estimating the class priors (Akaike 1974)."""
        return len(self.source.shares) / len(self)

    def label_fit(self, proba: NDArray) -> float:
        """The log-likelihood of the known labels."""
        return float(label_log_likelihoods(proba[self.labelled], self.known[self.labelled]).sum())

    def held_out(self, weights: Mapping[str, float]) -> NDArray:
        """(rows, classes) weighted probabilities, none of which used the row's own label."""
        total = np.zeros((len(self), len(self.source.shares)))
        for name, weight in weights.items():
            proba = self.hypotheses[name].held_out
            total += weight * (self.query.proba(name) if proba is None else proba)
        return total
