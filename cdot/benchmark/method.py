"""What the harness knows about a method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.base import clone

from cdot.datasets.stream import Stream


@runtime_checkable
class Adapter(Protocol):
    """The calls that every method answers.

    Two more are optional. `locate(X)` returns the model with the drift of a past domain
    estimated, and learns nothing. `suggest_labels(X, n)` names the rows whose labels it would
    buy, and these then come as `adapt(X, y)`, with None for every other row.
    """

    def fit(self, X: np.ndarray, y: np.ndarray, warmup: Sequence[np.ndarray] = ()) -> Any: ...
    def adapt(self, X: np.ndarray) -> Any: ...
    def predict(self, X: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Method:
    """An unfitted estimator, with what the harness needs in order to run it.

    `tables` and `images` say which streams it takes, and `on_images` holds parameters to set for
    the latter. It may buy `labels_per_domain` labels in each online domain. `quick` holds
    parameters that make a run take a moment, for `check_method`.
    """

    estimator: Any
    summary: str = ""
    tables: bool = True
    images: bool = True
    on_images: Mapping[str, Any] = field(default_factory=dict)
    labels_per_domain: int = 0
    quick: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        model = self.estimator
        is_estimator = hasattr(model, "get_params") and not isinstance(model, type)
        if not (is_estimator and isinstance(model, Adapter)):
            raise ValueError(
                f"{model!r} is not an instance of a scikit-learn estimator with fit, adapt and "
                "predict."
            )
        if self.labels_per_domain and not hasattr(model, "suggest_labels"):
            raise ValueError(f"{model!r} cannot buy labels: it has no suggest_labels.")

    def accepts(self, stream: Stream) -> bool:
        return self.images if stream.has_images else self.tables

    def build(self, stream: Stream, random_state: int = 0) -> Any:
        """A fresh model for `stream`, with every `random_state` in it set."""
        model = clone(self.estimator)
        if stream.has_images:
            model = clone(model.set_params(**self.on_images))
        seeds = [name for name in model.get_params() if name.split("__")[-1] == "random_state"]
        return model.set_params(**dict.fromkeys(seeds, random_state))
