"""What the steps' reports say, over time."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from ..tracking import StepReport
from .style import (
    INK,
    PALETTE,
    SLATE,
    STATUS_COLOURS,
    Names,
    add_legend,
    class_colours,
    is_narrow,
    or_new,
    plain,
    step_names,
)

MAX_MARKERS, MAX_MAP_STEPS, MAX_WRITTEN_STEPS = 60, 200, 14
# The least and the most for the top of the scale: noise stays pale, and one outlying column does
# not bleach the others.
MAP_TOP = 2.0, 6.0


def accuracy(
    steps: Sequence[StepReport],
    names: Names = None,
    *,
    source_accuracy: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The estimated accuracy in its 90% interval, beside that of the unadapted classifier.

    A step with no estimate leaves a gap. `source_accuracy` is drawn as a level to compare with.
    """
    ax, times = _over_time(ax, steps, names), np.arange(len(steps))
    adapted = np.array([step.estimated_accuracy for step in steps], dtype=float)
    unadapted = np.array([step.unadapted_accuracy for step in steps], dtype=float)
    low, high = np.reshape([s.accuracy_interval or (np.nan, np.nan) for s in steps], (-1, 2)).T
    line: dict[str, Any] = {"marker": "o", "ms": 4} if len(steps) <= MAX_MARKERS else {"lw": 1}
    band: dict[str, Any] = {"color": PALETTE[0], "alpha": 0.18}
    ax.plot(times, adapted, color=PALETTE[0], label="Adapted", zorder=3, **line)
    ax.fill_between(times, low, high, linewidth=0, label="90% interval", **band)
    # A band needs two ends, so a step with no neighbour gets a bar.
    gaps = np.pad(np.isnan(low), 1, constant_values=True)
    alone = gaps[:-2] & gaps[2:] & ~gaps[1:-1]
    ax.vlines(times[alone], low[alone], high[alone], linewidth=12, **band)
    ax.plot(times, unadapted, "--", color=SLATE, label="Not adapted", **line)
    if source_accuracy is not None:
        ax.axhline(source_accuracy, color=INK, linestyle=":", linewidth=1, label="On the source")
    if doubts := [time for time, step in enumerate(steps) if step.status == "uncertain"]:
        colour, size = STATUS_COLOURS["uncertain"], 45 if len(steps) <= MAX_MARKERS else 10
        ax.scatter(doubts, adapted[doubts], size, colour, label="Uncertain", zorder=4)
    lowest = np.nanmin([*low, *adapted, *unadapted, source_accuracy or 1, 0.65])
    ax.set(ylabel="Estimated accuracy", ylim=(max(-0.01, lowest - 0.05), 1.015))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="y", color="#e8e8e8")
    ax.set_axisbelow(True)
    n_columns = 2 if is_narrow(ax) else 3 if ax.figure.bbox.width < 8 * ax.figure.dpi else 5
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=n_columns, frameon=False)
    return ax


def column_drift(
    steps: Sequence[StepReport],
    names: Names = None,
    *,
    max_columns: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of how far each column is from the source at each step, the furthest on top.

    Past `max_columns`, the last row has the furthest of all the others. Past 200 steps, a cell has
    the furthest of several. A step with no figures is grey.
    """
    if max_columns < 1:
        raise ValueError(f"max_columns must be 1 or more, not {max_columns}.")
    ax = _over_time(ax, steps, names)
    rows, distances = _furthest_columns(steps, max_columns)
    if not rows:
        raise ValueError("None of these steps has a column_drift to draw.")
    starts = np.arange(0, len(steps), -(-len(steps) // MAX_MAP_STEPS))
    cells = np.fmax.reduceat(distances, starts, axis=1)
    furthest = np.fmax.reduce(cells, axis=None)
    top = float(np.clip(furthest, *MAP_TOP))
    colours = mpl.colormaps["Purples"].with_extremes(bad="#d4d4d4")
    edges = np.append(starts, len(steps)) - 0.5, np.arange(len(rows) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=top, rasterized=True)
    if len(steps) <= MAX_WRITTEN_STEPS / (2 if is_narrow(ax) else 1):
        _write_cells(ax, cells, top)
    ax.set_yticks(range(len(rows)), [plain(row, 20 if is_narrow(ax) else 26) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(
        mesh,
        ax=ax,
        location="top",
        aspect=50,
        shrink=0.9 if is_narrow(ax) else 0.6,
        fraction=0.2,
        pad=0.15 * ax.figure.dpi / ax.bbox.height,
        ticks=MaxNLocator(6, steps=[1, 2, 5, 10]),
        label="Standard deviations from the source",
        extend="max" if furthest > top else "neither",
    )
    return ax


def drift(steps: Sequence[StepReport], names: Names = None, *, ax: Axes | None = None) -> Axes:
    """How far each step moved, in the source's standard deviations."""
    ax = _over_time(ax, steps, names)
    colours = [STATUS_COLOURS["uncertain"] if s.status == "uncertain" else SLATE for s in steps]
    ax.bar(range(len(steps)), [step.drift for step in steps], 0.7, color=colours)
    ax.set(ylabel="Drift", ylim=(0, None))
    return ax


def health(steps: Sequence[StepReport], names: Names = None, *, ax: Axes | None = None) -> Axes:
    """The status of each step."""
    ax, levels = _over_time(ax, steps, names), list(STATUS_COLOURS)
    heights = [levels.index(step.status) for step in steps]
    ax.plot(heights, color="#cccccc", drawstyle="steps-mid", zorder=1)
    ax.scatter(range(len(steps)), heights, s=30, c=[STATUS_COLOURS[s.status] for s in steps])
    ax.set(yticks=range(len(levels)), yticklabels=levels, ylim=(-0.5, len(levels) - 0.5))
    return ax


def class_shares(
    steps: Sequence[StepReport],
    classes: ArrayLike,
    names: Names = None,
    *,
    colours: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The estimated share of each of `classes`, which is ``model.classes_``, in each batch."""
    ax, classes = _over_time(ax, steps, names), np.asarray(classes)
    shares = np.reshape([step.class_shares for step in steps], (len(steps), len(classes)))
    edges = np.repeat(np.arange(len(steps) + 1) - 0.5, 2)[1:-1]
    colours = class_colours(len(classes)) if colours is None else colours
    layers = ax.stackplot(edges, np.repeat(shares, 2, axis=0).T, colors=colours)
    ax.set(ylabel="Class shares", ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, layers[::-1], classes[::-1])
    return ax


def _over_time(ax: Axes | None, steps: Sequence[StepReport], names: Names) -> Axes:
    ax, names = or_new(ax), step_names(steps, names)
    ax.spines[["top", "right"]].set_visible(False)
    room = max(1, (26 if is_narrow(ax) else 60) // (max(map(len, names), default=0) + 2))
    ticks = MaxNLocator(room, integer=True, min_n_ticks=1).tick_values(0, max(1, len(steps) - 1))
    shown = [int(tick) for tick in ticks if 0 <= tick < len(steps)]
    ax.set_xticks(shown, [plain(names[tick]) for tick in shown])
    ax.set_xlim(-0.5, max(1, len(steps)) - 0.5)
    return ax


def _furthest_columns(steps: Sequence[StepReport], limit: int) -> tuple[list[Any], NDArray]:
    """The names of the map's rows, and their distances at each step."""
    columns = list(dict.fromkeys(column for step in steps for column in step.column_drift))
    distances = np.abs([[s.column_drift.get(column, np.nan) for s in steps] for column in columns])
    if not columns:
        return [], distances
    order = np.argsort(-np.nan_to_num(distances).max(axis=1), kind="stable")
    rows = [f"column {c}" if isinstance(c, int) else c for c in (columns[n] for n in order)]
    if len(rows) > limit + 1:
        rows[limit:] = [f"{len(rows) - limit:,} others"]
    return rows, np.fmax.reduceat(distances[order], np.arange(len(rows)))


def _write_cells(ax: Axes, cells: NDArray, top: float) -> None:
    for row, step in np.argwhere(~np.isnan(cells)):
        value = cells[row, step]
        text = f"{value:.1f}" if value < 99.95 else ">99"
        colour = "white" if value > 0.6 * top else INK
        ax.text(step, row, text, color=colour, fontsize="small", ha="center", va="center")
