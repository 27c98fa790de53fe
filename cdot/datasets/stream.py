"""The one type that every generator and loader returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Domain:
    """One batch of a stream.

    A method adapts to `X`, and is scored on `X_test` against `y_test`. `y` holds the labels of
    `X`, which a method sees only by buying them. A domain with no test rows is not scored.
    """

    name: str
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def __post_init__(self) -> None:
        _store_as_arrays(self, "X", "y", "X_test", "y_test")
        _check_shapes(f"domain {self.name!r}", self.X, self.y)
        _check_shapes(f"the test set of domain {self.name!r}", self.X_test, self.y_test)

    @classmethod
    def scored_on_itself(cls, name: str, X: np.ndarray, y: np.ndarray) -> Self:
        return cls(name, X, y, X, y)

    @classmethod
    def unscored(cls, name: str, X: np.ndarray, y: np.ndarray) -> Self:
        return cls(name, X, y, X[:0], y[:0])

    @property
    def is_scored(self) -> bool:
        return len(self.y_test) > 0

    def __repr__(self) -> str:
        return f"Domain({self.name!r}, {len(self.X)} rows, {len(self.X_test)} test rows)"


@dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """A labelled source `X`, `y`, and the `domains` that follow it in time.

    `warmup` holds unlabelled batches that come while the source is still at hand. `protocol`
    holds the settings that made the stream, and is copied into every benchmark record.
    """

    name: str
    X: np.ndarray
    y: np.ndarray
    domains: tuple[Domain, ...]
    warmup: tuple[np.ndarray, ...] = ()
    protocol: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _store_as_arrays(self, "X", "y")
        object.__setattr__(self, "domains", tuple(self.domains))
        object.__setattr__(self, "warmup", tuple(map(np.asarray, self.warmup)))
        _check_shapes("the source", self.X, self.y)
        if not any(domain.is_scored for domain in self.domains):
            raise ValueError(f"Stream {self.name!r} has no domain to score after its source.")

    @property
    def targets(self) -> list[np.ndarray]:
        """The unlabelled batches, as `cdot.fit_sequence` takes them."""
        return [domain.X for domain in self.domains]

    @property
    def has_images(self) -> bool:
        return self.X.ndim > 2

    def __repr__(self) -> str:
        return (
            f"Stream({self.name!r}, source {self.X.shape}, {len(self.warmup)} warm-up domains, "
            f"{len(self.domains)} online domains)"
        )


def from_batches(
    name: str,
    batches: Iterable[tuple[str, np.ndarray, np.ndarray]],
    *,
    n_warmup: int = 0,
    protocol: Mapping[str, Any] | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Stream:
    """Make a stream of `(name, X, y)` batches in time order, each scored on its own rows.

    The first is the source and the next `n_warmup` are the warm-up. Rows are shuffled within
    each batch, since their order often gives the class away.
    """
    rng = np.random.default_rng(random_state)
    domains = []
    for title, X, y in batches:
        _check_shapes(f"batch {title!r}", X, y)
        order = rng.permutation(len(X))
        domains.append(Domain.scored_on_itself(title, np.asarray(X)[order], np.asarray(y)[order]))
    if n_warmup < 0 or len(domains) < n_warmup + 2:
        raise ValueError(
            f"Stream {name!r} has {len(domains)} batches, and needs a source, "
            f"{n_warmup} warm-up batches and at least one more."
        )
    source, warmup, online = domains[0], domains[1 : n_warmup + 1], domains[n_warmup + 1 :]
    return Stream(
        name, source.X, source.y, tuple(online), tuple(d.X for d in warmup), protocol or {}
    )


def _store_as_arrays(frozen: object, *names: str) -> None:
    for name in names:
        object.__setattr__(frozen, name, np.asarray(getattr(frozen, name)))


def _check_shapes(where: str, X: np.ndarray, y: np.ndarray) -> None:
    if np.ndim(X) < 2 or np.ndim(y) != 1:
        raise ValueError(
            f"In {where}, X has shape {np.shape(X)} and y has shape {np.shape(y)}. X needs two or "
            "more dimensions, and y one."
        )
    if len(X) != len(y):
        raise ValueError(f"There are {len(X)} rows and {len(y)} labels in {where}.")
