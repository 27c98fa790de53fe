"""Watch cdot follow two streams that rotate, and leave the model alone on a third."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cdot

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from rich.table import Table

    from cdot.datasets import Domain, Stream

RIGHT, WRONG, GREY, BLUE, ORANGE = "#1b7837", "#d7191c", "#8c8c8c", "#0072b2", "#e69f00"
GALLERY_ROWS, GALLERY_COLUMNS, CELL = 4, 4, 13
UNADAPTED, STANDARDISING, ADAPTED = "No adaptation", "Standardising", "CDOT"
TITLES = {
    "moons": "Rotating moons: adapt",
    "digits": "Rotating digits: adapt",
    "seasons": "A new season, the same rule: leave the model alone",
}
INTRODUCTION = """\
Only the first batch of each stream has labels. The moons and the digits then rotate.
In "seasons" the inputs move by two standard deviations (sd) while the labelling rule
holds. That is covariate shift, and the right answer is to leave the model alone.
"Standardising" gives each batch the first one's means and spreads.
"""


class Track(NamedTuple):
    """How one model fared along a stream."""

    accuracies: list[float]
    labels: list[np.ndarray]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("cdot-demo.png"), help="the picture (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the data (default: 0)")


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    from cdot.datasets import digits, moons

    if args.seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {args.seed}.")
    if not args.out.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {args.out.parent} for the picture.")
    console = Console(highlight=False, markup=False)
    with console.status("Following three drifting streams"):
        streams = [
            moons(random_state=args.seed),
            digits(random_state=args.seed),
            _seasons(args.seed),
        ]
        results = {stream: _follow(stream) for stream in streams}
    console.print(INTRODUCTION, soft_wrap=True)
    console.print(_table(results))
    console.print(_changed_labels(results[streams[-1]]))
    picture = args.out if args.out.suffix else args.out.with_suffix(".png")
    _draw(results, picture)
    console.print(f"\nPicture: {picture}", soft_wrap=True)


def _seasons(seed: int) -> Stream:
    """A Gaussian cloud that slides across a fixed boundary, 0.2 standard deviations a step."""
    import numpy as np

    from cdot.datasets import from_batches

    rng, batches = np.random.default_rng(seed), []
    for step in range(11):
        X = rng.normal((0.2 * step, 0), size=(300, 2))
        batches.append((f"{0.2 * step:.1f} sd", X, (X @ (0.8, 1) > 0.8).astype(int)))
    return from_batches("seasons", batches, random_state=rng)


def _follow(stream: Stream) -> dict[str, Track]:
    from sklearn.preprocessing import StandardScaler

    model, source = cdot.CDOT().fit(stream.X, stream.y), StandardScaler().fit(stream.X)
    standardised = (
        source.inverse_transform(StandardScaler().fit(d.X).transform(d.X_test))
        for d in stream.domains
    )
    predictions = {
        UNADAPTED: [model.predict(d.X_test) for d in stream.domains],
        STANDARDISING: [model.predict(X) for X in standardised],
    }
    # The demo has the true accuracy to show, and no labels to ask for.
    with warnings.catch_warnings(action="ignore", category=cdot.TrackingWarning):
        predictions[ADAPTED] = [model.adapt(d.X).predict(d.X_test) for d in stream.domains]
    return {name: Track(_accuracies(stream, got), got) for name, got in predictions.items()}


def _changed_labels(tracks: dict[str, Track]) -> str:
    import numpy as np

    changed = np.hstack(tracks[UNADAPTED].labels) != np.hstack(tracks[ADAPTED].labels)
    return f'In "seasons", CDOT changed {changed.sum():,} of {len(changed):,} predictions.'


def _accuracies(stream: Stream, predictions: list[np.ndarray]) -> list[float]:
    pairs = zip(stream.domains, predictions, strict=True)
    return [100 * (labels == domain.y_test).mean() for domain, labels in pairs]


def _table(results: dict[Stream, dict[str, Track]]) -> Table:
    from rich import box
    from rich.table import Table

    table = Table("Stream", box=box.SIMPLE_HEAD, show_edge=False)
    for header in ["Moved by", UNADAPTED, STANDARDISING, ADAPTED]:
        table.add_column(header, justify="right")
    for stream, tracks in results.items():
        for step in range(1, len(stream.domains), 2):
            scores = (f"{track.accuracies[step]:.1f}%" for track in tracks.values())
            table.add_row(stream.name if step == 1 else "", stream.domains[step].name, *scores)
        means = (f"{sum(track.accuracies) / len(stream.domains):.1f}%" for track in tracks.values())
        table.add_row("", "all steps", *means, style="bold", end_section=True)
    return table


def _draw(results: dict[Stream, dict[str, Track]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 5.6), layout="constrained")
    columns = figure.subfigures(1, len(results), wspace=0.06, squeeze=False).flat
    for column, (stream, tracks) in zip(columns, results.items(), strict=True):
        column.suptitle(TITLES[stream.name], fontweight="bold", fontsize="medium")
        grid = column.subplot_mosaic([[UNADAPTED, ADAPTED], ["curves", "curves"]])
        draw_labels = _draw_digits if stream.name == "digits" else _draw_points
        last = stream.domains[-1]
        for name in UNADAPTED, ADAPTED:
            draw_labels(grid[name], last, tracks[name].labels[-1])
            title = f"{name}\n{tracks[name].accuracies[-1]:.0f}% right at {last.name}"
            grid[name].set_title(title, fontsize="medium")
            grid[name].set_axis_off()
        _draw_curves(grid["curves"], stream, tracks)
    # Only the last panel has room for it.
    grid["curves"].legend(loc="lower left", frameon=False)
    figure.savefig(path, dpi=110)


def _draw_points(axes: Axes, domain: Domain, labels: np.ndarray) -> None:
    (x, y), wrong = domain.X_test.T, labels != domain.y_test
    for label, colour in enumerate([BLUE, ORANGE]):
        shown = ~wrong & (labels == label)
        axes.scatter(x[shown], y[shown], s=9, color=colour, linewidths=0)
    axes.scatter(x[wrong], y[wrong], s=12, color=WRONG, marker="x", lw=0.8, label="wrong")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0.04), frameon=False, handletextpad=0)
    axes.set_aspect("equal", adjustable="datalim")


def _draw_digits(axes: Axes, domain: Domain, labels: np.ndarray) -> None:
    for i in range(GALLERY_ROWS * GALLERY_COLUMNS):
        top, left = (CELL * index for index in divmod(i, GALLERY_COLUMNS))
        image = domain.X_test[i].reshape(8, 8)
        axes.imshow(image, cmap="gray_r", extent=(left, left + 8, top + 8, top))
        right = labels[i] == domain.y_test[i]
        caption, colour = (f"{labels[i]} ✓", RIGHT) if right else (f"{labels[i]} ✗", WRONG)
        axes.text(left + 4, top + 8.6, caption, color=colour, ha="center", va="top")
    axes.set(xlim=(-2, CELL * GALLERY_COLUMNS - 2), ylim=(CELL * GALLERY_ROWS, -1), aspect="auto")


def _draw_curves(axes: Axes, stream: Stream, tracks: dict[str, Track]) -> None:
    steps = range(len(stream.domains))
    # The first line is wide, so that it shows where another lies on it.
    axes.plot(steps, tracks[UNADAPTED].accuracies, color=GREY, lw=6, alpha=0.5, label=UNADAPTED)
    axes.plot(steps, tracks[STANDARDISING].accuracies, "--", color=ORANGE, label=STANDARDISING)
    axes.plot(steps, tracks[ADAPTED].accuracies, "o-", color=BLUE, markersize=4, label=ADAPTED)
    axes.set_xticks(steps[1::2], [domain.name for domain in stream.domains[1::2]])
    axes.set(xlabel="Moved by", ylabel="Accuracy (%)", ylim=(0, 104))
    axes.spines[["top", "right"]].set_visible(False)
