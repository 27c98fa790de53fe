"""What a labelled history of several periods teaches about the drift models."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .course import MIN_BATCH_ROWS, Rules
from .features import Rows
from .inputs import UNLABELLED
from .models import Query
from .probability import label_log_likelihoods
from .sampling import stratified_sample
from .track import Track

MAX_STEPS = 8
# The effective sample size of a history, which is old and whose rows are not independent.
EFFECTIVE_LABELS = 30.0
# The mean log-likelihood that following the classes must gain, to show that they have moved.
MIN_GAIN = 0.1


def fit_history(
    start: Callable[[NDArray, NDArray], Track],
    values: NDArray,
    labels: NDArray,
    periods: NDArray,
    rules: Rules,
) -> Track:
    """A track at the end of the history, which knows each drift model's record on it.

    `start` fits the first third of the periods, and the rest are followed with their labels hidden.
    If following the classes won, they have moved, and one source of all the periods would blur
    them. So the rest are then taken as labelled batches. Otherwise all the periods are the source.
    """
    all_seen = max(periods[labels == label].min() for label in range(labels.max() + 1))
    last_early = max(periods.max() // 3, all_seen)
    later = np.array_split(np.arange(last_early + 1, periods.max() + 1), MAX_STEPS)
    rng, batches = np.random.default_rng(rules.seed), []
    for group in later:
        if len(some := np.flatnonzero(np.isin(periods, group))) >= MIN_BATCH_ROWS:
            batches.append(some[stratified_sample(np.zeros(len(some)), rules.max_rows, rng)])
    if not batches:
        return start(values, labels)

    early = trial = start(values[periods <= last_early], labels[periods <= last_early])
    fits: dict[str, float] = defaultdict(float)
    for batch in batches:
        rows = Rows(values[batch])
        trial = trial.advance(rows, np.full(len(rows), UNLABELLED), rules.solver)[0]
        query = Query(trial.source, trial.mixture, trial.models, rows)
        for name in trial.models:
            fit = label_log_likelihoods(query.proba(name), labels[batch]).mean()
            fits[name] += EFFECTIVE_LABELS * float(fit) / len(batches)

    moving = max(fits.get(name, -np.inf) for name in ("moving mixture", "zero and gain"))
    if (
        moving
        < max(fits["no drift"], fits.get("class shares", -np.inf)) + MIN_GAIN * EFFECTIVE_LABELS
    ):
        track = start(values, labels)
        return replace(
            track, belief=replace(track.belief, label_fits=dict(fits), n_labels=EFFECTIVE_LABELS)
        )
    for batch in batches:
        early = early.advance(Rows(values[batch]), labels[batch], rules.solver)[0]
    return early
