"""Signs of errors in the default tracker's fit, which its confidence does not show.

If the predicted class shares differ from the source's, there is either label shift or a loss of
accuracy (Lu et al., arXiv 2302.05018). Each function here tells the two apart by one more sign.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..models import Step
from ..models.moving_mixture import MovingMixture, motion_penalty
from .accuracy import (
    EFFECTIVE_ROWS,
    EFFECTIVE_ROWS_TRACKED,
    MISSING,
    UNSURE,
    Answers,
    Baseline,
    Risk,
)

if TYPE_CHECKING:
    from ..track import Track

# The rates in the risks `crossing` and `disagreement`, fitted to real streams: see docs/trust.md.
CROSSING, DISAGREEMENT = 19.0, 4.4
# Two fits are alike if this many rows could not tell them apart.
ALIKE_ROWS = 5
# Above this share of incomplete rows, a loss of confidence is put down to the missing cells.
MOSTLY_MISSING = 0.5


def answers(track: "Track", step: Step, blend: NDArray, alarm: Risk | None) -> Answers:
    """`blend` is the weighted drift models' answer for the batch that led to `track`."""
    rows, source = step.query.rows, track.source
    answer = proba = track.posterior(rows, blend)
    # The user's classifier may not be calibrated, so ours judges its answers.
    if source.user_classifier:
        proba = replace(track, source=replace(source, user_classifier=None)).posterior(rows.bare)
    risks = [
        crossing(step, track, source.baseline, proba.argmax(axis=1)),
        disagreement(step, track, source.baseline, blend),
        ambiguity(step, blend),
    ]
    tracked = track.belief.weights.get(MovingMixture.name, 0.0)
    incomplete = source.gaps(rows.values).any(axis=1).mean()
    return Answers(
        proba,
        source.codes(answer),
        source.codes(step.query.answers),
        risks,
        alarm,
        effective_rows=1 / (tracked / EFFECTIVE_ROWS_TRACKED + (1 - tracked) / EFFECTIVE_ROWS),
        unsure=MISSING if incomplete > MOSTLY_MISSING else UNSURE,
    )


def crossing(step: Step, track: "Track", baseline: Baseline, labels: NDArray) -> Risk:
    """Classes have dwindled, they overlap, and the rows have drawn nearer to the boundary.

    Under a true change of shares, the rows of each class would be as far from it as they were.
    """
    dwindled = np.mean(baseline.shortfalls(labels) / np.maximum(baseline.shares, 1e-9))
    corrected = track.carry_back(step.query.rows.bare).values
    retreat = 1 - np.exp(-step.source.retreat(corrected, labels))
    return Risk(
        1 - np.exp(-CROSSING * dwindled * step.source.mixture_loss * retreat),
        "rows seem to have crossed from one class to another",
    )


def disagreement(step: Step, track: "Track", baseline: Baseline, proba: NDArray) -> Risk:
    """The shares have changed, and the drift models that make up the answer differ."""
    spread = sum(
        weight * np.abs(step.held_out({name: 1.0}) - proba).sum(axis=1).mean() / 2
        for name, weight in track.belief.weights.items()
    )
    moved = baseline.shortfalls(proba.argmax(axis=1)).sum()
    return Risk(1 - np.exp(-DISAGREEMENT * moved * spread), "the drift models disagree")


def ambiguity(step: Step, proba: NDArray) -> Risk:
    """The source, moved as a whole, fits as well as anything, and would give other answers.

    Only a prior has then told a drifting sensor from a real change, so the odds are even.
    """
    evidence = {name: hypothesis.evidence for name, hypothesis in step.hypotheses.items()}
    likeness, differing = 0.0, 0.0
    if MovingMixture.name in evidence and not step.source.is_named:
        fit = evidence[MovingMixture.name] + motion_penalty(step)
        likeness = np.exp(ALIKE_ROWS * min(fit - max(evidence.values()), 0))
        differing = np.abs((step.held_out({MovingMixture.name: 1.0}) - proba).mean(axis=0)).sum()
        differing = max(differing - np.sqrt(proba.shape[1] / len(step)), 0) / 2
    # Labels soon decide between the two.
    undecided = 1 / (1 + (step.last.belief.n_labels + step.labelled.sum()) * differing)
    return Risk(
        likeness * differing * undecided / 2,
        "a drifting sensor and a real change fit the batch alike, and give different answers",
        "Name the sensors with drifting=, or label a few rows (see suggest_labels).",
    )
