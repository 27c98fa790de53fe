"""Time and peak memory of `cdot adapt --by`, from start to exit, for fleets of several sizes.

Each device has 12 periods of 200 rows, with 8 sensors and 3 classes, and drifts its own way. One
in ten has no labels, and starts from the shared source. Memory is the sum over all processes of
their resident sets, which counts a shared library once for each.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from stopwatch import FINISHED, timed

import cdot

N_PERIODS, N_ROWS, N_SENSORS, CLASSES = 12, 200, 8, np.array(["good", "leak", "worn"])
UNLABELLED_EVERY, SAMPLE_SECONDS = 10, 0.1
OPTIONS = ["--time", "month", "--label", "state"]


def save_readings(n_devices, path):
    """Month after month, with the devices' rows interleaved. Return each row's true class."""
    rng = np.random.default_rng(0)
    centres = 1.2 * rng.normal(size=(len(CLASSES), N_SENSORS))
    velocities = 0.25 * rng.normal(size=(n_devices, N_SENSORS))
    device, truth = np.tile(np.arange(n_devices), N_ROWS), []
    for month in range(N_PERIODS):
        codes = rng.integers(len(CLASSES), size=len(device), dtype=np.int8)
        X = centres[codes] + month * velocities[device] + rng.normal(size=(len(device), N_SENSORS))
        is_hidden = (month > 0) | (device % UNLABELLED_EVERY == 1)
        table = pa.table(
            {"device": np.char.add("pump-", device.astype(str))}
            | {"month": np.full(len(device), month + 1)}
            | {f"sensor{n}": values.round(3) for n, values in enumerate(X.T)}
            | {"state": pa.array(CLASSES[codes], mask=is_hidden)}
        )
        options = pyarrow.csv.WriteOptions(include_header=not month, quoting_style="none")
        with path.open("ab") as file:
            pyarrow.csv.write_csv(table, file, options)
        truth.append(codes)
    return np.concatenate(truth)


def adapt(folder, *arguments):
    """Run the command. Return its peak memory in bytes."""
    command = [sys.executable, "-m", "cdot", "adapt", *arguments, *OPTIONS]
    peak = 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(SAMPLE_SECONDS)
    if process.returncode not in FINISHED:
        sys.exit(f"cdot adapt ended with the status {process.returncode}.")
    return peak


def agrees_alone(folder, labelled, name):
    """Whether a run on this device's rows alone gives them the same labels."""
    own, fleet = labelled[labelled["device"] == name], cdot.Fleet.load(folder / "fleet.cdot")
    own.loc[:, "month":"state"].to_csv(folder / "one.csv", index=False)
    state = folder / f"{name}.cdot"
    if own["state"].isna().all():
        fleet.source_.save(state)
    adapt(folder, "one.csv", "--out", "alone.csv", "--state", state.name)
    return pd.read_csv(folder / "alone.csv")["predicted"].tolist() == own["predicted"].tolist()


def measure(n_devices, jobs, folder):
    truth = save_readings(n_devices, folder / "fleet.csv")
    outputs = ["--out", "out.csv", "--state", "fleet.cdot", "--report", "report.html"]
    arguments = ["fleet.csv", "--by", "device", "--jobs", str(jobs), *outputs]
    seconds, peak = timed(lambda: adapt(folder, *arguments))
    labelled = pd.read_csv(folder / "out.csv", engine="pyarrow")
    is_right = labelled["predicted"] == pd.Categorical.from_codes(truth, CLASSES).astype(str)
    agrees = all(agrees_alone(folder, labelled, f"pump-{n}") for n in range(min(n_devices, 2)))
    return [
        f"{n_devices:,}",
        f"{len(truth):,}",
        f"{seconds:.0f}",
        f"{seconds / n_devices:.2f}",
        f"{peak / 1e9:.2f} GB",
        f"{(folder / 'fleet.cdot').stat().st_size / 1e6:.0f} MB",
        f"{is_right[labelled['month'] > 1].mean():.1%}",
        "yes" if agrees else "NO",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", type=int, default=[200, 2000])
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    headers = ["Devices", "Rows", "Seconds", "A device", "Peak memory", "State", "Accuracy"]
    print("|", " | ".join([*headers, "Two devices agree alone"]), "|")
    print("|---" * (len(headers) + 1) + "|")
    for n_devices in args.devices:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(measure(n_devices, args.jobs, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
