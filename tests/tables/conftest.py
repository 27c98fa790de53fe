from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cdot.cli import main

READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}
MONTHLY = "--time date --every 1M --label state"


@dataclass
class Run:
    status: int
    out: str
    err: str
    path: Path

    @property
    def table(self):
        assert self.status in (0, 3), self.err
        return READERS[self.path.suffix](self.path)

    @property
    def results(self):
        return self.table.iloc[:, -3:]

    def refused(self, *causes):
        (line,) = self.err.splitlines()
        return self.status == 2 and all(cause in line for cause in causes)


@pytest.fixture
def readings():
    """Makes a table whose two classes drift past each other's first place, and its true labels."""

    def make(n_months=4, per_day=1, seed=0):
        days = pd.date_range(
            "2024-01-01", pd.Timestamp("2024-01-01") + pd.DateOffset(months=n_months)
        )
        dates = days[:-1].repeat(per_day)
        rng = np.random.default_rng(seed)
        worn, age = np.arange(len(dates)) % 2, (dates - dates[0]).days.to_numpy() / 30
        noise = rng.normal(size=(2, len(dates)))
        table = pd.DataFrame({"date": dates.strftime("%Y-%m-%d")})
        table["pressure"] = (1200 + 300 * worn + 90 * age + 20 * noise[0]).round(2)
        table["voltage"] = (-0.5 + worn + 0.3 * age + 0.07 * noise[1]).round(4)
        truth = pd.Series(np.array(["good", "worn"])[worn])
        table["state"] = truth.where(dates < "2024-02-01")
        return table, truth

    return make


@pytest.fixture
def adapt(tmp_path, monkeypatch, capsys, each_source_fitted_once):
    """Runs `cdot adapt` in an empty folder, on a DataFrame, text, bytes or a file already there."""
    monkeypatch.chdir(tmp_path)

    def run(table, options=MONTHLY, *more, name="in.csv", out="out.csv"):
        path = Path(name)
        if isinstance(table, pd.DataFrame):
            writers = {".parquet": table.to_parquet, ".xlsx": table.to_excel}
            writers.get(path.suffix, table.to_csv)(path, index=False)
        elif table is not None:
            path.write_bytes(table.encode() if isinstance(table, str) else table)
        before = path.read_bytes() if path.is_file() else None
        status = main(["adapt", name, "--out", out, *options.split(), *more])
        assert before is None or path.read_bytes() == before
        return Run(status, *capsys.readouterr(), Path(out))

    return run
