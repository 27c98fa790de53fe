"""Where the tracked source lies, beside the batches."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from ..tracking import SequenceResult
from .projection import View, as_points, axis_names, flat, labels_of_each, limits, sample, view
from .style import INK, Names, add_legend, class_colours, or_new, plain, step_names


def tracked(
    mapped: ArrayLike,
    labels: ArrayLike,
    X: ArrayLike | None = None,
    *,
    project: View | None = None,
    legend: bool = True,
    classes: ArrayLike | None = None,
    columns: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """The tracked source, coloured by class, under the batch `X` in black.

    `classes` fixes the colours, where `labels` lack some. The names of the `columns`, if given,
    label the axes.
    """
    ax, labels = or_new(ax), np.asarray(labels)
    project = project or view([mapped], labels)
    classes = np.unique(labels if classes is None else classes)
    (x, y), codes = project(sample(as_points(mapped))).T, np.searchsorted(classes, sample(labels))
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    handles = [
        ax.scatter(x[codes == code], y[codes == code], s=22, color=colour, alpha=0.55, **dots)
        for code, colour in enumerate(class_colours(len(classes)))
    ]
    if X is not None:
        x, y = project(sample(as_points(X))).T
        handles.append(ax.scatter(x, y, s=4, color=INK, **dots))
    if project is not flat:
        ax.set(xticks=[], yticks=[])
    if columns is not None:
        across, up = axis_names(project, columns)
        ax.set(xlabel=across, ylabel=up)
    if legend:
        add_legend(ax, handles, [*classes, "batch"][: len(handles)])
    return ax


def sequence(
    result: SequenceResult,
    targets: Sequence[ArrayLike],
    names: Names = None,
    *,
    columns: Names = None,
    axes: Iterable[Axes] | None = None,
) -> NDArray:
    """`tracked` at evenly spaced steps, one on each of `axes`, all to one scale."""
    if axes is None:
        import matplotlib.pyplot as plt

        n = min(5, len(targets))
        axes = plt.subplots(1, n, figsize=(2.5 * n + 1, 2.8), layout="constrained")[1]
    grid = np.array(axes, dtype=object, ndmin=1)
    steps = np.linspace(len(targets) - 1, 0, grid.size).round().astype(int)[::-1]
    mapped, batches = ([source[step] for step in steps] for source in (result.mapped, targets))
    titles = [step_names(result.steps, names)[step] for step in steps]
    panels(mapped, result.mapped_labels, batches, titles, list(grid.flat), columns=columns)
    return grid


def panels(
    mapped: Sequence[ArrayLike],
    labels: ArrayLike,
    batches: Sequence[ArrayLike],
    titles: Sequence[str],
    axes: Sequence[Axes],
    *,
    columns: Names = None,
) -> Sequence[Axes]:
    """`sequence`, for a loop of your own that has kept ``model.mapped_`` at some steps.

    The names of the `columns`, if given, label the figure's axes.
    """
    project = view(mapped, labels)
    shared = limits(project, [*mapped, *batches])
    each = labels_of_each(labels, len(mapped))
    classes = np.concatenate(each)
    for ax, cloud, own, X, title in zip(axes, mapped, each, batches, titles, strict=True):
        tracked(cloud, own, X, project=project, legend=ax is axes[-1], classes=classes, ax=ax)
        ax.set(title=plain(title), **shared)
        if columns is None:
            ax.set(xticks=[], yticks=[])
    if columns is not None:
        across, up = axis_names(project, columns)
        axes[0].figure.supxlabel(across, fontsize="medium")
        axes[0].figure.supylabel(up, fontsize="medium")
    return axes


def animate(
    result: SequenceResult,
    targets: Sequence[ArrayLike],
    names: Names = None,
    *,
    interval: int = 400,
    ax: Axes | None = None,
) -> FuncAnimation:
    """`tracked` at every step, `interval` ms apart. Write it with ``.save("track.gif")``."""
    canvas, titles = or_new(ax), step_names(result.steps, names)
    some = np.unique(np.linspace(0, len(targets) - 1, 20).astype(int))
    clouds = [result.mapped[step] for step in some]
    project = view(clouds, result.mapped_labels)
    shared = limits(project, clouds + [targets[step] for step in some])

    def draw(step: int) -> list:
        canvas.clear()
        tracked(
            result.mapped[step], result.mapped_labels, targets[step], project=project, ax=canvas
        )
        canvas.set(title=f"{plain(titles[step])}: {result.steps[step].status}", **shared)
        return []

    figure: Any = canvas.figure
    return FuncAnimation(figure, draw, len(targets), interval=interval)
