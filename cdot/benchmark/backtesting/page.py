"""The back-test's HTML report."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cdot.pages import embed, render
from cdot.pages.ranking import ranking_chart
from cdot.plot.style import INK, PALETTE, SLATE, STATUS_COLOURS, is_narrow, plain

from .fleets import FleetBacktestResult
from .methods import FEW_LABELS, RETRAINING, STANDARDISING, TRACKING, UNADAPTED
from .metrics import METRICS
from .result import BacktestResult

LINES = {
    UNADAPTED: (SLATE, "--"),
    STANDARDISING: (PALETTE[1], "-"),
    TRACKING: (PALETTE[0], "-"),
    FEW_LABELS: (PALETTE[2], "-."),
    RETRAINING: (PALETTE[3], ":"),
}
MAX_MARKERS = 30


def page(result: BacktestResult, title: str) -> str:
    table, metric = result.table, METRICS[result.metric]
    by_method = {name: rows.reset_index() for name, rows in table.groupby("method", sort=False)}
    tracked = by_method[TRACKING]
    scores = pd.DataFrame({name: rows[result.metric] for name, rows in by_method.items()})
    checked = tracked.dropna(subset=["accuracy", "estimated_accuracy"])
    covered = checked["accuracy"].between(checked["estimate_low"], checked["estimate_high"])
    return render(
        "backtest.html",
        **_context(result, title),
        periods=list(zip(tracked.itertuples(), scores.to_numpy().tolist(), strict=True)),
        n_rows=tracked["rows"].sum(),
        n_checked=len(checked),
        n_covered=covered.sum(),
        scores_chart=_chart(_draw_scores, scores, tracked["period"], metric),
        estimates_chart=_chart(_draw_estimates, tracked, tracked["period"], "accuracy"),
    )


def fleet_page(result: FleetBacktestResult, title: str) -> str:
    return render(
        "fleet_backtest.html",
        **_context(result, title),
        chart=ranking_chart(result.devices.loc[result.devices.index.isin(result.results)]),
        device_cells=result.device_cells(),
        n_checked=result.table["estimated_accuracy"].count(),
    )


def _context(result: BacktestResult, title: str) -> dict[str, Any]:
    return {
        "title": title,
        "result": result,
        "metric": METRICS[result.metric],
        "summary": result.summary.to_dict("index"),
        "cells": result.cells(),
    }


def _chart(
    draw: Callable[[Axes, pd.DataFrame], None], data: pd.DataFrame, periods: pd.Series, metric: str
) -> Markup:
    figures = Figure((9, 3.6), layout="constrained"), Figure((4.5, 3.8), layout="constrained")
    for figure in figures:
        ax, names = figure.subplots(), periods.map(plain)
        draw(ax, data)
        room = max(1, (36 if is_narrow(ax) else 85) // (names.str.len().max() + 2))
        shown = names.iloc[:: -(-len(names) // room)]
        ax.set_xticks(shown.index, shown)
        low = min(ax.get_ylim()[0], 0.8)
        ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(max(low, -0.01), 1.01))
        ax.set(xlabel="Period", ylabel=metric.capitalize(), axisbelow=True)
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.grid(axis="y", color="#e8e8e8")
        ax.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=2 if is_narrow(ax) else 5, frameon=False)
    return embed(figures[0], f"A chart of {metric} in each period", figures[1])


def _draw_scores(ax: Axes, scores: pd.DataFrame) -> None:
    for name, column in scores.items():
        colour, style = LINES[name]
        size, layer = _marker_size(column), 2 + (name == TRACKING)
        ax.plot(column, f"{style}o", color=colour, label=name, ms=size, zorder=layer)


def _draw_estimates(ax: Axes, rows: pd.DataFrame) -> None:
    size, estimates = _marker_size(rows), rows["estimated_accuracy"]
    ax.plot(rows["accuracy"], "-o", color=INK, ms=size, label="true", zorder=3)
    ax.plot(estimates, "--o", color=PALETTE[0], ms=size, label="estimated")
    low, width = rows["estimate_low"], rows["estimate_high"] - rows["estimate_low"]
    bars = ax.bar(rows.index, width, 1, low, color=PALETTE[0], alpha=0.18, label="90% interval")
    for bar in bars:
        bar.sticky_edges.y.clear()
    if len(uncertain := estimates[rows["status"] == "uncertain"]):
        colour = STATUS_COLOURS["uncertain"]
        ax.plot(uncertain, "o", color=colour, ms=size + 3, label="called uncertain", zorder=4)


def _marker_size(periods: pd.Series | pd.DataFrame) -> float:
    return 4 if len(periods) <= MAX_MARKERS else 1.5
