"""Label a table whose readings drift, from the labels of its first period.

The output has the table's rows and cells, and three more columns: predicted, confidence and status.
The exit status is 0 if all is well, 2 for bad input, and 3 if the output was written but some
period is uncertain. With --by, it is 4 if the output was written but some devices failed.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cdot.tables.options import Options

UNCERTAIN, SOME_FAILED = 3, 4
HELP = {
    "--out": "write the labelled table here; - is standard output",
    "--state": "resume from this saved model if it exists, and save the updated model to it",
    "--report": "write a self-contained HTML page",
    "--suggest": "list this many rows that are worth labelling (default: 10)",
    "--new-class": "accept this label as a new class, although it is rare or resembles another",
    "--time": "the column of dates or numbers that orders the rows, or several columns",
    "--label": "the column of classes, with empty cells where the class is not known",
    "--features": "the columns to learn from (default: all the others)",
    "--ignore": "the columns to leave out",
    "--drifting": "the only columns that may drift (default: decided from the data)",
    "--every": "the length of a period, such as 6h, 1D, 1W or 1M; a number for numeric times",
    "--batch-size": "start a new period after every N rows",
    "--by": "the column that names each device, which gets its own model",
    "--jobs": "how many devices to run at once (default: one for each core)",
    "--scheduler": "run the devices on this Dask cluster",
    "--time-format": "how dates are written, such as %%d/%%m/%%Y",
    "--decimal": "the decimal mark",
    "--missing": "the codes that stand for a missing reading, such as -9999, or the word none",
    "--spelling": "loose ignores case in labels and reads NA as no label; exact does neither",
    "--encoding": "the encoding of a text file (default: utf-8)",
    "--sheet": "the sheet to read from a workbook",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = with_help(parser, HELP)
    add("--out", type=as_path, required=True, metavar="FILE")
    add("--state", type=as_path, metavar="FILE")
    add("--report", type=as_path, metavar="FILE")
    add("--suggest", type=int, default=10, metavar="N")
    add("--new-class", action="append", metavar="LABEL")
    add_reading_arguments(parser, "columns (remembered by --state)")


def add_reading_arguments(parser: argparse.ArgumentParser, columns_title: str) -> None:
    """The table and how to read it, for `cdot backtest` too."""
    kinds = "CSV or other delimited text, xlsx, Parquet or ARFF; - is standard input"
    parser.add_argument("tables", nargs="*", type=as_path, metavar="TABLE", help=kinds)

    add = with_help(parser.add_argument_group(columns_title), HELP)
    add("--time", nargs="+", metavar="NAME")
    add("--label", metavar="NAME")
    add("--features", nargs="+", action="extend", metavar="NAME")
    add("--ignore", nargs="+", action="extend", metavar="NAME")
    add("--drifting", nargs="+", action="extend", metavar="NAME")

    periods = parser.add_argument_group("periods (default: one for each value of --time)")
    add = with_help(periods.add_mutually_exclusive_group(), HELP)
    add("--every", metavar="LENGTH")
    add("--batch-size", type=int, metavar="N")

    add = with_help(parser.add_argument_group("fleets"), HELP)
    add("--by", metavar="NAME")
    add("--jobs", type=int, default=-1, metavar="N")
    add("--scheduler", metavar="ADDRESS")

    add = with_help(parser.add_argument_group("where a file is ambiguous"), HELP)
    add("--time-format", metavar="FORMAT")
    add("--decimal", choices=["point", "comma"])
    add("--missing", nargs="+", action="extend", metavar="CODE")
    add("--spelling", choices=["loose", "exact"])
    add("--encoding", metavar="NAME")
    add("--sheet", metavar="NAME")


def with_help(group: Any, texts: dict[str, str]) -> Callable[..., object]:
    """The group's `add_argument`, which takes each option's help from `texts`."""
    return lambda flag, **options: group.add_argument(flag, help=texts[flag], **options)


def run(args: argparse.Namespace) -> int:
    import sys
    from contextlib import redirect_stdout

    from cdot.tables import job, terminal
    from cdot.tables.options import STANDARD_STREAM

    options = options_of(args)
    with terminal.progress_bar() as progress:
        summary = job.run(options, progress)
    with redirect_stdout(sys.stderr if options.out == STANDARD_STREAM else sys.stdout):
        terminal.show(summary)
    if getattr(summary, "failures", None):
        return SOME_FAILED
    return UNCERTAIN if summary.is_uncertain else 0


def options_of(args: argparse.Namespace) -> "Options":
    """It also moves a table that follows `--time NAME` from ``args.time`` to ``args.tables``."""
    from dataclasses import fields

    from cdot.tables.options import Options

    if not args.tables and len(args.time or []) > 1:
        paths = list(map(as_path, args.time))
        files = (n for n, path in enumerate(paths) if n and path.is_file())
        first = next(files, len(paths) - 1)
        args.time, args.tables = args.time[:first], paths[first:]
    if not args.tables:
        raise ValueError("Name the table, before any option that takes several values.")
    given = {f.name: getattr(args, f.name) for f in fields(Options) if f.name in args}
    given |= {"encoding": args.encoding or "utf-8", "has_encoding": bool(args.encoding)}
    return Options(**given)


def as_path(text: str) -> Path:
    import os.path

    # Path.expanduser fails on a name such as "~$readings.xlsx".
    return Path(os.path.expanduser(text))  # noqa: PTH111
