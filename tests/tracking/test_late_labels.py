"""Labels and rows as they really come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import cdot
from cdot.datasets import moons

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")
STREAM = moons(n_steps=4, n_source=190, batch_size=100)


def first(labels, n):
    return np.where(np.arange(len(labels)) < n, labels, None)


@pytest.mark.parametrize("is_saved", [False, True])
def test_late_labels_give_the_model_that_labels_on_time_give(fit, tmp_path, is_saved):
    on_time, late = (fit(STREAM.X, STREAM.y) for _ in range(2))
    for step, domain in enumerate(STREAM.domains):
        on_time.adapt(domain.X, first(domain.y, 10 * (step == 1)))
        late.adapt(domain.X)
    if is_saved:
        late.save(tmp_path / "model")
        late = cdot.load(tmp_path / "model")
    X, y = STREAM.domains[1].X.astype(np.float32), STREAM.domains[1].y
    late.correct(X[9:3:-1], y[9:3:-1], step=1).correct(X[:4], y[:4], step=-3)
    assert late.history_ == on_time.history_
    np.testing.assert_array_equal(late.predict_proba(X), on_time.predict_proba(X))


def test_rows_of_another_step_are_refused():
    model = cdot.CDOT(label_reach=2).fit(STREAM.X, STREAM.y, STREAM.targets)
    before, old = list(model.history_), STREAM.domains[2]
    assert model.correctable_steps_ == range(2, 4)
    for X, step, message in [
        (old.X, -1, "100 of these 100 rows were not in step 3.*pass step=2"),
        (np.vstack([old.X[1:], STREAM.X[:1]]), 2, r"1 of these 100 .*\(the first is row 99\)"),
        (STREAM.targets[1], 1, "too far back.*label_reach"),
        (old.X, 4, "no step 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.correct(X, old.y, step=step)
    assert model.history_ == before


def test_labels_reach_rows_that_the_sample_left_out(blobs):
    model, (X, y) = cdot.CDOT(max_rows=50).fit(*blobs()), blobs((500, 500))
    step = model.adapt(X).correct(X[:20], 1 - y[:20]).history_[-1]
    assert (step.n_rows, step.n_labelled) == (1000, 20)
    assert model.score(X, 1 - y) == 1
    with pytest.raises(ValueError, match="not in step 0"):
        model.correct(X[:20] + 0.01, y[:20])


def test_changing_a_batch_afterwards_changes_nothing(blobs):
    model, (X, y) = cdot.CDOT().fit(*blobs()), blobs()
    kept = X.copy()
    model.adapt(X)
    X[:] = 0
    assert model.correct(kept, y).score(kept, y) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_single_rows_wait_until_they_make_a_batch(blobs, frame, tmp_path):
    def table(X):
        return frame({"u": X[:, 0], "v": X[:, 1]})

    (source, labels), (X, y) = blobs((100, 100)), blobs((15, 15), shift=3)
    singly, whole = (cdot.CDOT(classifier=LogisticRegression()) for _ in range(2))
    whole.fit(table(source), labels).adapt(table(X), first(y, 1))
    singly.fit(table(source), labels, warmup=(table(row) for row in X[:29, None]))
    singly.correct(table(X[:1]), y[:1], step=0).save(tmp_path / "model")
    loaded = cdot.load(tmp_path / "model", classifier=FrozenEstimator(singly.classifier_))
    for model in (singly, loaded):
        model.adapt(table(X[29:]))
        assert [step.status for step in model.history_] == ["skipped"] * 29 + ["ok"]
        np.testing.assert_allclose(model.predict_proba(table(X)), whole.predict_proba(table(X)))


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
@pytest.mark.parametrize("is_late", [False, True])
def test_a_label_of_a_new_class_adds_the_class(blobs, tmp_path, classifier, is_late):
    names = np.array(["dry", "wet", "icy"])
    (source, labels), (X, y) = blobs((100, 100)), blobs((40, 40, 40), shift=1)
    model = cdot.CDOT(classifier=classifier).fit(source, names[labels], [source[:50]])
    few = np.flatnonzero(y == 2)[:2]
    if is_late:
        model.adapt(X).adapt(blobs((40, 40), shift=1)[0]).correct(X[few], names[y[few]], step=1)
    else:
        model.adapt(X, np.where(np.isin(np.arange(120), few), names[y], None))
    assert model.classes_.tolist() == ["dry", "icy", "wet"]
    assert model.history_[0].class_shares[1] == 0
    model.save(tmp_path / "model")
    X, y = blobs((40, 40, 40), shift=2)
    for each in (model, cdot.load(tmp_path / "model", classifier=classifier)):
        assert each.adapt(X).score(X, names[y]) > 0.97


@pytest.mark.parametrize(
    ("classes", "slip"),
    [(["dry", "wet"], "Wet "), (["dry", "wet"], ""), ([0, 1], -1), ([0, 1], "1")],
)
def test_a_slip_is_not_a_new_class(fit, blobs, classes, slip):
    X, y = blobs()
    model = fit(X, np.array(classes)[y])
    with pytest.raises(ValueError, match="does not look like a new one"):
        model.adapt(X, [slip] + [None] * 49)


@pytest.mark.parametrize("is_sensor", [False, True])
def test_a_labelled_history_tells_a_sensor_from_a_season(is_sensor):
    rng = np.random.default_rng(0)

    def period(k):
        X = rng.normal([0.3 * k * (not is_sensor), 0, 0], size=(400, 3))
        return X + 0.3 * k * is_sensor * np.eye(3)[0], X[:, 0] + X[:, 1] / 2 > 0

    X, y = map(np.concatenate, zip(*map(period, range(4)), strict=True))
    model = cdot.CDOT().fit(X, y, periods=np.repeat(range(2020, 2024), 400))
    for X, y in map(period, range(4, 8)):
        assert model.adapt(X).score(X, y) > 0.88
