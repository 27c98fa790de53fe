"""Fitting every drift model to a batch, and testing each on the labels that came with it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .coupling import Solver
from .features import Rows
from .inputs import UNLABELLED
from .models import MODELS, DriftModel, Query, Step
from .models.base import TRIAL_ROWS

if TYPE_CHECKING:
    from .track import Track


def fit_models(last: "Track", rows: Rows, known: NDArray, solver: Solver) -> Step:
    """Fit every drift model to a batch. Labelled rows get cross-fitted predictions."""
    step = _fitted(last, rows, known, solver, is_trial=False)
    if step.labelled.any():
        _hold_out(step)
    return step


def _fitted(last: "Track", rows: Rows, known: NDArray, solver: Solver, is_trial: bool) -> Step:
    models: dict[str, DriftModel] = {}
    step = Step(last, Query(last.source, last.mixture, models, rows), known, solver, is_trial)
    for name, model in MODELS.items():
        if name not in last.settings.without and (hypothesis := model.fit(step)):
            step.hypotheses[name], models[name] = hypothesis, hypothesis.model
    return step


def _hold_out(step: Step) -> None:
    """Two-fold cross-fitting: predict each half of the labelled rows without their labels.

    In many dimensions, a mixture can overfit any few labels.
    """
    answers = {name: step.held_out({name: 1.0}) for name in step.hypotheses}
    drawn = np.random.default_rng(0).permutation(len(step)) < TRIAL_ROWS
    some = np.flatnonzero(step.labelled | drawn)
    by_class = np.argsort(step.known[some], kind="stable")[-step.labelled.sum() :]
    for hidden in filter(len, (by_class[::2], by_class[1::2])):
        known = step.known[some]
        known[hidden] = UNLABELLED
        trial = _fitted(step.last, step.query.rows[some], known, step.solver, is_trial=True)
        for name, proba in answers.items():
            stand_in = name if name in trial.hypotheses else "no drift"
            proba[some[hidden]] = trial.held_out({stand_in: 1.0})[hidden]
    for name, proba in answers.items():
        step.hypotheses[name] = replace(step.hypotheses[name], held_out=proba)
