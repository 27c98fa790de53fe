"""What a step tells the user. It reads the fit, and never steers it."""

import numpy as np
from numpy.typing import NDArray

from cdot.tracking.monitor.accuracy import WORTH, estimate
from cdot.tracking.monitor.monitor import FALL
from cdot.tracking.probability import reweighted

from ..estimator import Step
from .alignment import Aligner, Alignment
from .shares import Mix


def report(
    aligner: Aligner, alignment: Alignment, mix: Mix, proba: NDArray, by_student: bool
) -> Step:
    """`proba` holds the batch's calibrated probabilities, before the class shares weigh them."""
    source = aligner.source
    weights = {"class shares": float(mix.is_skewed), "self-training": float(by_student)}
    for site, strength in alignment.strengths.items():
        name = aligner.families[site].name
        weights[name] = max(weights.get(name, 0.0), 0.0 if by_student else strength)
    confidence = reweighted(proba, mix.shares / mix.usual).max(axis=1)
    # Calibration holds as far as the source's labels taught it, and the images have not changed.
    risk = max(by_student, not source.is_labelled, *alignment.strengths.values(), 0) / WORTH
    worth = 1 / (1 / max(source.n_rows, WORTH) + risk)
    accuracy, interval = estimate(float(confidence.mean()), worth, 0, 0, len(proba))
    used = [name for name, weight in weights.items() if weight > aligner.rules.min_strength]
    reason = f"adapted by {', '.join(used)}" if used else "no drift to speak of"
    advice = ""
    # A few rows can be hard by chance.
    error = max(confidence.std(), mix.recent.max(axis=1).std()) / np.sqrt(len(proba))
    if source.accuracy - accuracy - error >= FALL:
        reason = f"accuracy has probably fallen from {source.accuracy:.0%} to {accuracy:.0%}"
        advice = "Check the camera, and some of the batch's labels."
    return Step(
        status="uncertain" if advice else "ok",
        reason=reason,
        advice=advice,
        estimated_accuracy=accuracy,
        accuracy_interval=interval,
        class_shares=tuple(mix.shares.tolist()),
        weights=weights,
    )
