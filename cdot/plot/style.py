"""The colours, names and legends that the pictures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from ..tracking import StepReport

Names = Sequence[str] | None

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"]
STATUS_COLOURS = {"uncertain": "#d7191c", "skipped": "#8c8c8c", "ok": "#1b7837"}
INK, SLATE = "#222222", "#708090"
MAX_LEGEND = 20
NARROW_INCHES = 6


def class_colours(n: int) -> list:
    """The colours that the pictures give to `n` sorted classes."""
    if n <= len(PALETTE):
        return PALETTE[:n]
    return list(mpl.colormaps["tab10" if n <= 10 else "turbo"](np.linspace(0.01, 0.99, n)))


def or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax


def step_names(steps: Sequence[StepReport], names: Names) -> list[str]:
    if names is not None and len(names) != len(steps):
        raise ValueError(f"There are {len(names)} names for {len(steps)} steps.")
    return [f"step {step.step}" for step in steps] if names is None else list(map(str, names))


def is_narrow(ax: Axes) -> bool:
    return ax.figure.bbox.width < NARROW_INCHES * ax.figure.dpi


def add_legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any]) -> None:
    if len(handles) <= MAX_LEGEND:
        texts = [plain(name, 12 if is_narrow(ax) else 30) for name in names]
        draw_legend(ax, handles, texts, loc="center left", bbox_to_anchor=(1, 0.5))


def draw_legend(owner: Any, handles: Sequence[Any], texts: Sequence[str], **place: Any) -> None:
    """Before 3.10, matplotlib drops an entry that is given a text with a leading underscore."""
    legend = owner.legend(handles, [" "] * len(texts), frameon=False, **place)
    for entry, text in zip(legend.get_texts(), texts, strict=False):
        entry.set_text(text)


def plain(name: Any, length: int = 30) -> str:
    """Short, and safe from matplotlib, which reads $...$ as a formula."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    if len(text) > length:  # names often differ only at their ends
        text = f"{text[: length - 1 - length // 3]}…{text[-(length // 3) :]}"
    return text.replace("$", r"\$")
