"""The records of a sweep, their statistics, and the files made from them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from cdot.files import replacing

from . import tables
from .run import RECORD_FORMAT, Record

ACCURACIES = ["before", "online", "acc", "bwt"]
COLUMNS = [
    *["dataset", "method", "seed", "status", *ACCURACIES, "labels_bought"],
    *["seconds", "fit_seconds", "adapt_seconds", "predict_seconds"],
    *["peak_memory_mb", "added_memory_mb", "error"],
]


@dataclass(frozen=True, repr=False)
class Results:
    """One record for each data set, seed and method, in that order."""

    records: list[Record]

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read back what `save` wrote."""
        records = json.loads(Path(folder, "results.json").read_bytes())
        if any(record["format"] > RECORD_FORMAT for record in records):
            raise ValueError(f"The results in {folder} need a newer cdot.")
        return cls(records)

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record["status"] == "failed"]

    def runs(self) -> pd.DataFrame:
        """One row a run."""
        return pd.DataFrame(self.records, columns=COLUMNS).astype(dict.fromkeys(ACCURACIES, float))

    def summary(self) -> pd.DataFrame:
        """One row for each data set and method: means over seeds, with 95% half-widths (`*_ci`).

        `gain` is the online accuracy less that of the first method, seed by seed. `seconds` and
        `added_memory_mb` are medians, since a process's first run also pays for imports.
        """
        runs = self.runs()
        first = runs[runs["method"] == runs["method"].iloc[0]].set_index(["dataset", "seed"])
        reference = runs.join(first["online"].rename("reference"), on=["dataset", "seed"])
        runs["gain"] = runs["online"] - reference["reference"]
        figures: dict[str, Any] = {}
        for name in [*ACCURACIES, "gain"]:
            figures |= {name: (name, "mean"), f"{name}_ci": (name, half_width)}
        return runs.groupby(["dataset", "method"], sort=False, as_index=False).agg(
            seeds=("online", "count"),
            failed=("status", lambda status: (status == "failed").sum()),
            **figures,
            labels_bought=("labels_bought", "mean"),
            seconds=("seconds", "median"),
            peak_memory_mb=("peak_memory_mb", "max"),
            added_memory_mb=("added_memory_mb", "median"),
        )

    def markdown(self) -> str:
        """Online accuracy with a data set a row and a method a column, then every figure."""
        return tables.markdown(self.summary())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write results.json, runs.csv, summary.csv and summary.md."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / "results.json", json.dumps(self.records))
        write_atomically(folder / "runs.csv", self.runs().to_csv(index=False, lineterminator="\n"))
        summary = self.summary().to_csv(index=False, lineterminator="\n")
        write_atomically(folder / "summary.csv", summary)
        write_atomically(folder / "summary.md", self.markdown())

    def __repr__(self) -> str:
        return tables.details(self.summary()).to_string(index=False)


def half_width(values: pd.Series) -> float:
    """Half of Student's 95% interval for the mean. NaN for fewer than two values."""
    n = values.count()
    return stats.t.ppf(0.975, n - 1) * values.sem() if n > 1 else np.nan


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
