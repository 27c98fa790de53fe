"""Estimated accuracy, column drift and status."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import cdot
from cdot.datasets import moons
from cdot.tracking.monitor.accuracy import estimate

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


def halves(rng, n, shift=0.0):
    """No cluster shows the boundary. The sensor `a` reads `shift` too high."""
    X = rng.normal(size=(n, 4))
    return pd.DataFrame(X + shift * np.eye(4)[0], columns=list("abcd")), X[:, 0] + X[:, 1] / 2 > 0


@pytest.mark.parametrize("gap", [1.5, 3])
def test_with_no_drift_the_estimate_is_the_bayes_accuracy(blobs, gap):
    centres = [(0, 0), (gap, 0)]
    model = cdot.CDOT().fit(*blobs((600, 600), centres=centres))
    X, y = blobs((1500, 1500), centres=centres)
    step = model.adapt(X).history_[-1]
    assert step.estimated_accuracy == pytest.approx(norm.cdf(gap / 2), abs=0.035)
    assert step.accuracy_interval[0] < model.score(X, y) < step.accuracy_interval[1]
    assert np.ptp(step.accuracy_interval) < 0.15
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(step.estimated_accuracy, 0.01)
    assert step.status == "ok"


def test_the_unadapted_estimate_falls_while_ours_holds(fit):
    stream = moons(n_steps=6, batch_size=200)
    model, last = fit(stream.X, stream.y), stream.domains[-1]
    unadapted = model.score(last.X, last.y)
    step = [model.adapt(X).history_[-1] for X in stream.targets][-1]
    assert unadapted < 0.7
    assert step.unadapted_accuracy == pytest.approx(unadapted, abs=0.03)
    assert step.estimated_accuracy > 0.97


def test_column_drift_is_in_the_sources_deviations():
    rng = np.random.default_rng(0)

    def draw(shift, gain, share, missing):
        X = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["still", "zero", "gain", "dead"])
        X = X.assign(zero=100 * (X.zero + shift), gain=X.gain * gain)
        X["dead"] = X.dead.mask(rng.random(3000) < missing)
        return X.assign(kind=np.where(rng.random(3000) < share, "a", "b"))

    source = draw(0, 1, 0.5, 0)
    model = cdot.CDOT().fit(source, source.still > 0)
    first, second = (model.adapt(draw(1.5, 2, 0.9, 0.25)).history_[-1] for _ in range(2))
    expected = {"still": 0, "zero": 1.5, "gain": 1, "dead": 0.5, "kind": 0.8}
    assert second.column_drift == pytest.approx(expected, abs=0.09)
    assert first.drift == pytest.approx(np.sqrt(np.mean(np.square([*expected.values()]))), 0.05)
    assert second.drift < 0.06


def test_a_shift_that_may_be_the_sensors_is_uncertain_until_it_is_named():
    rng = np.random.default_rng(1)
    source, (X, y) = halves(rng, 1500), halves(rng, 1000, shift=1.5)
    step = cdot.CDOT().fit(*source).adapt(X).history_[-1]
    assert step.status == "uncertain"
    assert "drifting=" in step.advice
    named = cdot.CDOT(drifting=["a"]).fit(*source).adapt(X)
    assert named.score(X, y) > 0.9
    assert named.history_[-1].status == "ok"


@pytest.mark.parametrize("degrees", [0, 8])
@pytest.mark.parametrize("spoil", [lambda X: X * [1000, 1], lambda X: X * [0, 1] - [999, 0]])
def test_the_status_clears_after_one_bad_batch(fit, spoil, degrees):
    stream = moons(n_steps=7, degrees=degrees, batch_size=200)
    model = fit(stream.X, stream.y, stream.targets[:4])
    model.adapt(spoil(stream.targets[4]))
    if model.score(spoil(stream.targets[4]), stream.domains[4].y) < 0.8:
        assert model.history_[-1].status == "uncertain"
    for domain in stream.domains[5:]:
        assert model.adapt(domain.X).score(domain.X, domain.y) > 0.95
        assert model.history_[-1].status == "ok"


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_confidence_falls_only_if_the_deciding_column_is_missing(blobs, classifier):
    centres = [(0, 0), (10, 0), (20, 0)]
    model = cdot.CDOT(classifier=classifier).fit(*blobs((100, 100, 100), centres=centres))
    X, y = blobs((50, 50, 50), centres=centres)
    assert model.predict_proba(X * [np.nan, 1]).max(axis=1).mean() < 0.5
    np.testing.assert_allclose(model.predict_proba(X * np.nan), 1 / 3, atol=0.03)
    assert model.predict_proba(X * [1, np.nan])[np.arange(150), y].mean() > 0.95


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_a_dead_deciding_sensor_makes_the_step_uncertain(blobs, classifier):
    model = cdot.CDOT(classifier=classifier).fit(*blobs((200, 200)))
    step = model.adapt(blobs((100, 100))[0] * [np.nan, 1]).history_[-1]
    assert (step.status, step.estimated_accuracy < 0.7) == ("uncertain", True)
    assert "missing" in step.reason
    assert model.adapt(blobs((100, 100))[0]).history_[-1].status == "ok"


def test_an_overconfident_classifier_is_judged_by_ours(blobs):
    (X, y), (Z, z) = (blobs((500, 500), centres=[(0, 0), (2, 0)]) for _ in range(2))
    model = cdot.CDOT(classifier=GaussianNB()).fit(X.repeat(10, axis=1), y)
    step = model.adapt(Z := Z.repeat(10, axis=1)).history_[-1]
    assert model.classifier_.predict_proba(Z).max(axis=1).mean() > 0.95
    assert step.estimated_accuracy == pytest.approx(model.score(Z, z), abs=0.05)


def test_labels_sharpen_the_estimate():
    rng = np.random.default_rng(0)
    model, (X, y) = cdot.CDOT().fit(*halves(rng, 600)), halves(rng, 600, shift=1)
    blind = model.adapt(X).history_[-1]
    told = model.correct(X[:200], y[:200]).history_[-1]
    assert np.ptp(told.accuracy_interval) < np.ptp(blind.accuracy_interval) / 2
    assert told.estimated_accuracy == pytest.approx(model.score(X[200:], y[200:]), abs=0.05)


def test_labels_cannot_flatter_a_mixture_in_many_dimensions():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 10
    model = cdot.CDOT().fit(rng.normal(size=(300, 50)) + 3 * np.eye(10, 50)[y], y)
    model.adapt(rng.normal(size=(60, 50)), np.where(np.arange(60) < 20, y[:60], None))
    assert model.history_[-1].estimated_accuracy < 0.35


def test_the_interval_of_a_known_rate_is_the_binomial_one():
    mean, interval = estimate(0.8, effective_rows=1e9, surplus=0, n_labels=0, n_rows=10_000)
    assert mean == 0.8
    assert interval == pytest.approx(norm.interval(0.9, 0.8, 0.004), abs=2e-4)


@pytest.mark.parametrize(("reg", "status"), [(0.5, "ok"), (100.0, "uncertain")])
def test_the_paper_preset_has_the_monitor(reg, status):
    stream = moons(n_steps=3)
    result = cdot.fit_sequence(stream.X, stream.y, stream.targets, preset="paper", reg=reg)
    step, accuracy = result.steps[-1], np.mean(result.labels[-1] == stream.domains[-1].y)
    assert step.status == status
    assert step.accuracy_interval[0] <= accuracy <= step.accuracy_interval[1]
    assert set(step.column_drift) == {0, 1}


def test_a_table_of_nothing_but_categories_keeps_its_rows():
    X = pd.DataFrame({"kind": ["a", "a", "b"] * 30})
    model = cdot.CDOT().fit(X, X.kind)
    assert model.score(X, X.kind) == model.source_accuracy_ == 1


def test_no_confidence_is_lost_while_no_column_moves():
    rng = np.random.default_rng(0)
    y = rng.random(24_000) < 0.02
    X = rng.normal(size=(len(y), 3)) + 1.6 * np.outer(y, [1, 0, 0])
    model = cdot.CDOT(classifier=LogisticRegression(), max_rows=2000).fit(X[:20_000], y[:20_000])
    assert model.adapt(X[20_000:])._track.monitor.smoothing < 0.005
