"""The pages that `cdot adapt --report` writes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from .. import plot
from ..pages import embed, render
from ..pages.ranking import ranking_chart
from ..plot.style import draw_legend
from .adaptation import PeriodSample
from .findings import percent, span
from .fleet_summary import HEADERS, FleetSummary
from .summary import Summary

WIDE, NARROW = 9.0, 4.5
MAP_COLUMNS, TABLE_LINES = 15, 60


def page(summary: Summary, samples: list[PeriodSample]) -> str:
    steps = summary.adapted[0]
    has_estimates = any(step.estimated_accuracy is not None for step in steps)
    has_columns = any(step.column_drift for step in steps)
    charts = {
        "accuracy": has_estimates and _chart(partial(_accuracy, summary), "Accuracy over time"),
        "columns": has_columns and _chart(partial(_columns, summary), "Drift by column and period"),
        "track": _chart(partial(_track, samples, summary.features), "Where the classes went"),
        "shares": _chart(partial(_shares, summary), "Class shares over time"),
    }
    lines = summary.history[-TABLE_LINES:]
    return render(
        "adapt.html", summary=summary, charts=charts, lines=lines, percent=percent, span=span
    )


def fleet_page(summary: FleetSummary) -> str:
    return render(
        "fleet.html",
        summary=summary,
        chart=ranking_chart(summary.succeeded),
        headers=HEADERS,
        device_summaries=[
            (name, summary.device_summaries[name]) for name in summary.succeeded.index
        ],
        uncertain=[(name, summary.device_summaries[name]) for name in summary.uncertain],
    )


def _chart(draw: Callable[[float], Figure], description: str) -> Markup:
    return embed(draw(WIDE), description, narrow=draw(NARROW))


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _accuracy(summary: Summary, width: float) -> Figure:
    figure = _figure(width, 3.3)
    plot.accuracy(*summary.adapted, source_accuracy=summary.source_accuracy, ax=figure.subplots())
    return figure


def _columns(summary: Summary, width: float) -> Figure:
    figure = _figure(width, 1.3 + 0.24 * min(len(summary.features), MAP_COLUMNS + 1))
    plot.column_drift(*summary.adapted, max_columns=MAP_COLUMNS, ax=figure.subplots())
    return figure


def _track(samples: list[PeriodSample], features: list[str], width: float) -> Figure:
    if width == NARROW and len(samples) > 4:
        samples = [samples[n * (len(samples) - 1) // 3] for n in range(4)]
    n_rows = 1 if len(samples) <= width // 2 else 2
    n_columns = -(-len(samples) // n_rows)
    figure = _figure(width, 1.2 + n_rows * min(3, (width - 1) / n_columns))
    grid = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
    for spare in grid.flat[len(samples) :]:
        spare.remove()
    names, mapped, labels, batches = zip(*samples, strict=True)
    axes = list(grid.flat[: len(samples)])
    plot.panels(mapped, labels, batches, names, axes, columns=features)
    # Beside the last panel, a long legend would squeeze them all.
    if legend := axes[-1].get_legend():
        texts = [text.get_text() for text in legend.get_texts()]
        per_row = max(1, int(11 * width / (max(map(len, texts)) + 8)))
        figure.set_figheight(figure.get_figheight() + 0.22 * ((len(texts) - 1) // per_row))
        handles: list[Any] = legend.legend_handles
        draw_legend(figure, handles, texts, loc="outside upper center", ncols=per_row)
        legend.remove()
    return figure


def _shares(summary: Summary, width: float) -> Figure:
    names, steps, _ = zip(*summary.history, strict=True)
    figure = _figure(width, 2.6)
    # Each class keeps the colour that it has in the track.
    own = dict(
        zip(map(str, summary.classes), plot.class_colours(len(summary.classes)), strict=True)
    )
    colours = [own.get(name, "#d4d4d4") for name in summary.share_names]
    plot.class_shares(steps, summary.share_names, names, colours=colours, ax=figure.subplots())
    return figure
