"""Labels that come after their period has closed."""

import numpy as np

from ..tracking.inputs import UNLABELLED
from ..tracking.snapshots import earlier_models
from .labels import encode
from .options import Options, Progress
from .rows import Rows
from .schedule import positions
from .state import State
from .table import counted


def take_late_labels(rows: Rows, state: State, options: Options, progress: Progress) -> list[str]:
    """Correct the model with the new labels among the file's `rows`. Return notes for the user.

    The file's rows of the steps that are still in reach get their predictions anew, since this
    run or an earlier one may have replayed those steps.
    """
    rows = rows[positions(rows.ids, state.predictions["id"]) >= 0]
    if not len(rows):
        return []
    given = encode(rows.labels, rows.numbers, state.classes, options)
    order = np.argsort(rows.ids)
    rows, given = rows[order], given[order]
    places = positions(rows.ids, state.predictions["id"])
    steps, before = state.predictions["step"][places], state.predictions["given"][places]
    given = np.where(given == UNLABELLED, before, given)
    model, is_new = state.model, given != before
    in_reach = np.isin(steps, model.correctable_steps_)
    state.predictions["given"][places[in_reach]] = given[in_reach]

    def predict_again(first: int) -> None:
        for step, then in earlier_models(state.model, state.intact_from):
            if step >= first and (own := steps == step).any():
                state.predictions[places[own]] = state.predict_rows(
                    rows[own], given[own], then, step
                )

    predict_again(0)
    for step in np.unique(steps[is_new & in_reach]).tolist():
        progress("Correcting", 0)
        known = (steps == step) & (given != UNLABELLED)
        X = rows[known].frame(model.feature_names_in_)
        with state.taking(step):
            model.correct(X, state.labels_of(given[known]), step=step)
        # At once, since the next correction may add a class.
        predict_again(step)
    return _notes(steps[is_new & in_reach], steps[is_new & ~in_reach], state)


def _notes(used: np.ndarray, missed: np.ndarray, state: State) -> list[str]:
    """`used` and `missed` have the step of each new label."""
    notes = []
    if len(used):
        notes.append(
            f"Used {counted(len(used), 'late label')}, {_when(used, state)}. The periods from "
            "there on were adapted to again, and their rows in this file have new results."
        )
    if len(missed):
        earliest = state.model.correctable_steps_.start
        notes.append(
            f"Too late to use: {counted(len(missed), 'new label')} {_when(missed, state)}. The "
            f"state took labels back to {state.names[earliest + 1]}. For earlier ones, run the "
            "whole history again with a new state."
        )
    return notes


def _when(steps: np.ndarray, state: State) -> str:
    first, last = state.names[steps.min() + 1], state.names[steps.max() + 1]
    return f"from {first}" if first == last else f"from {first} to {last}"
