"""Time each workflow through the command line and through Python, from start to exit.

Every line is a fresh process, so imports, reading the table and writing the results all count. The
table has 10 weeks of 14 sensors, one category, 4 classes and 1% empty cells. A fleet has a device
for every 2,500 rows, and two at least, and runs in one process.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from stopwatch import timed_process

N_WEEKS, N_SENSORS, ROWS_A_DEVICE = 10, 14, 2500
COLUMNS = "--time time --every 1W --label state"
ADAPT = f"--out out.csv {COLUMNS}"
FLEET = "--by device --jobs 1 --state fleet.cdot"
# The arguments of `cdot`. FUNCTIONS has the same work in Python.
COMMANDS = {
    "adapt": f"adapt start.csv --state first.cdot {ADAPT}",
    "adapt, with a report": f"adapt start.csv --report out.html {ADAPT}",
    "resume": "adapt next.csv --state state.cdot --out out.csv",
    "late labels": "adapt late.csv --state state.cdot --out out.csv",
    "back-test, with a report": f"backtest history.csv --report out.html {COLUMNS}",
    "fleet, with a report": f"adapt fleet.csv {FLEET} --report out.html {ADAPT}",
}
NEED_A_STATE = ("resume", "late labels")


def save_tables(n_rows):
    """The last week comes in a file of its own, and so do late labels for the last but three."""
    import numpy as np
    import pandas as pd

    rng, n_rows = np.random.default_rng(15), int(n_rows)
    age = np.linspace(0, N_WEEKS, n_rows, endpoint=False)
    week, codes = age.astype(int), rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])
    centres, offset, gain = rng.normal(size=(4, N_SENSORS)), *rng.normal(size=(2, N_SENSORS))
    X = centres[codes] + rng.standard_t(6, size=(n_rows, N_SENSORS))
    X = X * np.exp(0.02 * age[:, None] * gain) + 0.2 * age[:, None] * offset
    table = pd.DataFrame(X.round(4)).add_prefix("sensor").mask(rng.random(X.shape) < 0.01)
    table["shift"] = rng.choice(["day", "evening", "night"], n_rows)
    table["time"] = pd.Timestamp("2026-01-05") + pd.to_timedelta((7 * 86400 * age).round(), "s")
    table["state"] = np.array(["good", "leak", "worn", "stuck"])[codes]
    table.to_csv("history.csv", index=False)
    table[week == N_WEEKS - 4].to_csv("late.csv", index=False)
    table["state"] = table["state"].where(week == 0)
    table[week < N_WEEKS - 1].to_csv("start.csv", index=False)
    table[week == N_WEEKS - 1].to_csv("next.csv", index=False)
    table["device"] = [f"pump-{n % max(2, n_rows // ROWS_A_DEVICE)}" for n in range(n_rows)]
    table.to_csv("fleet.csv", index=False)


def read(name):
    """The features, the labels and each row's week."""
    import pandas as pd

    table = pd.read_csv(name, parse_dates=["time"])
    return table.drop(columns=["time", "state"]), table["state"], table["time"].dt.to_period("W")


def adapt():
    import cdot

    (X, y, weeks), model = read("start.csv"), cdot.CDOT()
    for step, (_, batch) in enumerate(X.groupby(weeks)):
        (model.adapt(batch) if step else model.fit(batch, y[batch.index])).predict_proba(batch)
    model.save("first.cdot")


def resume():
    import cdot

    X, model = read("next.csv")[0], cdot.load("state.cdot")
    model.adapt(X).predict_proba(X)
    model.save("state.cdot")


def late_labels():
    import cdot

    X, y, _ = read("late.csv")
    cdot.load("state.cdot").correct(X, y, step=-3).save("state.cdot")


def backtest():
    import pandas as pd

    import cdot

    return cdot.backtest(pd.read_csv("history.csv"), "state", "time", every="W")


def fleet():
    import cdot

    X, y, weeks = read("fleet.csv")
    first = weeks == weeks.min()
    model = cdot.Fleet(jobs=1).fit(X[first], y[first])
    model.adapt_predict(X[~first], periods=weeks[~first])
    model.save("fleet.cdot")


FUNCTIONS = {
    "adapt": adapt,
    "resume": resume,
    "late labels": late_labels,
    "back-test": backtest,
    "fleet": fleet,
}


def measure(workflow, interface, folder):
    """Each starts from the same files: "adapt" leaves the state that the next two carry on from."""
    for name in ["fleet.cdot", *["first.cdot"] * (workflow == "adapt")]:
        (folder / name).unlink(missing_ok=True)
    if workflow in NEED_A_STATE:
        shutil.copy(folder / "first.cdot", folder / "state.cdot")
    if interface == "Python":
        return timed_process([sys.executable, __file__, "--call", workflow], folder)
    return timed_process([sys.executable, "-m", "cdot", *COMMANDS[workflow].split()], folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[500, 2000, 20_000])
    names = [*COMMANDS | FUNCTIONS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="WORKFLOW")
    args = parser.parse_args()
    wanted = {*args.only, *(["adapt"] if set(NEED_A_STATE) & set(args.only) else [])}
    print("| Workflow | Interface | Rows | Seconds | CPU seconds | Peak MB |")
    print("|---|---|--:|--:|--:|--:|")
    for n_rows in args.rows:
        with tempfile.TemporaryDirectory() as name:
            # In a process of its own, since a child's peak memory starts from its parent's.
            timed_process([sys.executable, __file__, "--save", str(n_rows)], folder := Path(name))
            if n_rows == args.rows[0]:
                measure("adapt", "command", folder)  # compiles
            for interface in "command", "Python":
                for workflow in COMMANDS if interface == "command" else FUNCTIONS:
                    if workflow in wanted:
                        seconds, cpu, peak = measure(workflow, interface, folder)
                        figures = f"{seconds:.1f} | {cpu:.1f} | {peak / 1e6:,.0f}"
                        print(f"| {workflow} | {interface} | {n_rows:,} | {figures} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--save"]:
        save_tables(sys.argv[2])
    elif sys.argv[1:2] == ["--call"]:
        FUNCTIONS[sys.argv[2]]()
    else:
        main()
