"""The chart of a fleet's devices, from the lowest estimated accuracy to the highest."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..plot.style import INK, PALETTE, SLATE, STATUS_COLOURS, plain
from .figures import embed

NAMED, SMALL_DOTS = 20, 100
# Past this many, the dots are one picture, which keeps the page small.
MAX_SHAPES = 500


def ranking_chart(devices: pd.DataFrame) -> Markup:
    """`devices` are in order, each with `status`, `estimated_accuracy` and `unadapted_accuracy`.

    A true `accuracy` is drawn too, if they have one.
    """
    description = "Each device's accuracy, from the lowest estimate to the highest"
    return embed(_figure(devices, 9), description, narrow=_figure(devices, 4.5))


def _figure(devices: pd.DataFrame, width: float) -> Figure:
    figure = Figure((width, 3.4), layout="constrained")
    ax, ranks = figure.subplots(), np.arange(1, len(devices) + 1)
    estimates = devices["estimated_accuracy"]
    series = {
        "not adapted": (devices["unadapted_accuracy"], SLATE, "x"),
        "adapted, true": (devices.get("accuracy"), INK, "+"),
        "adapted, estimated": (estimates, PALETTE[0], "o"),
        "uncertain": (
            estimates.where(devices["status"] == "uncertain"),
            STATUS_COLOURS["uncertain"],
            "o",
        ),
    }
    size, is_dense = 6 if len(ranks) <= SMALL_DOTS else 2.5, len(ranks) > MAX_SHAPES
    for name, (values, colour, marker) in series.items():
        if values is not None and values.notna().any():
            ax.plot(ranks, values, marker, color=colour, ms=size, label=name, rasterized=is_dense)
    if len(ranks) <= NAMED:
        names = [plain(name, 14) for name in devices.index]
        ax.set_xticks(ranks, names, rotation=45, ha="right", rotation_mode="anchor")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.set_xlabel("Devices, from the lowest estimate")
    ax.set(ylabel="Accuracy", ylim=(max(min(ax.get_ylim()[0], 0.8), -0.02), 1.02), axisbelow=True)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="y", color="#e8e8e8")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(
        loc="outside upper center", ncols=int(width // 2), frameon=False, markerscale=6 / size
    )
    return figure
