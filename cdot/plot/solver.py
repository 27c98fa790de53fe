"""One solve: its plan, and how it converged."""

from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from ..transport import Solution
from .projection import as_points, view
from .style import add_legend, class_colours, or_new
from .track import tracked

MAX_LINKS = 2000


def plan(
    solution: Solution,
    source: ArrayLike,
    target: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The plan's heaviest links between the two clouds: the more mass, the darker."""
    source, target, mass = as_points(source), as_points(target), as_points(solution.plan)
    known = np.zeros(len(source)) if labels is None else np.asarray(labels)
    mapped = source if solution.mapped is None else as_points(solution.mapped)
    project = view([source, mapped], known)
    ax = tracked(source, known, target, project=project, legend=labels is not None, ax=ax)
    count = min(MAX_LINKS, mass.size, 2 * sum(mass.shape))
    rows, columns = np.unravel_index(np.argpartition(mass, -count, None)[-count:], mass.shape)
    classes, codes = np.unique(known, return_inverse=True)
    colours = mpl.colors.to_rgba_array(class_colours(len(classes)))[codes[rows]]
    colours[:, 3] = 0.6 * mass[rows, columns] / mass.max()
    ends = np.stack([project(source[rows]), project(target[columns])], axis=1)
    ax.add_collection(LineCollection(list(ends), colors=colours, linewidths=0.7, zorder=0))
    return ax


def convergence(solutions: Solution | Mapping[str, Solution], *, ax: Axes | None = None) -> Axes:
    """The residual after each iteration against time, for one solution or for several by name."""
    ax = or_new(ax)
    named = solutions if isinstance(solutions, Mapping) else {"": solutions}
    traces = zip(named.values(), class_colours(len(named)), strict=True)
    lines = [
        ax.semilogy(1e3 * solution.trace.seconds, solution.trace.residual, ".-", color=colour)[0]
        for solution, colour in traces
    ]
    ax.set(xlabel="Milliseconds", ylabel="Residual", xlim=(0, None))
    if isinstance(solutions, Mapping):
        add_legend(ax, lines, list(named))
    return ax
