"""How a model saved in format 1 labelled rows, so that it gives the same labels once opened.

It reads the file's own tree, whose keys `format_1` explains.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics.pairwise import euclidean_distances

from .probability import reweighted, softmax

# Fixed by format 1: the Student-t's degrees of freedom, the rows at which a covariance is shrunk
# halfway toward the pooled one, and the k of its k-NN.
TAIL, POOLED_ROWS, N_NEIGHBOURS = 12.0, 10.0, 5


@dataclass(frozen=True)
class Rule:
    """`track` is the file's tree for one step. `user_classifier` learned its mapped source."""

    track: dict[str, Any]
    user_classifier: Any = None

    def __call__(self, values: NDArray) -> NDArray:
        track, source = self.track, self.track["source"]
        if (model := self.user_classifier) is not None:
            if hasattr(model, "predict_proba"):
                return model.predict_proba(self.embed(values))
            return np.eye(len(model.classes_))[model.predict(self.embed(values))]
        membership = np.eye(source["labels"].max() + 1)[source["mixture"]["labels"]]
        if track["account"] == "reshaped":
            proba = responsibilities(track["mixture"], self.embed(values)) @ membership
            return softmax(np.log(proba) / source["temperature"])
        if calibration := track["calibration"]:
            values = (values - calibration["offsets"]) / calibration["gains"]
        features = self._standardised(values) - track["shift"] @ self._axes.T
        points, experts = features @ self._axes, source["experts"]
        learned = source["mixture"]["counts"] / source["mixture"]["counts"].sum()
        nearest = euclidean_distances(points, experts["points"]).argsort(axis=1)[:, :N_NEIGHBOURS]
        members = [
            responsibilities(source["mixture"] | {"weights": learned}, points) @ membership,
            softmax(features @ experts["slopes"].T + experts["intercepts"]),
            np.eye(membership.shape[1])[experts["labels"][nearest]].mean(axis=1),
        ]
        ratios = track["weights"] @ membership / (learned @ membership)
        return reweighted(np.tensordot(experts["blend"], members, 1), ratios)

    def with_classifier(self, classifier: Any) -> Self:
        labels = self.track["source"]["labels"]
        fitted = clone(classifier).fit(self.embed(self.mapped()), labels)
        return replace(self, user_classifier=fitted)

    def mapped(self, lead: NDArray | float = 0.0) -> NDArray:
        """The source's rows, carried to this step and then by `lead`, a move of each component."""
        track, source = self.track, self.track["source"]
        rows, start = source["rows"], source["mixture"]
        if calibration := track["calibration"]:
            return rows * calibration["gains"] + calibration["offsets"]
        is_reshaped = track["account"] == "reshaped"
        moves = track["mixture"]["means"] - start["means"] if is_reshaped else track["shift"]
        weights = responsibilities(start, self.embed(rows), source["labels"])
        return self.moved(rows, weights @ np.broadcast_to(moves + lead, start["means"].shape))

    def embed(self, values: NDArray) -> NDArray:
        return self._standardised(values) @ self._axes

    def moved(self, values: NDArray, moves: NDArray) -> NDArray:
        space, result = self.track["source"]["space"], values.copy()
        warped = (self._standardised(values) + moves @ self._axes.T) * space["scale"]
        warped += space["centre"]
        bent = space["knees"] > 0
        warped[:, bent] = np.sinh(warped[:, bent]) * space["knees"][bent]
        result[:, space["columns"]] = warped
        return result

    def _standardised(self, values: NDArray) -> NDArray:
        """Format 1 took no missing cells, so one that comes now takes its column's mean."""
        space = self.track["source"]["space"]
        warped, bent = values[:, space["columns"]].astype(float), space["knees"] > 0
        warped[:, bent] = np.arcsinh(warped[:, bent] / space["knees"][bent])
        return np.nan_to_num(np.clip((warped - space["centre"]) / space["scale"], -1e12, 1e12))

    @cached_property
    def _axes(self) -> NDArray:
        space = self.track["source"]["space"]
        return np.eye(len(space["columns"])) if space["axes"] is None else space["axes"]


def covariances(mixture: dict[str, Any]) -> NDArray:
    """Each component's, regularized."""
    counts = mixture["counts"][:, None, None]
    pooled = (counts * mixture["covariances"]).sum(axis=0) / counts.sum()
    own = 0 * counts if mixture["tied"] else counts / (counts + POOLED_ROWS)
    ridge = np.eye(len(pooled)) * (mixture["ridge"] * pooled.diagonal().mean() + 1e-6)
    return own * mixture["covariances"] + (1 - own) * pooled + ridge


def responsibilities(
    mixture: dict[str, Any], points: NDArray, labels: NDArray | None = None
) -> NDArray:
    """(rows, components), within each row's class if `labels` are given."""
    log_joint = np.tile(np.log(mixture["weights"]), (len(points), 1))
    for component, factor in enumerate(np.linalg.cholesky(covariances(mixture))):
        squares = (np.linalg.solve(factor, (points - mixture["means"][component]).T) ** 2).sum(0)
        log_joint[:, component] -= np.log(factor.diagonal()).sum()
        log_joint[:, component] -= (TAIL + len(factor)) / 2 * np.log1p(squares / TAIL)
    if labels is not None:
        log_joint -= 1e3 * (labels[:, None] != mixture["labels"])
    return softmax(log_joint)
