"""Time and peak memory of `cdot adapt` on a year of readings, from start to exit.

python benchmarks/tables.py [ROWS] [csv] [semicolons] [parquet] [xlsx]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

N_FEATURES, CLASSES = 28, np.array(["good", "leak", "worn"])
FILES = {"csv": "a.csv", "semicolons": "b.csv", "parquet": "a.parquet", "xlsx": "a.xlsx"}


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
    options = pyarrow.csv.WriteOptions(delimiter=",;"[case == "semicolons"], quoting_style="none")
    return pyarrow.csv.write_csv(cells, path, options)


def measure(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), f"{arguments} failed"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - start:.2f} s, {peak / 1e9:.2f} GB"


def main(n_rows="1000000", *cases):
    print("--help:", measure("-m", "cdot", "--help"))
    for case in cases or ("csv", "semicolons", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, FILES[case])
            out = table.with_stem("out")
            # In a process of its own, since a child's peak memory starts from its parent's.
            measure(__file__, "--save", case, n_rows, table)
            adapt = ["-m", "cdot", "adapt", table, "--time", "time", "--every", "1M"]
            adapt += ["--label", "state", "--out", out]
            figures = measure(*adapt)
            print(f"{case} ({table.stat().st_size / 1e6:.0f} MB): {figures}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--save"]:
        save(sys.argv[2], int(sys.argv[3]), sys.argv[4])
    else:
        main(*sys.argv[1:])
