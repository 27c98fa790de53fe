"""How well a method answered in one period."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from .methods import Answer

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log-loss",
    "auc": "AUC",
    "average_precision": "average precision",
}
# A forest gives some classes no probability at all, and one such row would decide the log-loss.
MIN_PROBABILITY = 1e-6


def row_weights(truth: np.ndarray, metric: str) -> np.ndarray:
    """The weights under which the rows that are right add up to the (balanced) accuracy."""
    if metric == "accuracy":
        return np.ones(len(truth)) / len(truth)
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return 1 / (len(counts) * counts[classes])


def defined(truth: np.ndarray) -> list[str]:
    """The metrics that these labels allow. All but two compare classes, so they need several."""
    n_classes = len(np.unique(truth))
    return [*METRICS] if n_classes > 1 else ["accuracy", "log_loss"] * n_classes


def scores(truth: np.ndarray, given: Answer, positive: int | None) -> dict[str, float]:
    """`positive` is the class to rank, if there are just two."""
    metrics, proba = defined(truth), given.proba
    found: dict[str, float] = {
        metric: row_weights(truth, metric) @ (given.codes == truth)
        for metric in ("accuracy", "balanced_accuracy")
        if metric in metrics
    }
    if proba is not None and "log_loss" in metrics:
        found["log_loss"] = -np.log(
            proba[np.arange(len(truth)), truth].clip(MIN_PROBABILITY)
        ).mean()
    if proba is not None and "auc" in metrics and positive is not None:
        found["auc"] = roc_auc_score(truth == positive, proba[:, positive])
        found["average_precision"] = average_precision_score(truth == positive, proba[:, positive])
    return found
