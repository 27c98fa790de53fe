"""Time and peak memory of `cdot adapt` on a year of readings, from start to exit.

The model's share is the time inside the methods of `cdot.CDOT`.
"""

import argparse
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from stopwatch import timed, timed_process

N_FEATURES, CLASSES = 28, np.array(["good", "leak", "worn"])
SUFFIXES = {
    "csv": "csv",
    "semicolons": "csv",
    "quoted": "csv",
    "parquet": "parquet",
    "xlsx": "xlsx",
}
MODEL_METHODS = ("fit", "adapt", "correct", "predict", "predict_proba", "suggest_labels")


def readings(n_rows):
    """Every row has its own time, and every number all 17 digits."""
    rng = np.random.default_rng(0)
    age, codes = np.linspace(0, 1, n_rows), rng.integers(len(CLASSES), size=n_rows)
    centres, velocity = rng.normal(size=(len(CLASSES), N_FEATURES)), rng.normal(size=N_FEATURES)
    X = centres[codes] + 6 * age[:, None] * velocity + rng.normal(size=(n_rows, N_FEATURES))
    table = pd.DataFrame(X * np.logspace(-2, 4, N_FEATURES)).add_prefix("sensor ")
    table["time"] = pd.Timestamp("2025-01-01") + pd.to_timedelta((364 * 86400 * age).round(), "s")
    table["state"] = pd.Series(CLASSES[codes]).where(table["time"].dt.month == 1)
    return table


def save(case, n_rows, path):
    table = readings(n_rows)
    if case in ("parquet", "xlsx"):
        return (table.to_parquet if case == "parquet" else table.to_excel)(path, index=False)
    cells = pa.Table.from_pandas(table.astype({"time": "datetime64[s]"}))
    if case == "semicolons":
        text = [pc.replace_substring(column.cast(pa.string()), ".", ",") for column in cells]
        cells = pa.table(text, cells.column_names)
    quoting = "all_valid" if case == "quoted" else "none"
    options = pyarrow.csv.WriteOptions(delimiter=",;"[case == "semicolons"], quoting_style=quoting)
    return pyarrow.csv.write_csv(cells, path, options)


def adapt(table, figures):
    """Run the command with a clock on each part, and save the seconds."""
    import cdot.cli
    from cdot.tables import job, writing

    seconds, running = {"model": 0.0, "reading": 0.0, "writing": 0.0}, []

    def clock(part, owner, name):
        @functools.wraps(function := getattr(owner, name))
        def clocked(*args, **kwargs):
            running.append(part)
            elapsed, result = timed(lambda: function(*args, **kwargs))
            running.pop()
            seconds[part] += 0 if running else elapsed
            return result

        setattr(owner, name, clocked)

    for name in MODEL_METHODS:
        clock("model", cdot.CDOT, name)
    clock("reading", job, "read")
    clock("writing", writing, "write")
    options = ["--time", "time", "--every", "1M", "--label", "state"]
    status = cdot.cli.main(["adapt", table, *options, "--out", str(Path(table).with_stem("out"))])
    assert status in (0, 3) and all(seconds.values()), (status, seconds)
    Path(figures).write_text(json.dumps(seconds))


def measure(checkout, *arguments):
    """Seconds and peak gigabytes of this script, in a process that imports cdot from `checkout`."""
    command = [sys.executable, __file__, *map(str, arguments)]
    usage = timed_process(command, PYTHONPATH=str(checkout))
    return usage.seconds, usage.peak_bytes / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=1_000_000)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(SUFFIXES)}")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="time this one too")
    args = parser.parse_args()
    here, lines = Path(__file__).resolve().parents[1], []
    for case in args.cases or ("csv", "semicolons", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            table, figures = Path(folder, f"in.{SUFFIXES[case]}"), Path(folder, "seconds.json")
            # In a process of its own, since a child's peak memory starts from its parent's.
            measure(here, "--save", case, args.rows, table)
            for checkout in filter(None, (here, args.against)):
                total, peak = measure(checkout.resolve(), "--adapt", table, figures)
                parts = json.loads(figures.read_text())
                lines.append(
                    {"case": case, "MB": table.stat().st_size / 1e6, "checkout": checkout.name}
                    | {"seconds": total, "less model": total - parts["model"], **parts, "GB": peak}
                )
    print(pd.DataFrame(lines).round(2).to_string(index=False))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--save"]:
        save(sys.argv[2], int(sys.argv[3]), sys.argv[4])
    elif sys.argv[1:2] == ["--adapt"]:
        adapt(*sys.argv[2:])
    else:
        main()
