"""Saying when the track is lost, and finding it again from a few labels."""

import warnings

import numpy as np
import pytest

import cdot
from cdot.datasets import moons, rotate_points


def only(labels, rows):
    known = np.full(len(labels), None)
    known[rows] = labels[rows]
    return known


@pytest.fixture(params=[100, 170])
def jumped(fit, request):
    """A model that has followed three steps and then met a jump, and the domains from there on."""
    stream = moons(n_steps=6, degrees=8, batch_size=100)
    model = fit(stream.X, stream.y, warmup=stream.targets[:3])
    later = [(rotate_points(d.X, request.param), d.y) for d in stream.domains[3:]]
    with pytest.warns(cdot.TrackingWarning, match="Batch 3 is uncertain"):
        model.adapt(later[0][0])
    assert model.score(*later[0]) < 0.8
    return model, later


def test_an_alarm_warns_once_and_is_carried_on(jumped):
    model, later = jumped
    with warnings.catch_warnings(action="error"):
        model.adapt(later[1][0]).adapt(later[2][0])
    assert [step.status for step in model.history_] == ["ok"] * 3 + ["uncertain"] * 3
    assert "an earlier batch" in model.history_[-1].reason


@pytest.mark.parametrize(("method", "n_steps"), [("correct", 5), ("adapt", 6)])
def test_five_suggested_labels_a_class_restore_the_track(jumped, method, n_steps):
    model, ((X, y), following, _) = jumped
    getattr(model, method)(X, only(y, model.suggest_labels(X, 10)))
    assert model.score(X, y) >= 0.97
    assert model.adapt(following[0]).score(*following) >= 0.97
    assert [step.status for step in model.history_[-2:]] == ["ok", "ok"]
    assert len(model.history_) == n_steps


def test_a_cluster_that_matches_no_class_is_flagged(fit, blobs):
    model = fit(*blobs((100, 100)))
    with pytest.warns(cdot.TrackingWarning):
        model.adapt(blobs((50, 50, 25), centres=[(0, 0), (10, 0), (5, 20)])[0])


def test_a_warning_turned_into_an_error_leaves_the_model_as_it_was(fit, blobs):
    X, y = blobs((100, 100))
    model = fit(X, y)
    with warnings.catch_warnings(action="error"), pytest.raises(cdot.TrackingWarning):
        model.adapt(rotate_points(X, 90))
    assert model.history_ == []
    assert model.score(X, y) == 1


def test_labels_reveal_a_swap_that_the_features_cannot(fit, blobs):
    model = fit(*blobs((100, 100)))
    X, y = blobs((50, 50))
    model.adapt(X, only(1 - y, np.arange(8)))
    for _ in range(3):
        X, y = blobs((50, 50))
        assert model.adapt(X).score(X, 1 - y) == 1


def test_one_wrong_label_does_not_move_the_track(fit, blobs):
    model = fit(*blobs((100, 100)))
    X, y = blobs((50, 50), shift=(1, 1))
    known = only(y, np.arange(6))
    known[0] = 1 - known[0]
    assert model.adapt(X, known).score(X, y) == 1


def test_labelled_batches_turn_a_boundary_that_no_cluster_shows():
    rng = np.random.default_rng(0)
    source, first, second = rng.uniform(-1, 1, (3, 400, 2))
    model = cdot.CDOT().fit(source, source[:, 0] > 0)
    with warnings.catch_warnings(action="ignore", category=cdot.TrackingWarning):
        model.adapt(first, first[:, 1] > 0).adapt(second)
    assert model.score(second, second[:, 1] > 0) > 0.9


def test_suggestions_are_distinct_rows_and_favour_the_unsure(blobs):
    X, y = blobs((300, 300), centres=[(0, 0), (3, 0)])
    model = cdot.CDOT().fit(X, y)
    sureness = model.predict_proba(X).max(axis=1)
    assert sureness[model.suggest_labels(X, 10)].mean() < sureness.mean()
    assert sorted(model.suggest_labels(np.ones((4, 2)), 9)) == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")
@pytest.mark.parametrize(("n_labels", "least"), [(10, 0.8), (30, 0.9)])
def test_right_labels_mend_a_real_stream_and_never_harm_it(fit, data_folder, n_labels, least):
    stream = cdot.datasets.load("gas")
    model = fit(stream.X, stream.y)
    for domain in stream.domains:
        X, y = domain.X, domain.y
        before = model.adapt(X).score(X, y)
        after = model.correct(X, only(y, model.suggest_labels(X, n_labels))).score(X, y)
        assert after > max(least, before - 0.02)


def test_labels_that_are_a_third_wrong_clear_no_alarm(jumped):
    model, ((X, y), *_) = jumped
    known, asked = np.full(len(y), None), model.suggest_labels(X, 18)
    known[asked] = y[asked] ^ (np.arange(18) % 3 == 0)
    assert model.correct(X, known).history_[-1].status == "uncertain"


@pytest.mark.parametrize("speed", [0, 0.3])
def test_probabilities_are_calibrated_where_classes_overlap(fit, blobs, speed):
    model = fit(*blobs((500, 500), centres=[(0, 0), (3, 0)]))
    for step in range(1, 6):
        X, y = blobs((2000, 2000), centres=[(0, 0), (3, speed * step)])
        model.adapt(X)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.025)
