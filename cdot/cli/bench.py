"""Compare methods on drifting data sets, in one table."""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from cdot.benchmark import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--datasets",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="names, .npz files or folders of them (default: moons digits)",
    )
    add(
        "--methods",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the methods to compare; the first is the baseline (default: source-only cdot)",
    )
    add("--list", action="store_true", help="show the data sets and methods, and stop")
    add("--seeds", type=int, default=3, metavar="N", help="how many seeds to run (default: 3)")
    add("--first-seed", type=int, default=0, metavar="N", help="the first seed (default: 0)")
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="where public data sets are kept (default: $CDOT_DATA, or your cache folder)",
    )
    add(
        "--out",
        type=Path,
        default=Path("results"),
        metavar="FOLDER",
        help="where results go; finished runs found there are not repeated (default: results)",
    )
    add("--threads", type=int, default=1, metavar="N", help="threads in each run (default: 1)")
    add(
        "--full-matrix",
        action=argparse.BooleanOptionalAction,
        help="score every past domain after every step (default: for up to 24 domains)",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--jobs",
        type=int,
        default=1,
        metavar="N",
        help="how many runs at once; -1 is one for each core",
    )
    where("--scheduler", metavar="ADDRESS", help="send the runs to this Dask cluster")


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    # Piped output has no width to fit.
    console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 200)
    if args.list:
        _list(console)
        return 0
    results = _sweep(args)
    _print_table(console, results)
    _draw(results, args.out)
    resumed = sum("resumed" in record for record in results.records)
    reused = f" {resumed} of {len(results.records)} runs were already there." if resumed else ""
    console.print(f"Results are in {args.out}.{reused}", soft_wrap=True)
    causes = Counter((r["method"], r["dataset"], r["error"]) for r in results.failures)
    for (method, dataset, error), count in causes.items():
        print(f"{method} failed on {dataset} ({count} of {args.seeds}): {error}", file=sys.stderr)
    return 1 if causes else 0


def _sweep(args: argparse.Namespace) -> Results:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    from cdot.benchmark import run_benchmark
    from cdot.datasets.catalogue import by_title

    datasets = by_title(args.datasets or ["moons", "digits"])
    methods = dict.fromkeys(args.methods or ["source-only", "cdot"])
    if any(":" in name for name in [*datasets, *methods]):
        sys.path.append(str(Path.cwd()))
    stderr = Console(stderr=True)
    columns = [*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()]
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Runs", total=len(datasets) * len(methods) * args.seeds)
        return run_benchmark(
            datasets,
            list(methods),
            range(args.first_seed, args.first_seed + args.seeds),
            out=args.out,
            folder=args.data and args.data.expanduser().resolve(),
            jobs=args.jobs,
            scheduler=args.scheduler,
            threads=args.threads,
            full_matrix=args.full_matrix,
            on_record=lambda record: bar.advance(task),
        )


def _print_table(console: Console, results: Results) -> None:
    from rich import box
    from rich.table import Table

    from cdot.benchmark import tables

    summary = results.summary()
    cells = tables.details(summary)
    gap = 1 if console.width >= 100 else 0
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap, 0, 0))
    for position, header in enumerate(cells):
        is_name = position < 2
        table.add_column(
            header, justify="left" if is_name else "right", no_wrap=not is_name, overflow="fold"
        )
    for _, rows in cells.groupby("Data set", sort=False):
        for row in rows.to_numpy():
            table.add_row(*row)
        table.add_section()
    console.print(table)
    console.print("", *tables.notes(summary), sep="\n")


def _draw(results: Results, folder: Path) -> None:
    from cdot.benchmark import plot_accuracy, plot_matrices

    finished = {record["dataset"] for record in results.records if record["status"] == "ok"}
    if finished:
        plot_accuracy(results).savefig(folder / "accuracy.png")
    for dataset in finished:
        name = re.sub(r"[^\w.-]+", "-", dataset)
        plot_matrices(results, dataset).savefig(folder / f"matrix-{name}.png")


def _list(console: Console) -> None:
    from rich.table import Table

    from cdot.benchmark import get_method, method_names
    from cdot.datasets.catalogue import get_dataset, names

    table = Table.grid(padding=(0, 2))
    sections: list[tuple[str, list[str], Callable[[str], Any]]] = [
        ("Data sets", names(), get_dataset),
        ("Methods", method_names(), get_method),
    ]
    for title, known, find in sections:
        table.add_row(title, style="bold")
        for name in known:
            try:
                table.add_row(f"  {name}", find(name).summary)
            except ImportError as error:
                table.add_row(f"  {name}", f"not available: {error}")
    console.print(table)
