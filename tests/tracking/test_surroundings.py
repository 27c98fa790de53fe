"""Pipelines, threads, tensors and read-only installs."""

import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cdot


@pytest.mark.parametrize(("transformer", "columns"), [(None, ["u", "v"]), (PCA(1), ["cdot0"])])
def test_a_pipeline_can_set_its_output(blobs, transformer, columns):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["u", "v"], index=range(100, 150))
    pipeline = make_pipeline(StandardScaler(), cdot.CDOT(transformer=transformer))
    carried = pipeline.set_output(transform="pandas").fit(frame, y).transform(frame)
    assert (carried.columns.tolist(), carried.index[0]) == (columns, 100)
    assert pipeline.score(frame, y) > 0.9


def test_threads_leave_the_warning_filters_as_they_were(blobs):
    (X, y), interval = blobs(), sys.getswitchinterval()

    def run(_):
        model = cdot.CDOT().fit(X, y).adapt(X + 1)
        return model.score(X + 1, y)

    cdot.CDOT().fit(X, y).adapt(X + 1)
    before = list(warnings.filters)
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_tensors_of_any_float_and_with_gradients_are_taken(blobs, dtype):
    torch = pytest.importorskip("torch")
    X, y = blobs()
    rows = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    for transformer in (None, lambda rows: 2 * rows):
        model = cdot.CDOT(transformer=transformer).fit(rows, torch.tensor(y))
        assert model.adapt(rows + 1, torch.tensor(y)).predict(rows + 1).tolist() == y.tolist()


def test_it_runs_where_nothing_can_be_cached(tmp_path):
    """Files stand where the caches' folders would be, which stops even the superuser."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(cdot.__file__).parent, tmp_path / "cdot", ignore=ignored)
    for folder in (tmp_path, package / "tracking", package / "transport"):
        (folder / ("home" if folder == tmp_path else "__pycache__")).touch()
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    script = "import cdot; model = cdot.CDOT().fit([[0], [9]] * 9, [3, 4] * 9)\n"
    script += "print(cdot.__file__, model.predict([[9]]))"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | home,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(package / "__init__.py"), "[4]"], done.stderr
