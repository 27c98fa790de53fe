"""Whether cdot's account of itself holds, and how long a back-test takes.

    python benchmarks/trust.py {estimates,late} [--only gas keystroke]
    python benchmarks/trust.py backtest [--rows 100000]

The first two run on the streams of real_streams.py. A batch's figures are averaged over its stream,
and the streams of one source over that source, so that each source counts once.
"""

import argparse
import copy
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_streams import N_LABELS, batches, quietly, show
from sklearn.ensemble import RandomForestClassifier
from stopwatch import timed, timed_process

import cdot
from cdot.benchmark import ATC, COT, AverageConfidence

PEERS = {"average confidence": AverageConfidence, "ATC": ATC, "COT": COT}
FALLEN, STEADY, DELAY = 0.20, 0.05, 2


def every_batch(function, only):
    """A row for each batch of each stream."""
    folder = Path(os.environ["CDOT_DATA"], "real")
    paths = [p for p in sorted(folder.glob("*.npz")) if not only or p.name.split(".")[0] in only]
    if not paths:
        sys.exit(f"There is no such stream in {folder}.")
    tables = Parallel(-1)(delayed(quietly)(function, path) for path in paths)
    keys = [(path.name.split(".")[0], path.name) for path in paths]
    return pd.concat(tables, keys=keys, names=["source", "stream", "batch"])


def by_source(rows):
    return 100 * rows.astype(float).groupby(["source", "stream"]).mean().groupby("source").mean()


def estimate_errors(path):
    """Each estimate is judged against the accuracy of the classifier that it is about."""
    source, *later = batches(path, "recorded")
    forest = RandomForestClassifier(100, oob_score=True, random_state=0).fit(*source)
    held_out = forest.oob_decision_function_, np.searchsorted(forest.classes_, source[1])
    peers = {name: kind(*held_out) for name, kind in PEERS.items()}
    # Calibration on the source may hurt under drift, so the peers are also shown without it.
    peers |= {f"{name}, raw": kind(*held_out, calibrate=False) for name, kind in PEERS.items()}
    model = cdot.CDOT().fit(*source)
    unadapted, rows = copy.deepcopy(model), []
    for X, y in later:
        votes, proba = forest.predict_proba(X), model.adapt(X).predict_proba(X)
        theirs = np.mean(forest.classes_[votes.argmax(axis=1)] == y)
        ours, step = np.mean(model.classes_[proba.argmax(axis=1)] == y), model.history_[-1]
        if step.status == "skipped":
            continue
        low, high = step.accuracy_interval
        rows.append(
            {name: abs(peer(votes) - theirs) for name, peer in peers.items()}
            | {
                "estimated_accuracy": abs(step.estimated_accuracy - ours),
                "cdot's confidence": abs(proba.max(axis=1).mean() - ours),
                "unadapted_accuracy": abs(step.unadapted_accuracy - unadapted.score(X, y)),
                "interval covers": low <= ours <= high,
                "interval's width": high - low,
                "fall": model.source_accuracy_ - ours,
                "uncertain": step.status == "uncertain",
            }
        )
    return pd.DataFrame(rows)


def estimates(options):
    rows = every_batch(estimate_errors, options.only)
    table = by_source(rows.drop(columns=["fall", "uncertain"]))
    print("Mean absolute error and width in points; coverage in per cent.\n")
    show(pd.concat([table, table.agg(["mean"])]), "Source")
    print()
    for name, chosen in (
        (f"{100 * FALLEN:.0f} points or more below the source", rows["fall"] >= FALLEN),
        (f"within {100 * STEADY:.0f} points of the source, or above it", rows["fall"] <= STEADY),
    ):
        flags = rows.loc[chosen, "uncertain"]
        print(
            f"Uncertain, of {len(flags)} batches {name}: {by_source(flags).mean():.1f}% "
            f"(or {flags.mean():.1%} if each batch counts once)"
        )


def accuracies_by_delay(path):
    """The labelled rows are drawn at random, and are scored for none of the three."""
    source, *later = batches(path, "recorded")
    never = cdot.CDOT().fit(*source)
    on_time, delayed_, known, rows = copy.deepcopy(never), copy.deepcopy(never), [], []
    for step, (X, y) in enumerate(later):
        n = min(N_LABELS, len(y) // 2)  # a stream's rows come shuffled
        known.append([*y[:n], *[None] * (len(y) - n)])
        never.adapt(X)
        on_time.adapt(X, known[step])
        delayed_.adapt(X)
        if step >= DELAY:
            delayed_.correct(later[step - DELAY][0], known[step - DELAY], step=step - DELAY)
        models = {"no labels": never, "on time": on_time, "late": delayed_}
        rows.append({name: model.score(X[n:], y[n:]) for name, model in models.items()})
    return pd.DataFrame(rows)


def late(options):
    rows = every_batch(accuracies_by_delay, options.only)
    gains = rows[["on time", "late"]].sub(rows["no labels"], axis=0)
    reached = gains[gains.index.get_level_values("batch") >= DELAY].add_suffix(", once any came")
    table = by_source(rows[["no labels"]].join([gains, reached]))
    print(f"Accuracy with no labels, and the gains from {N_LABELS} a batch, on time or late.\n")
    show(pd.concat([table, table.agg(["mean", "min"]).rename({"min": "worst"})]), "Source")
    print(
        f"\nLabels {DELAY} periods late give {table['late'].mean() / table['on time'].mean():.0%} "
        f"of the gain. The worst source is {table['late'].idxmin()}: {table['late'].min():+.1f}."
    )


def history(n_rows, n_columns=10, n_classes=3):
    """A year of overlapping classes whose sensors drift, each at its own rate."""
    rng = np.random.default_rng(0)
    age, classes = np.linspace(0, 1, n_rows), rng.integers(n_classes, size=n_rows)
    X = rng.normal(2.5 * np.eye(n_classes, n_columns)[classes])
    X += np.outer(age, np.linspace(-3, 3, n_columns))
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta((364 * age).round(), "D")
    return pd.DataFrame(X.round(4)).add_prefix("sensor_").assign(date=dates, state=classes)


def backtest(options):
    frame = history(options.rows)
    seconds, result = timed(lambda: cdot.backtest(frame, "state", "date", every=options.every))
    print(f"{result}\n\n{options.rows:,} rows, {os.cpu_count()} cores")
    print(f"Python: {seconds:.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "history.csv"), index=False)
        command = "cdot backtest history.csv --time date --label state --report page.html --every"
        words = [sys.executable, "-m", *command.split(), options.every]
        seconds = timed_process(words, Path(folder)).seconds
        print(f"Command, with its start-up and report: {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (estimates, late, backtest)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", nargs="+", default=(), metavar="SOURCE")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--every", default="M")
    options = parser.parse_args()
    parts[options.part](options)
