import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    balanced_accuracy_score,
    log_loss,
    roc_auc_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cdot
from cdot.benchmark.backtesting.advice import Comparison, Outcome, advise
from cdot.datasets.history import identifiers

XY = ["x", "y"]
pytestmark = pytest.mark.usefixtures("each_source_fitted_once")


def history(drift=1.5, n_periods=4, n=80):
    rng = np.random.default_rng(0)
    week = np.arange(n_periods).repeat(n)
    worn = rng.random(len(week)) < 0.4
    x, y = rng.normal(3 * worn + drift * week, size=(2, len(week)))
    return pd.DataFrame({"week": week, "x": x, "y": y, "state": np.where(worn, "worn", "good")})


def run(frame, **options):
    return cdot.backtest(frame, "state", "week", **{"classifier": LogisticRegression()} | options)


def rows_of(result, method):
    return result.table[result.table["method"] == method].set_index("period")


def pipeline():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), XY), (OneHotEncoder(), ["site"])
    )
    return make_pipeline(columns, LogisticRegression())


@pytest.fixture(scope="module")
def drifted():
    return cdot.backtest(history(), "state", "week")


def test_under_drift_it_advises_adapting(drifted):
    accuracy = drifted.summary["accuracy"]
    assert accuracy["cdot"] > 0.9 > 0.7 > accuracy["not adapting"]
    assert drifted.recommended in ("standardising", "cdot")
    assert f"{accuracy[drifted.recommended]:.1%}" in drifted.advice
    assert drifted.summary["labels"].tolist() == [0, 0, 0, 30, 160]
    assert set(drifted.table["rows"]) == {70}


def test_cdots_estimate_stands_beside_its_accuracy(drifted):
    frame = history()
    first, second = (frame[frame["week"] == week] for week in (0, 1))
    step = cdot.CDOT().fit(first[XY], first["state"]).adapt(second[XY]).history_[0]
    assert rows_of(drifted, "cdot").loc["1", "estimated_accuracy"] == step.estimated_accuracy
    unadapted = rows_of(drifted, "not adapting")
    assert unadapted.loc["1", "estimated_accuracy"] == step.unadapted_accuracy


def test_without_drift_it_advises_against():
    result = run(history(drift=0, n_periods=3))
    assert result.recommended == "not adapting"
    assert result.advice.startswith("Do not adapt:")


def test_the_figures_are_those_of_scikit_learn():
    frame = history(drift=0.7, n_periods=3)
    result = run(frame, n_labels=0)
    first, last, now = (frame[frame["week"] == week] for week in range(3))
    standard = (now[XY] - now[XY].mean()) / now[XY].std() * first[XY].std() + first[XY].mean()
    for method, trained, X in [
        ("not adapting", first, now[XY]),
        ("standardising", first, standard),
        ("retraining", last, now[XY]),
    ]:
        model, y = LogisticRegression().fit(trained[XY], trained["state"]), now["state"]
        proba = model.predict_proba(X)[:, 1]
        expected = {
            "accuracy": accuracy_score(y, model.predict(X)),
            "balanced_accuracy": balanced_accuracy_score(y, model.predict(X)),
            "log_loss": log_loss(y, proba),
            "auc": roc_auc_score(y, proba),
            "average_precision": average_precision_score(y == "worn", proba),
        }
        found = rows_of(result, method).loc["2", [*expected]].to_dict()
        assert found == pytest.approx(expected)
    assert "cdot with labels" not in result.summary.index


def test_a_periods_labels_reach_no_method_that_is_not_due_them():
    frame = history(n_periods=3)
    swapped = frame["state"].map({"good": "worn", "worn": "good"})
    flipped = frame.assign(state=frame["state"].where(frame["week"] < 2, swapped))
    results = run(frame), run(flipped)
    for method in ("not adapting", "standardising", "cdot", "retraining"):
        assert sum(rows_of(r, method).loc["2", "accuracy"] for r in results) == pytest.approx(1)


def test_rows_whose_labels_were_given_are_not_scored(monkeypatch):
    frame, given, adapt = history(n_periods=2), [], cdot.CDOT.adapt

    def spy(self, X, y=None):
        given.extend([] if y is None else X.index[pd.notna(y)])
        return adapt(self, X, y)

    monkeypatch.setattr(cdot.CDOT, "adapt", spy)
    result, first, rest = run(frame), frame[:80], frame[80:].drop(given)
    proba = LogisticRegression().fit(first[XY], first["state"]).predict_proba(rest[XY])
    assert len(given) == 10
    assert result.summary["log_loss"].iloc[0] == pytest.approx(log_loss(rest["state"], proba))


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_a_frozen_pipeline_on_categories_and_empty_cells(library):
    frame = history(n_periods=3).assign(site=["north", "south"] * 120, spare=1.0)
    frame.loc[::9, "x"] = np.nan
    columns = [*XY, "site"]
    model = pipeline().fit(frame.loc[:39, columns], frame.loc[:39, "state"])
    before = model.score(frame.loc[80:, columns], frame.loc[80:, "state"])
    table = pa.Table.from_pandas(frame)
    table = pytest.importorskip("polars").from_arrow(table) if library == "polars" else table
    accuracy = run(table, classifier=FrozenEstimator(model), n_labels=0).summary["accuracy"]
    assert accuracy["not adapting"] == pytest.approx(before)
    assert accuracy["cdot"] > before + 0.1
    assert accuracy["retraining"] > before + 0.05


def test_a_typo_and_a_category_that_one_period_lacks_are_noted():
    frame = history(n_periods=3).assign(site=["north", "south"] * 120)
    frame.loc[frame["week"] == 1, "site"] = "north"
    frame.loc[239, "state"] = "wron"
    result = run(frame, classifier=pipeline(), n_labels=0)
    assert "under 3 rows have them: 'wron'" in " ".join(result.notes)
    assert result.table["accuracy"].notna().all()
    assert "unknown categories" in " ".join(result.notes)


def test_retraining_reaches_back_over_tiny_periods():
    frame = history(drift=1, n_periods=7, n=10)
    result, recent, now = run(frame, n_labels=0), frame[40:60], frame[60:]
    proba = LogisticRegression().fit(recent[XY], recent["state"]).predict_proba(now[XY])
    found = rows_of(result, "retraining").loc["6", "log_loss"]
    assert found == pytest.approx(log_loss(now["state"], proba))


def test_an_untidy_history():
    frame = history(drift=0.2, n_periods=7, n=40).assign(serial=range(280))
    week = frame["week"]
    frame.loc[week.isin([0, 2]), "state"] = "good"
    frame.loc[(week == 3) | (frame.index == 279), "state"] = None
    frame.loc[week == 5, ["x", "state"]] = np.nan, "good"
    frame.loc[(week == 6) & (frame.index < 260), ["x", "state"]] = -9.0, "broken"
    result = cdot.backtest(frame.drop(range(161, 200))[::-1], "state", "week")
    table, notes = rows_of(result, "cdot"), " ".join(result.notes)
    assert table["rows"].to_dict() == {"2": 30, "3": 0, "4": 1, "5": 30, "6": 29}
    assert table["balanced_accuracy"].notna().tolist() == [False] * 4 + [True]
    assert "auc" not in table
    assert result.summary["accuracy"].notna().all()
    for words in ("Trained on period 0 to 1", "dates): 'serial'", "41 rows", "classes: 'broken'"):
        assert words in notes


def test_drifting_columns_and_a_classifier_with_no_probabilities():
    frame = history(drift=0, n_periods=2)
    frame["x"] += 9 * frame["week"]
    wrong, right = (
        run(frame, classifier=RidgeClassifier(), drifting=[name], n_labels=0).summary
        for name in "yx"
    )
    for method in ("standardising", "cdot"):
        assert right.loc[method, "accuracy"] > 0.9 > 0.6 > wrong.loc[method, "accuracy"]
    assert right["log_loss"].isna().all()


def test_the_papers_method_is_tested_without_labels():
    result = run(history(n_periods=2), preset="paper")
    assert result.summary["labels"].to_dict() == dict.fromkeys(
        ["not adapting", "standardising", "cdot", "retraining"], 0
    )


def test_identifiers_are_told_from_measurements():
    rng = np.random.default_rng(0)
    columns = {
        "key": [f"K{n:x}" for n in range(50)],
        "shuffled": rng.permutation(50),
        "clock": np.arange(50) * 60,
        "sent": pd.Timestamp("2025-01-01"),
        "count": rng.integers(10**6, size=50),
        "rising": np.linspace(0, 1, 50),
        "site": ["a", "b"] * 25,
    }
    assert identifiers(pd.DataFrame(columns), np.arange(50)) == [*columns][:4]


def advised(n_rows, **accuracies):
    """Each method is right in the first rows of each period, as many as its accuracy says."""
    table = pd.DataFrame(accuracies).rename(columns={"none": "not adapting"})
    ranks = np.arange(n_rows) / n_rows
    outcomes = [
        Outcome(np.arange(n_rows) % 2, {name: ranks < share for name, share in row.items()})
        for _, row in table.iterrows()
    ]
    return advise(Comparison(outcomes, "accuracy", 0.01), table.mean(), 10)


@pytest.mark.parametrize(
    ("n_rows", "others", "expected"),
    [
        (1000, {"cdot": [0.75] * 4}, "cdot"),
        (10, {"cdot": [0.8, 0.7, 0.8, 0.7]}, "not adapting"),
        (100_000, {"cdot": [0.705] * 4}, "not adapting"),
        (10_000, {"cdot": [0.95, 0.6, 0.85, 0.55]}, "not adapting"),
        (1000, {"cdot": [0.7, 0.7, 0.7, 0.95]}, "cdot"),
        (1000, {"standardising": [0.9] * 4, "cdot": [0.905] * 4}, "standardising"),
        (1000, {"cdot": [0.6] * 4, "retraining": [0.9] * 4}, "retraining"),
        (1000, {"cdot": [0.8] * 4, "retraining": [0.9] * 4}, "cdot"),
    ],
    ids=["clear", "chance", "trivial", "unsteady", "recent", "simpler", "only labels", "both"],
)
def test_the_advice_allows_for_noise_and_cost(n_rows, others, expected):
    method, sentence = advised(n_rows, none=[0.7] * 4, **others)
    assert method == expected
    assert ("may be chance" in sentence) == (n_rows in (10, 10_000))
    assert ("retraining" in sentence) == ("retraining" in others)
    assert sentence.startswith("Do not adapt") == (expected in ("not adapting", "retraining"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.to_numpy(), {}, "pandas, polars or Arrow"),
        (lambda f: f[:0], {}, "no rows"),
        (lambda f: f[:80], {}, "No labelled period is left"),
        (lambda f: f.assign(state=f["state"][:80]), {}, "No labelled period is left"),
        (lambda f: f.assign(state="good"), {}, "two classes or more"),
        (lambda f: f.assign(state=f["x"]), {}, "all whole numbers"),
        (lambda f: f.assign(week=f.index), {}, "Make longer periods"),
        (lambda f: f.assign(x=f["x"].mask(f.index == 99, np.inf)), {}, "In period 1: .*infinity"),
        (lambda f: f, {"features": ["x", "state"]}, "is the label"),
        (lambda f: f, {"ignore": ["z"]}, "no column 'z'"),
        (lambda f: f, {"classifier": LogisticRegression}, "not an instance"),
        (lambda f: f, {"n_labels": -1}, "n_labels must be"),
        (lambda f: f, {"metric": "f1"}, "metric must be"),
        (lambda f: f, {"min_gain": 2}, "0.01 is one point"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        run(change(history()), **options)
