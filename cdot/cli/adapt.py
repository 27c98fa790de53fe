"""Label a table whose readings drift, from the labels of its first period.

The output has the table's rows and cells, and three more columns: predicted, confidence and status.
The exit status is 0 if all is well, 2 for bad input, and 3 if the output was written but some
period is uncertain. With --by, it is 4 if the output was written but some devices failed.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .help import with_help

if TYPE_CHECKING:
    from cdot.tables.options import Options

UNCERTAIN, SOME_FAILED = 3, 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = with_help(parser)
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

    add = with_help(parser.add_argument_group(columns_title))
    add("--time", nargs="+", metavar="NAME")
    add("--label", metavar="NAME")
    add("--features", nargs="+", action="extend", metavar="NAME")
    add("--ignore", nargs="+", action="extend", metavar="NAME")
    add("--drifting", nargs="+", action="extend", metavar="NAME")

    periods = parser.add_argument_group("periods (default: one for each value of --time)")
    add = with_help(periods.add_mutually_exclusive_group())
    add("--every", metavar="LENGTH")
    add("--batch-size", type=int, metavar="N")

    add = with_help(parser.add_argument_group("fleets"))
    add("--by", metavar="NAME")
    add("--jobs", type=int, default=-1, metavar="N")
    add("--scheduler", metavar="ADDRESS")

    add = with_help(parser.add_argument_group("where a file is ambiguous"))
    add("--time-format", metavar="FORMAT")
    add("--decimal", choices=["point", "comma"])
    add("--missing", nargs="+", action="extend", metavar="CODE")
    add("--spelling", choices=["loose", "exact"])
    add("--encoding", metavar="NAME")
    add("--sheet", metavar="NAME")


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
