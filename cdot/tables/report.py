"""The report: one HTML page, with no scripts and nothing to fetch."""

import base64
import io
import warnings
from collections.abc import Iterable
from html import escape

import matplotlib as mpl
from matplotlib.figure import Figure

from .. import __version__, plot
from .following import Scene
from .state import State
from .summary import Summary

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .25rem }
p { margin: .3rem 0 } img { width: 100% } .quiet, .source, .skipped { color: #666 }
.verdict { padding: .6rem 1rem; border-left: 4px solid #1b7837; background: #f1f8f2 }
.verdict.doubt { border-color: #d7191c; background: #fdf1f1 }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #e3e3e3; text-align: left;
         white-space: nowrap; font-variant-numeric: tabular-nums }
tr > :nth-child(n+3) { text-align: right }
.ok { color: #1b7837 } .uncertain { color: #d7191c; font-weight: 600 }
"""
CAPTIONS = {
    "Where the classes went": "Colour is the labelled source, carried to each period, and black is "
    "the period's own rows. While the track holds, the black lies on the colour. More than two "
    "features are projected on one plane.",
    "Over time": "Drift is each period's move, as a share of the source's spread. An uncertain "
    "track stays so until labels settle it.",
}


def page(summary: Summary, state: State, scenes: list[Scene]) -> str:
    title = escape(summary.options.table.name)
    verdict = [summary.headline, *summary.concerns, *summary.advice]
    body = [
        f"<h1>{title}</h1>",
        f'<div class="verdict{" doubt" * summary.is_uncertain}">{_paragraphs(verdict)}</div>',
    ]
    figures = [_scenes(scenes), *([_history(state)] if state.model.history_ else [])]
    for (heading, caption), figure in zip(CAPTIONS.items(), figures, strict=False):
        body += [f'<h2>{heading}</h2><p class="quiet">{caption}</p>', _image(figure, heading)]
    body += [
        '<h2>Periods</h2><p class="quiet">With the share of rows given to each class.</p>',
        f'<div class="scroll">{_table(summary)}</div>',
        f"<h2>What was read</h2>{_paragraphs(summary.inputs + summary.notes)}",
        f'<p class="quiet">Written by cdot {__version__}.</p>',
    ]
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}: cdot</title><style>{STYLE}</style>',
    ]
    return "\n".join([*head, "<body>", *body, "</body></html>\n"])


def _paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def _table(summary: Summary) -> str:
    rows = ["".join(f"<th>{escape(header)}</th>" for header in summary.headers)]
    for line in summary.lines:
        name, status = escape(line.name), escape(line.status)
        figures = "".join(f"<td>{figure}</td>" for figure in summary.figures(line))
        rows.append(f'<td>{name}</td><td class="{status}">{status}</td>{figures}')
    return "<table>" + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _scenes(scenes: list[Scene]) -> Figure:
    n_rows = 1 if len(scenes) <= 4 else 2
    n_columns = -(-len(scenes) // n_rows)
    figure = Figure(figsize=(10, n_rows * min(4, 9 / n_columns)), layout="constrained")
    axes = [figure.add_subplot(n_rows, n_columns, n + 1) for n in range(len(scenes))]
    names, mapped, labels, batches = zip(*scenes, strict=True)
    plot.panels(mapped, labels[0], batches, names, axes)
    return figure


def _history(state: State) -> Figure:
    steps, names = state.model.history_, state.names[1:]
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[2, 1, 3])
    plot.drift(steps, names, ax=top)
    plot.health(steps, names, ax=middle)
    plot.class_shares(steps, state.model.classes_, names, ax=bottom)
    return figure


def _image(figure: Figure, description: str) -> str:
    """SVG whose text the browser sets, so that labels in any script show."""
    svg = io.BytesIO()
    settings = mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cdot"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'
