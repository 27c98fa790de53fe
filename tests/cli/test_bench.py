import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cdot.cli import main
from cdot.datasets import Dataset

PLUGIN = """
from cdot.benchmark import Method, SelfTraining
from cdot.datasets import Dataset, moons

METHOD = Method(SelfTraining(), "a method from elsewhere")
DATA = Dataset(lambda random_state: moons(n_steps=2, random_state=random_state), "two steps")
"""
ENTRY_POINTS = """
[cdot.methods]
mine = my_plugin:METHOD
heavy = library_that_is_absent:METHOD
[cdot.datasets]
short = my_plugin:DATA
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_plugin.py").write_text(PLUGIN)
    yield
    sys.modules.pop("my_plugin", None)


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    info = tmp_path / "my_plugin-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)


def bench(line):
    return main(["bench", *line.split()])


def test_a_table_files_and_pictures_then_a_resumed_run(tmp_path, capsys):
    line = "--datasets moons --methods source-only cdot --seeds 2"
    assert bench(line) == 0
    assert re.search(r"moons +cdot +[\d.]+ +(9\d|100)\.\d ± ", capsys.readouterr().out)
    assert {file.name for file in (tmp_path / "results").iterdir()} == {
        *["runs", "results.json", "runs.csv", "summary.csv", "summary.md"],
        *["accuracy.png", "matrix-moons.png"],
    }
    assert bench(line) == 0
    assert "4 of 4 runs were already there" in capsys.readouterr().out


def test_moons_and_rotated_mnist_land_in_one_table(data_folder, monkeypatch):
    load = Dataset.load

    def with_smaller_test_sets(*arguments):
        stream = load(*arguments)
        domains = [replace(d, X_test=d.X_test[:100], y_test=d.y_test[:100]) for d in stream.domains]
        return replace(stream, domains=domains, warmup=())

    monkeypatch.setattr(Dataset, "load", with_smaller_test_sets)
    line = "--datasets moons rotated-mnist --methods source-only --seeds 1 --no-full-matrix"
    assert main(["bench", *line.split(), "--data", str(data_folder)]) == 0
    moons, mnist = pd.read_csv("results/summary.csv")["online"]
    assert (moons, mnist) == pytest.approx((0.56, 0.27), abs=0.05)


def test_other_packages_add_methods_and_data_sets(installed_plugin, capsys):
    assert bench("--list") == 0
    listing = capsys.readouterr().out
    for entry in ["mine +a method from", "short +two steps", "heavy +not available", "moons +two"]:
        assert re.search(entry, listing)
    assert bench("--datasets short --methods mine --seeds 1") == 0
    assert re.search(r"short +mine +\d", capsys.readouterr().out)


def test_a_module_in_the_working_folder_needs_no_install(capsys):
    assert bench("--datasets my_plugin:DATA --methods my_plugin:METHOD --seeds 1") == 0
    assert re.search(r"my_plugin:DATA +my_plugin:METHOD +\d", capsys.readouterr().out)


def save_stream(path):
    path.parent.mkdir(exist_ok=True)
    y = np.arange(60) % 2
    np.savez(path, X=np.c_[y, -y], y=y, t=np.arange(60) // 20)


def test_files_and_folders_of_streams_run_beside_names(tmp_path, capsys):
    for name in "moons/b.npz", "moons/a.npz", "other/c.npz":
        save_stream(tmp_path / name)
    (tmp_path / "moons/notes.txt").touch()
    (tmp_path / "moons/cut.npz").touch()
    line = f"--datasets moons ./moons moons/a.npz {tmp_path}/other/c.npz --methods source-only"
    assert bench(f"{line} --seeds 1") == 1
    assert "cut.npz is not a usable stream" in capsys.readouterr().err
    online = pd.read_csv("results/runs.csv").set_index("dataset")["online"]
    assert list(online.index) == ["moons", "a.npz", "b.npz", "cut.npz", "c.npz"]
    assert (online[["a.npz", "b.npz", "c.npz"]] == 1).all()


def test_two_files_of_one_name_are_refused(tmp_path, capsys):
    for name in "one/a.npz", "two/a.npz":
        save_stream(tmp_path / name)
    assert bench("--datasets one two") == 2
    assert "the same name" in capsys.readouterr().err


def test_missing_data_is_reported_and_the_rest_runs(capsys):
    assert bench("--datasets keystroke moons --methods source-only --seeds 2 --data .") == 1
    output = capsys.readouterr()
    assert re.search(r"moons +source-only +\d", output.out)
    (line,) = output.err.splitlines()
    assert "keystroke.csv is missing" in line


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--datasets moon", "Did you mean 'moons'"),
        ("--methods my_plugin:ABSENT", "no attribute 'ABSENT'"),
        ("--methods my_plugin:DATA", "not an instance of a scikit-learn estimator"),
        ("--methods absent:METHOD", "No module named 'absent'"),
        ("--datasets .", "has no .npz file"),
        ("--seeds 0", "at least one seed"),
        ("--out my_plugin.py", "Not a directory"),
    ],
)
def test_a_mistake_is_one_line(line, cause, capsys):
    assert bench(line) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
