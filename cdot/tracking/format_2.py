"""The migration from format 2, which had no monitor of accuracy and kept no batch's rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import description
from .course import Course
from .features import Rows
from .monitor import Baseline, Monitor, Profile
from .paper import monitor_of
from .recent import Batch
from .tracker import Tracker


def migrate(tree: dict[str, Any]) -> description.Saved:
    source, categories = tree["source"], tree["columns"]["categories"]
    if source:
        # Its probabilities were not sharpened, and stay as they were.
        n_rows = min(len(source["labels"]), 1000)
        baseline = Baseline(1 - source.pop("error"), n_rows, 1.0, source["shares"])
        columns = profile(source, np.array([each is not None for each in categories]))
        source["baseline"], monitor = vars(baseline), Monitor(baseline, columns, columns)
    else:
        monitor = paper_monitor(tree["now"])
    for track in (tree["now"], tree["before"]):
        if source:
            track["watch"] = track["monitor"]
        track["monitor"] = description.plain(monitor)
    before = {
        "before": tree["before"],
        "steps": (0, 0),
        "rows": None,
        "known": None,
        "n_rows": None,
    }
    saved = description.restore(tree | {"recent": [before], "added": ()})
    last = last_batch(saved.course.recent[0].before, len(saved.history), len(categories))
    return replace(saved, course=Course(saved.course.track, last))


def profile(source: dict[str, Any], is_category: NDArray) -> Profile:
    """Of the source's sample, with its classes back in their true shares."""
    labels = source["labels"]
    masses = (source["shares"] / np.bincount(labels))[labels].cumsum()
    chosen = np.searchsorted(masses, masses[-1] * (np.arange(len(labels)) + 0.5) / len(labels))
    return Profile.of(source["values"][chosen], is_category)


def paper_monitor(track: dict[str, Any]) -> Monitor:
    return monitor_of(track["source"] * track["scale"] + track["centre"], track["labels"])


def last_batch(before: Tracker, n_steps: int, n_columns: int) -> tuple[Batch, ...]:
    """The latest step can still be taken again, with whatever rows are given for it."""
    none = Rows(np.empty((0, n_columns))), np.empty(0, dtype=int)
    return (Batch(before, range(n_steps - 1, n_steps), *none, n_rows=None),) if n_steps else ()
