import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def pumps():
    """Makes a fleet's table, with true labels. Each pump has its own offset, drift and noise."""

    def make(names=("a", "b", "c"), n_months=3, n_rows=40):
        parts = []
        for n, name in enumerate(names):
            rng = np.random.default_rng(n)
            month = np.arange(n_months).repeat(n_rows)
            worn = np.arange(len(month)) % 2
            part = pd.DataFrame({"device": name, "month": month + 1})
            part["pressure"] = rng.normal(3 * worn + 0.2 * n + 0.8 * month, 0.4 + 0.2 * n).round(3)
            part["voltage"] = rng.normal(worn - 0.2 * month, 0.5).round(3)
            parts.append(part.assign(state=np.array(["good", "worn"], dtype=object)[worn]))
        return pd.concat(parts).sort_values("month", kind="stable").reset_index(drop=True)

    return make
