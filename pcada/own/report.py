"""What a step tells the user. It reads the fit, and never steers it."""

import numpy as np
from numpy.typing import NDArray

from cdot.tracking.monitor.accuracy import EFFECTIVE_ROWS, estimate
from cdot.tracking.monitor.monitor import MAX_ACCURACY_DROP, describe_drop
from cdot.tracking.probability import reweighted

from ..estimator import Step
from .alignment import Aligner, Alignment
from .priors import PriorEstimate
from .student import Student


def report(
    aligner: Aligner,
    alignment: Alignment,
    mix: PriorEstimate,
    proba: NDArray,
    student: Student | None,
) -> Step:
    """`proba` holds the aligned network's probabilities, before the class priors weigh them.

    A `student` is given where it answers in that network's place.
    """
    source, by_student, ceiling, agreement = aligner.source, student is not None, 1.0, 1.0
    if student:
        mix, own = student.mix, student.mix.recent[-len(proba) :]
        # It is sure of whatever it has trained on, and may have swapped classes on the way. So
        # only new rows show its confidence, and only the aligned network can confirm its labels.
        ceiling = 1 - (student.risk or 0)
        agreement = float(np.mean(own.argmax(axis=1) == proba[-len(own) :].argmax(axis=1)))
        proba = own
    weights = {"class shares": float(mix.is_skewed), "self-training": float(by_student)}
    for site, strength in alignment.strengths.items():
        name = aligner.families[site].name
        weights[name] = max(weights.get(name, 0.0), 0.0 if by_student else strength)
    confidence = reweighted(proba, mix.priors / mix.usual).max(axis=1)
    # Calibration holds as far as the source's labels taught it, and the images have not changed.
    risk = (
        max(by_student, not source.is_labelled, *alignment.strengths.values(), 0) / EFFECTIVE_ROWS
    )
    effective_rows = 1 / (1 / max(source.n_rows, EFFECTIVE_ROWS) + risk)
    accuracy, (low, high) = estimate(
        min(float(confidence.mean()), ceiling), effective_rows, 0, 0, len(proba)
    )
    used = [name for name, weight in weights.items() if weight > aligner.rules.min_strength]
    reason = f"adapted by {', '.join(used)}" if used else "no significant drift"
    advice = ""
    # A few rows can be hard by chance.
    error = max(confidence.std(), mix.recent.max(axis=1).std()) / np.sqrt(len(proba))
    if source.accuracy - accuracy - error >= MAX_ACCURACY_DROP:
        reason = describe_drop(source.accuracy, accuracy)
        advice = "Check the camera, and some of the batch's labels."
    return Step(
        status="uncertain" if advice else "ok",
        reason=reason,
        advice=advice,
        estimated_accuracy=accuracy,
        accuracy_interval=(min(low, agreement), high),
        class_shares=tuple(mix.priors.tolist()),
        weights=weights,
    )
