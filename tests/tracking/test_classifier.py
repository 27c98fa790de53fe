"""The user's own model, and ours where none is given."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cdot
from cdot.tracking.classifier import Labelled, fit_boosting, fit_forest

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


def pumps(seed, n=1500, gain=1.0):
    """A rule with a category in it. `flow` is read through `gain`, and `site` is a code."""
    rng = np.random.default_rng(seed)
    flow, heat = rng.gamma(5, 20, n), rng.normal(60, 8, n)
    make, site = rng.choice(["north", "south", "east"], n), rng.integers(30, size=n) * 10
    table = pd.DataFrame({"flow": gain * flow, "heat": heat, "make": make, "site": site})
    return table, np.where(((flow > 110) != (make == "east")) & (heat < 70), "worn", "fine")


def pipeline():
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["make", "site"]), remainder="passthrough"
    )
    return make_pipeline(encode, HistGradientBoostingClassifier(max_iter=30))


@pytest.mark.parametrize("frozen", [False, True])
def test_with_no_drift_a_pipeline_answers_as_it_would_alone(frozen):
    mine, (X, _) = pipeline().fit(*pumps(0 + 5 * frozen)), pumps(1)
    model = cdot.CDOT(classifier=FrozenEstimator(mine) if frozen else pipeline()).fit(*pumps(0))
    np.testing.assert_array_equal(model.predict_proba(X), mine.predict_proba(X))
    assert np.abs(model.adapt(X).predict_proba(X) - mine.predict_proba(X)).mean() < 0.005


def test_a_named_sensor_is_corrected_and_the_other_columns_are_not():
    mine = pipeline().fit(*pumps(0))
    model = cdot.CDOT(classifier=FrozenEstimator(mine), drifting=["flow"]).fit(*pumps(0))
    for seed, gain in enumerate([1.2, 1.5, 1.9], start=1):
        X, y = pumps(seed, gain=gain)
        model.adapt(X)
    assert model.score(X, y) > 0.96 > 0.7 > mine.score(X, y)
    corrected = model.inverse_transform(X)
    pd.testing.assert_frame_equal(corrected.drop(columns="flow"), X.drop(columns="flow"))
    assert np.median(X.flow / corrected.flow) == pytest.approx(1.9, rel=0.05)


def test_a_corrected_code_is_one_that_the_classifier_knows():
    X, y = pumps(1)
    X, y = X[X.site > 100], y[X.site > 100]
    assert cdot.CDOT(classifier=pipeline()).fit(*pumps(0)).adapt(X).score(X, y) > 0.95


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_a_rare_class_keeps_its_rate(classifier):
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.03
    X = rng.standard_normal((len(y), 3)) + y[:, None]
    model = cdot.CDOT(classifier=classifier, max_rows=1000).fit(X[:20_000], y[:20_000])
    rate = model.adapt(X[20_000:]).predict_proba(X[20_000:])[:, 1].mean()
    assert rate == pytest.approx(0.03, abs=0.007)


def test_a_tuned_threshold_is_kept(blobs):
    centres = [(0, 0), (1.5, 0)]
    source, (X, _) = blobs((900, 100), centres=centres), blobs((900, 100), centres=centres)
    mine = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(*source)
    model = cdot.CDOT(classifier=FrozenEstimator(mine)).fit(*source).adapt(X)
    assert model.score(X, mine.predict(X)) > 0.98
    assert mine.estimator_.score(X, mine.predict(X)) < 0.85


def test_a_frozen_model_of_other_classes_is_refused(blobs):
    X, y = blobs()
    with pytest.raises(
        ValueError, match=r"knows the classes \[1, 2\], but the source has \[0, 1\]"
    ):
        cdot.CDOT(classifier=FrozenEstimator(LogisticRegression().fit(X, y + 1))).fit(X, y)


def test_a_saved_model_takes_the_users_classifier_again(tmp_path):
    X, _ = pumps(1, gain=1.5)
    model = cdot.CDOT(classifier=pipeline(), drifting=["flow"]).fit(*pumps(0)).adapt(X)
    model.save(tmp_path / "model")
    for classifier in (FrozenEstimator(model.classifier_), pipeline()):
        loaded = cdot.load(tmp_path / "model", classifier=classifier)
        np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_trees_as_arrays_give_scikit_learns_probabilities(n_classes):
    X, y = make_classification(700, n_informative=5, n_classes=n_classes, random_state=0)
    X = X.astype(np.float32)
    data = Labelled(X[:300], y[:300], np.ones(300))
    for ours, theirs in [
        (fit_forest(data, data.shares, 0)[0], RandomForestClassifier(random_state=0)),
        (fit_boosting(data, data.shares, 0), HistGradientBoostingClassifier()),
    ]:
        expected = theirs.fit(X[:300], y[:300]).predict_proba(X[300:])
        np.testing.assert_allclose(ours.proba(X[300:]), expected, atol=1e-6)


RULES = {
    "boxes": lambda X: ((X[:, 0] > 0) != (X[:, 1] > 0.4)) & (X[:, 2] < 1),
    "rare corner": lambda X: (X[:, 0] > 1) & (X[:, 1] > 0.8),
    "product": lambda X: X[:, 0] + X[:, 1] * X[:, 2] > 0,
    "plane": lambda X: X.sum(axis=1) > 0,
}


@pytest.mark.parametrize("rule", RULES)
def test_ours_is_within_a_point_of_the_best_of_three(rule):
    X = np.random.default_rng(0).standard_normal((7000, 10))
    y = RULES[rule](X)
    source, test = (X[:2000], y[:2000]), (X[2000:], y[2000:])
    baselines = [
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(random_state=0),
        HistGradientBoostingClassifier(),
    ]
    best = max(each.fit(*source).score(*test) for each in baselines)
    assert cdot.CDOT().fit(*source).adapt(test[0]).score(*test) > best - 0.01


def test_labels_teach_a_new_rule_that_no_cluster_shows():
    rng = np.random.default_rng(0)
    source, *batches = rng.uniform(-1, 1, (6, 400, 2))
    model = cdot.CDOT().fit(source, source[:, 0] > 0)
    for X in batches:
        y = X[:, 0] * X[:, 1] > 0
        model.adapt(X, [*y[:30], *[None] * 370])
    assert model.score(X[30:], y[30:]) > 0.88
    assert model.history_[-1].weights["retrained"] > 0.1
