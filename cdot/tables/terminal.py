"""The progress bar and the summary."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from ..fleet.devices import shortened
from . import fleet_summary
from .findings import percent
from .fleet_summary import FleetSummary
from .options import Progress
from .summary import Summary

STYLES = {"source": "dim", "ok": "green", "uncertain": "bold red", "skipped": "yellow"}
HEADERS = ["Period", "Status", "Rows", "Labelled", "Accuracy", "Drift"]
FIRST_LINES, LAST_LINES, DEVICES_SHOWN = 10, 45, 20


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda stage, done: None
        return
    with Bar(*Bar.get_default_columns()[:3], console=console, transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.99))


def show(summary: Summary | FleetSummary) -> None:
    # Piped output has no width to fit.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)

    def text(words: str, style: str = "") -> Text:
        """A table's text must not steer the terminal, nor fail in a narrow encoding."""
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in words)
        encoding = console.encoding
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)

    headers, lines = _periods(summary) if isinstance(summary, Summary) else _devices(summary)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        # In a narrow terminal, the last columns give way.
        wrap: dict[str, Any] = (
            {"no_wrap": True} if position < len(HEADERS) else {"overflow": "fold"}
        )
        table.add_column(text(header), justify="left" if position < 2 else "right", **wrap)
    for line in lines:
        table.add_row(*(text(cell, STYLES[cell] if n == 1 else "") for n, cell in enumerate(line)))
    options = summary.options
    written = ", ".join(str(path) for path in (options.out, options.report, options.state) if path)
    findings = [" ".join(finding.sentences) for finding in summary.findings]
    closing = [
        *findings,
        *summary.concerns,
        *summary.advice,
        f"{summary.headline} Wrote {written}.",
    ]
    for sentence in summary.inputs:
        console.print(text(sentence), soft_wrap=True)
    console.print("", table, "", sep="\n")
    for sentence in summary.notes + closing:
        console.print(text(sentence), soft_wrap=True)


def _periods(summary: Summary) -> tuple[list[str], list[list[str]]]:
    lines = [
        [
            *(line.name, line.status, *line.counts),
            *(percent(line.report.estimated_accuracy), line.drift, *line.shares),
        ]
        for line in summary.lines
    ]
    if (n_more := len(lines) - FIRST_LINES - LAST_LINES) > 0:
        lines[FIRST_LINES:-LAST_LINES] = [[f"({n_more:,} more)"]]
    return [*HEADERS, *summary.share_names], lines


def _devices(summary: FleetSummary) -> tuple[list[str], list[list[str]]]:
    """Without the interval, so that a line fits a terminal."""
    names = summary.succeeded.index
    lines = [["Device", *fleet_summary.HEADERS]]
    lines += [[shortened(name), *summary.cells(name)] for name in names[:DEVICES_SHOWN]]
    headers, *lines = (line[:3] + line[4:] for line in lines)
    if len(names) > DEVICES_SHOWN:
        lines.append([f"({len(names) - DEVICES_SHOWN:,} more)"])
    return headers, lines
