"""Label a table whose readings drift, from the labels of its first period.

The output has the table's rows and cells, and three more columns: predicted, confidence and status.
The exit status is 0 if all is well, 2 for bad input, and 3 if the output was written but the track
is uncertain. With --by, it is 4 if the output was written but some devices failed.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cdot.tables.options import Options

UNCERTAIN, SOME_FAILED = 3, 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=as_path, required=True, metavar="FILE", help="the labelled table, or -")
    add("--state", type=as_path, metavar="FILE", help="carry on from this file, and update it")
    add("--report", type=as_path, metavar="FILE", help="write a self-contained HTML page")
    add("--suggest", type=int, default=10, metavar="N", help="rows worth labelling (default: 10)")
    add("--new-class", action="append", metavar="LABEL", help="a label that is no misspelling")
    add_reading_arguments(parser, "columns (remembered by --state)")


def add_reading_arguments(parser: argparse.ArgumentParser, columns_title: str) -> None:
    """The table and how to read it, for `cdot backtest` too."""
    kinds = "text such as CSV, xlsx, Parquet or ARFF; - is standard input"
    parser.add_argument("tables", nargs="*", type=as_path, metavar="TABLE", help=kinds)

    add = parser.add_argument_group(columns_title).add_argument
    add("--time", nargs="+", metavar="NAME", help="dates or numbers, in one column or several")
    add("--label", metavar="NAME", help="the classes; empty where they are not known")
    add("--features", nargs="+", action="extend", metavar="NAME", help="default: all the others")
    add("--ignore", nargs="+", action="extend", metavar="NAME", help="columns that are no features")
    add("--drifting", nargs="+", action="extend", metavar="NAME", help="the sensors' columns")

    periods = parser.add_argument_group("periods (default: one for each value of --time)")
    add = periods.add_mutually_exclusive_group().add_argument
    add("--every", metavar="LENGTH", help="such as 6h, 1D, 1W or 1M; a number if times are numbers")
    add("--batch-size", type=int, metavar="N", help="cut after every N rows")

    add = parser.add_argument_group("fleets").add_argument
    add("--by", metavar="NAME", help="the column that names each device, which has its own track")
    add("--jobs", type=int, default=-1, metavar="N", help="devices at once (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="run the devices on this Dask cluster")

    add = parser.add_argument_group("where a file is ambiguous").add_argument
    add("--time-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--missing", nargs="+", action="extend", metavar="CODE", help="such as -9999; or none")
    add("--spelling", choices=["loose", "exact"], help="loose: OK is ok, and NA is no label")
    add("--encoding", metavar="NAME", help="of a text file (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook")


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
