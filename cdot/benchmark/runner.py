"""One model on one stream. Nothing else in the package reads a target label."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdot.datasets.stream import Domain, Stream

# R takes a quadratic number of predictions. Past this, only what ACC and BWT need is filled.
FULL_MATRIX_DOMAINS = 24


@dataclass(frozen=True, eq=False)
class Scores:
    """Accuracies between 0 and 1, over the scored `domains`.

    `before[t]` is the accuracy on domain t just before adapting to it. `matrix[t, i]` is R: the
    accuracy on domain i after adapting to domain t, and NaN where it was not measured. The
    seconds are those of `fit`, of every `adapt`, and of one `predict` after each.
    """

    domains: list[str]
    before: np.ndarray
    matrix: np.ndarray
    labels_bought: int
    seconds: dict[str, float]

    @property
    def after(self) -> np.ndarray:
        return np.diag(self.matrix)

    @property
    def online(self) -> float:
        """The mean accuracy on each domain, just after adapting to it."""
        return float(self.after.mean())

    @property
    def acc(self) -> float:
        """The mean accuracy on every domain, at the end of the stream (PCAda, eq. 19)."""
        return float(self.matrix[-1].mean())

    @property
    def bwt(self) -> float:
        """Backward transfer: what later steps gained or lost on earlier domains (eq. 20)."""
        changes = (self.matrix[-1] - self.after)[:-1]
        return float(changes.mean()) if len(changes) else np.nan


def evaluate(
    model: Any, stream: Stream, *, labels_per_domain: int = 0, full_matrix: bool | None = None
) -> Scores:
    """Fit `model` on the source, then adapt it to each domain in turn and score it.

    `full_matrix` fills every row of R, and not only its diagonal and last row. By default it
    holds for streams of up to 24 scored domains.
    """
    scored = [domain for domain in stream.domains if domain.is_scored]
    if full_matrix is None:
        full_matrix = len(scored) <= FULL_MATRIX_DOMAINS
    matrix = np.full((len(scored), len(scored)), np.nan)
    seconds = dict.fromkeys(["fit", "adapt", "predict"], 0.0)
    before: list[float] = []
    bought = 0

    with _timing(seconds, "fit"):
        fit_on(model, stream)
    for domain in stream.domains:
        t = len(before)
        if domain.is_scored:
            before.append(_accuracy(model, domain))
        with _timing(seconds, "adapt"):
            bought += adapt_to(model, domain, labels_per_domain)
        if domain.is_scored:
            with _timing(seconds, "predict"):
                matrix[t, t] = _accuracy(model, domain)
            if full_matrix or t == len(scored) - 1:
                matrix[t, :t] = [_accuracy(_located(model, past), past) for past in scored[:t]]
    return Scores([domain.name for domain in scored], np.array(before), matrix, bought, seconds)


def fit_on(model: Any, stream: Stream) -> None:
    warmup = tuple(map(_read_only, stream.warmup))
    model.fit(_read_only(stream.X), _read_only(stream.y), warmup=warmup)


def adapt_to(model: Any, domain: Domain, budget: int) -> int:
    """Adapt to a domain, selling the model up to `budget` labels. Return how many it bought."""
    X = _read_only(domain.X)
    if not budget:
        model.adapt(X)
        return 0
    rows = np.unique(np.asarray(model.suggest_labels(X, min(budget, len(X))), dtype=int))
    if len(rows) > budget:
        raise ValueError(f"The method asked for {len(rows)} labels, and may buy {budget}.")
    known = np.full(len(X), None, dtype=object)
    known[rows] = domain.y[rows]
    model.adapt(X, known)
    return len(rows)


def _located(model: Any, domain: Domain) -> Any:
    """A copy of the model that has estimated a past domain's drift. The original learns nothing."""
    return deepcopy(model).locate(_read_only(domain.X)) if hasattr(model, "locate") else model


def _accuracy(model: Any, domain: Domain) -> float:
    labels = np.asarray(model.predict(_read_only(domain.X_test)))
    if labels.shape != domain.y_test.shape:
        raise ValueError(f"predict gave shape {labels.shape} for {len(domain.y_test)} rows.")
    return float(np.mean(labels == domain.y_test))


def _read_only(array: np.ndarray) -> np.ndarray:
    """Methods share one stream, so none may write to it."""
    view = array.view()
    view.flags.writeable = False
    return view


@contextmanager
def _timing(seconds: dict[str, float], phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[phase] += time.perf_counter() - start
