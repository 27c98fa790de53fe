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

from .findings import percent
from .options import Progress
from .summary import Summary

STYLES = {"source": "dim", "ok": "green", "uncertain": "bold red", "skipped": "yellow"}
HEADERS = ["Period", "Status", "Rows", "Labelled", "Accuracy", "Drift"]
FIRST_LINES, LAST_LINES = 10, 45


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = Bar.get_default_columns()[:3]
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.99))


def show(summary: Summary) -> None:
    # Piped output has no width to fit.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)

    def text(words: str, style: str = "") -> Text:
        """A table's text must not steer the terminal, nor fail in a narrow encoding."""
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in words)
        encoding = console.encoding
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate([*HEADERS, *summary.share_names]):
        # In a narrow terminal, the names of the classes give way.
        wrap: dict[str, Any] = (
            {"no_wrap": True} if position < len(HEADERS) else {"overflow": "fold"}
        )
        table.add_column(text(header), justify="left" if position < 2 else "right", **wrap)
    for position, line in enumerate(summary.lines):
        if not FIRST_LINES <= position < len(summary.lines) - LAST_LINES:
            status = text(line.status, STYLES[line.status])
            figures = [*line.counts, percent(line.report.estimated_accuracy), line.drift]
            table.add_row(text(line.name), status, *figures, *line.shares)
        elif position == FIRST_LINES:
            table.add_row(f"({len(summary.lines) - FIRST_LINES - LAST_LINES:,} more)")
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
