"""Pictures of what a deep method has learned. Each function returns a matplotlib figure.

For accuracy by domain and the matrix R, see `cdot.benchmark.plot_accuracy` and `plot_matrices`.
"""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from sklearn.manifold import TSNE

from .estimator import MIN_BATCH_ROWS, Locating, SourceOnly
from .meta.estimator import PCAda

MAX_POINTS = 1500


def masks(model: PCAda, domains: Mapping[str, NDArray], batches: int = 4) -> Figure:
    """The attention mask of several separate batches of each domain (the paper's Figure 5).

    Vertical stripes within a band mean that the batches of one domain agree.
    """
    probe = deepcopy(model)
    rows = [
        probe.locate(X[part]).mask_
        for name, X in domains.items()
        for part in _parts(name, len(X), batches)
    ]
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(domains)), layout="constrained")
    axes = figure.add_subplot()
    colours = ListedColormap(["#1f3b63", "#eef2f7"])
    axes.imshow(rows, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    starts = batches * np.arange(len(domains)) - 0.5
    axes.hlines(starts[1:], -0.5, len(rows[0]) - 0.5, color="grey", linewidth=0.6)
    axes.set_yticks(starts + batches / 2, list(domains), parse_math=False)
    axes.set(xlabel="Channel (dark where closed)", ylabel=f"Domain ({batches} batches each)")
    return figure


def features(models: Mapping[str, SourceOnly], domains: Mapping[str, NDArray]) -> Figure:
    """Each model's features in two dimensions by t-SNE, coloured by time (the paper's Figure 4)."""
    samples = [X[: max(MAX_POINTS // len(domains), MIN_BATCH_ROWS)] for X in domains.values()]
    times = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    # In time order, the last domain would be drawn over the others.
    order = np.random.default_rng(0).permutation(len(times))
    colours = colormaps["viridis_r"].resampled(len(domains))
    figure = Figure(figsize=(3.3 * len(models) + 0.9, 3.5), layout="constrained")
    panels = figure.subplots(1, len(models), squeeze=False)[0]
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        hidden = np.concatenate([_features_in_place(model, sample) for sample in samples])
        points = TSNE(perplexity=min(30, len(hidden) / 4), random_state=0).fit_transform(hidden)
        dots = axes.scatter(*points[order].T, c=times[order], s=5, cmap=colours)
        dots.set_clim(-0.5, len(domains) - 0.5)
        axes.set_title(name, parse_math=False)
        axes.set(xticks=[], yticks=[])
    stride = -(-len(domains) // 10)
    bar = figure.colorbar(dots, ax=list(panels), label="Domain")
    bar.set_ticks(range(0, len(domains), stride), labels=list(domains)[::stride], parse_math=False)
    return figure


def sensitivity(accuracies: Mapping[float, ArrayLike], parameter: str = "Margin") -> Figure:
    """Accuracy, from 0 to 1 and one a seed, at each value of a parameter (the paper's Figure 3)."""
    values, by_seed = list(accuracies), 100 * np.array(list(accuracies.values()), dtype=float)
    by_seed = by_seed.reshape(len(values), -1)
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.add_subplot()
    seeds = axes.plot(values, by_seed, color="silver", linewidth=1)
    (mean,) = axes.plot(values, by_seed.mean(axis=1), "o-")
    axes.legend([mean, seeds[0]], ["mean", "one seed"], frameon=False)
    axes.set(xlabel=parameter, ylabel="Online accuracy (%)", xticks=values)
    axes.margins(y=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _parts(name: str, n_rows: int, batches: int) -> list[slice]:
    size = n_rows // batches
    if size < MIN_BATCH_ROWS:
        raise ValueError(f"Domain {name!r} has {n_rows} rows, too few for {batches} batches.")
    return [slice(i * size, (i + 1) * size) for i in range(batches)]


def _features_in_place(model: SourceOnly, X: ArrayLike) -> NDArray:
    return (deepcopy(model).locate(X) if isinstance(model, Locating) else model).transform(X)
