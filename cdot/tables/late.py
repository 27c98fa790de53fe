"""Labels that come after their period has closed."""

import numpy as np

from ..tracking.inputs import UNLABELLED
from .labels import encode
from .options import Options, Progress
from .rows import Rows
from .schedule import positions
from .state import State
from .table import counted


def take_late_labels(rows: Rows, state: State, options: Options, progress: Progress) -> list[str]:
    """Notes for the user on the new labels among the file's `rows`."""
    rows = rows[positions(rows.ids, state.verdicts["id"]) >= 0]
    if not len(rows):
        return []
    rows = rows[np.argsort(rows.ids)]
    places = positions(rows.ids, state.verdicts["id"])
    before = state.verdicts["given"][places]
    given = encode(rows.labels, rows.numbers, state.classes, options.spelling)
    if not (n_late := ((given != UNLABELLED) & (given != before)).sum()):
        return []
    return [f"Too late to use: {counted(n_late, 'new label')} from before {state.names[-1]}."]
