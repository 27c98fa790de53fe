"""Pictures of a sweep."""

from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .results import Results, half_width
from .run import Record
from .tables import BUYS_LABELS

MAX_COLUMNS, MAX_TICKS = 4, 5


def plot_accuracy(results: Results) -> Figure:
    """Accuracy just after adapting to each domain: a panel a data set, with 95% bands."""
    groups = _finished(results)
    methods = dict.fromkeys(method for by_method in groups.values() for method in by_method)
    looks = cycle(product(["-", "--", ":"], colormaps["tab10"](range(10))))
    styles = dict(zip(methods, looks, strict=False))
    figure, panels = _grid(len(groups), width=4.6, height=3.4, margin=1.8)
    lines = {}
    for axes, (dataset, by_method) in zip(panels, groups.items(), strict=True):
        for method, records in by_method.items():
            by_seed = 100 * pd.DataFrame(record["after_by_domain"] for record in records)
            mean, band = by_seed.mean(), by_seed.apply(half_width)
            dashes, colour = styles[method]
            (lines[method],) = axes.plot(mean, ls=dashes, color=colour, marker=".", markersize=4)
            axes.fill_between(mean.index, mean - band, mean + band, color=colour, alpha=0.15, lw=0)
        axes.set_xticks(**_ticks(records[0]["domains"]))
        axes.set(title=dataset, xlabel="Domain", ylabel="Accuracy (%)", ylim=(0, 102))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
    return figure


def plot_matrices(results: Results, dataset: str) -> Figure:
    """The matrix R on one data set, averaged over seeds: a panel a method."""
    by_method = _finished(results).get(dataset)
    if not by_method:
        raise ValueError(f"No run on {dataset!r} has finished.")
    figure, panels = _grid(len(by_method), width=3.6, height=3.2, margin=0.9)
    for axes, (method, records) in zip(panels, by_method.items(), strict=True):
        matrices = [pd.DataFrame(record["matrix"], dtype=float) for record in records]
        image = axes.imshow(100 * pd.concat(matrices).groupby(level=0).mean(), vmin=0, vmax=100)
        axes.set(title=method, xlabel="Scored on", ylabel="After adapting to")
        axes.set_xticks(**_ticks(records[0]["domains"]))
        axes.set_yticks(**_ticks(records[0]["domains"]))
    figure.colorbar(image, ax=panels, label=f"Accuracy on {dataset} (%)")
    return figure


def _finished(results: Results) -> dict[str, dict[str, list[Record]]]:
    groups: dict[str, dict[str, list[Record]]] = {}
    for record in results.records:
        if record["status"] == "ok":
            name = record["method"] + (f" {BUYS_LABELS}" if record["labels_bought"] else "")
            groups.setdefault(record["dataset"], {}).setdefault(name, []).append(record)
    if not groups:
        raise ValueError("No run has finished, so there is nothing to draw.")
    return groups


def _grid(n_panels: int, width: float, height: float, margin: float) -> tuple[Figure, list[Axes]]:
    n_rows = -(-n_panels // MAX_COLUMNS)
    n_columns = -(-n_panels // n_rows)
    figure = Figure(figsize=(width * n_columns + margin, height * n_rows), layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]


def _ticks(names: list[str]) -> dict[str, Any]:
    longest = max(map(len, names))
    count = MAX_TICKS if longest < 7 else MAX_TICKS - 2
    positions = np.arange(len(names))[:: -(-len(names) // count)]
    return {"ticks": positions, "labels": [names[i] for i in positions], "parse_math": False}
