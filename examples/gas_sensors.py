"""Ageing gas sensors through `cdot adapt`, one file a batch, as an engineer would run it.

python examples/gas_sensors.py [folder]

Only the first batch comes with labels. The script runs the stream twice: with no more labels, and
with the ten that the command asks for in each batch. The folder gets the files and a report.
"""

import contextlib
import io
import re
import sys
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cdot
from cdot.cli import main as command


def batches():
    """Each batch as a table with all of its labels."""
    stream = cdot.datasets.load("gas")
    parts = [(stream.X, stream.y), *((domain.X, domain.y) for domain in stream.domains)]
    names = [f"sensor {i // 8 + 1} feature {i % 8 + 1}" for i in range(stream.X.shape[1])]
    for number, (X, y) in zip(stream.protocol["batches"], parts, strict=True):
        yield pd.DataFrame(X, columns=names).assign(batch=number, gas=pd.array(y, "Int64"))


def adapt(table, folder):
    """The labelled table, and the positions of the rows that the command would like labels for."""
    path = folder / f"batch-{table['batch'][0]}.csv"
    out = path.with_stem(f"{path.stem}-labelled")
    table.to_csv(path, index=False)
    arguments = ["adapt", path, "--time", "batch", "--label", "gas", "--out", out]
    arguments += ["--state", folder / "model.cdot", "--report", folder / "report.html"]
    with contextlib.redirect_stdout(io.StringIO()) as summary:
        if command(list(map(str, arguments))) not in (0, 3):
            sys.exit(1)
    wanted = re.search(r"Worth labelling .*: rows (.*)\.", summary.getvalue())
    # The header is row 1.
    return pd.read_csv(out), [int(row) - 2 for row in wanted[1].split(",")] if wanted else []


def follow(source, later, folder, answer):
    """Yield each later batch's accuracy, on the rows whose labels were not given, and status."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.cdot").unlink(missing_ok=True)
    adapt(source, folder)
    for truth in later:
        labelled, wanted = adapt(truth.assign(gas=None), folder)
        given = truth.index.isin(wanted if answer else [])
        if answer:
            labelled, _ = adapt(truth.assign(gas=truth["gas"].where(given)), folder)
        yield 100 * (labelled["predicted"] == truth["gas"])[~given].mean(), labelled["status"][0]


def main(folder="gas-example"):
    source, *later = batches()
    features = source.columns.drop(["batch", "gas"])
    fixed = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    fixed.fit(source[features], source["gas"])
    scores = pd.DataFrame(index=[f"batch {table['batch'][0]}" for table in later])
    scores["not adapted"] = [100 * fixed.score(table[features], table["gas"]) for table in later]
    for name, answer in [("no labels", False), ("10 labels", True)]:
        results = follow(source, later, Path(folder, name.replace(" ", "-")), answer)
        scores[name], scores[f"status, {name}"] = zip(*results, strict=True)
    scores.loc["mean"] = scores.mean(numeric_only=True)
    print(scores.round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main(*sys.argv[1:])
