import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import cdot
from cdot.cli import main

COMMAND = ["backtest", "history.csv", "--time", "date", "--label", "state", "--every", "M"]


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    date = pd.date_range("2025-01-01", "2025-03-31").repeat(2)
    worn = rng.random(len(date)) < 0.4
    frame = pd.DataFrame({"date": date, "state": np.where(worn, "<b>worn</b>", "good")})
    frame["<script>"] = rng.normal(4 * worn + 3 * date.month).round(3)
    frame.to_csv("history.csv", index=False, sep=";", decimal=",")
    return frame


def test_the_command_agrees_with_python_and_writes_its_files(history, tmp_path, capsys):
    (tmp_path / "own_stump.py").write_text(
        "from sklearn.tree import DecisionTreeClassifier as Tree\n"
        "def make(): return Tree(max_depth=1)"
    )
    flags = ["--classifier", "own_stump:make", "--out", "table.csv", "--report", "page.html"]
    assert main([*COMMAND, *flags]) == 0
    stump = DecisionTreeClassifier(max_depth=1)
    result = cdot.backtest(history, "state", "date", every="M", classifier=stump)
    assert capsys.readouterr().out.splitlines()[-1] == result.advice
    written = pd.read_csv("table.csv")
    pd.testing.assert_frame_equal(written, result.table, check_dtype=False, atol=1e-5)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index(result.advice) < page.index("<h2>")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "history.csv"], "would overwrite the input"),
        (["--report", "page.pdf"], "must end in .html"),
        (["--report", "absent/page.html"], "absent for --report"),
        (["--label", "State2"], "Is it 'state'?"),
        (["--classifier", "forest"], "MODULE:NAME"),
        (["--classifier", "sklearn.tree:Absent"], "Cannot load the classifier"),
        (["--classifier", "math:pi"], "not an instance of a scikit-learn classifier"),
    ],
)
def test_bad_input_is_named(history, capsys, flags, message):
    assert main([*COMMAND, *flags]) == 2
    assert message in capsys.readouterr().err
