"""Inputs as users bring them. Any warning is a failure."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import cdot

pytestmark = pytest.mark.filterwarnings("error")
SHIFT = np.array([1.5, 1.0])
both_presets = pytest.mark.parametrize("preset", ["auto", "paper"])


@pytest.fixture
def pair(blobs):
    return *blobs((30, 30)), *blobs((25, 25), SHIFT)


def labels_after(X, y, batch, **params):
    return cdot.fit_sequence(X, y, [batch], **params).labels[0]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X * 1000,
        lambda X: X * 0.001,
        lambda X: X * [1e-3, 1e5] + [0, 101325],
        lambda X: (X * 60 + 300).astype(np.int16),
        lambda X: (X * 12 + 50).astype(np.uint8).reshape(-1, 1, 2),
        lambda X: (X + 1e4).astype(np.float32),
        lambda X: np.c_[X, np.full(len(X), 1.7e9)],
        lambda X: np.c_[X, X],
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X).astype("Float64"),
    ],
)
def test_units_and_types_do_not_matter(pair, convert):
    X, y, batch, truth = pair
    np.testing.assert_array_equal(labels_after(convert(X), y, convert(batch)), truth)


@both_presets
@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pd.Categorical])
@pytest.mark.parametrize("names", [(-1, 1), ("good", "bad"), (False, True), (2.0, 7.0)])
def test_labels_come_back_as_given(pair, names, wrap, preset):
    X, y, batch, truth = pair
    labels = labels_after(X, wrap([names[code] for code in y]), batch, preset=preset).tolist()
    assert labels == [names[code] for code in truth]
    assert type(labels[0]) is type(names[0])


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
@pytest.mark.parametrize("names", [(-1, 1), ("good", "bad")])
def test_only_none_and_nan_mean_unlabelled(pair, names, blank):
    X, y, batch, truth = pair
    model = cdot.CDOT().fit(X, [names[code] for code in y])
    model.adapt(batch, [names[code] for code in truth[:7]] + [blank] * 43)
    assert model.history_[0].n_labelled == 7
    with pytest.raises(ValueError, match="needs a label"):
        cdot.CDOT().fit(X, [names[code] for code in y[1:]] + [blank])


@pytest.mark.parametrize(
    ("preset", "bad"), [("auto", np.inf), ("paper", np.inf), ("paper", np.nan)]
)
def test_a_failed_adapt_names_the_cell_and_changes_nothing(pair, bad, preset):
    X, y, batch, _ = pair
    frame = pd.DataFrame(batch, columns=["volts", "pascals"])
    model = cdot.CDOT(preset).fit(pd.DataFrame(X, columns=frame.columns), y).adapt(frame)
    before = pickle.dumps(model)
    frame.iloc[4, 1] = bad
    with pytest.raises(ValueError, match=r"batch 1, column 'pascals' \(first in row 4\)"):
        model.adapt(frame)
    assert pickle.dumps(model) == before


@both_presets
@pytest.mark.parametrize("n_rows", [0, 1, 2])
def test_tiny_batches_are_labelled_and_wait_for_the_next(pair, n_rows, preset):
    X, y, batch, _ = pair
    result = cdot.fit_sequence(X, y, [X[:n_rows], batch], preset=preset)
    assert [step.status for step in result.steps] == ["skipped", "ok"]
    np.testing.assert_array_equal(result.labels[0], y[:n_rows])
    unbroken = cdot.fit_sequence(X, y, [np.vstack([X[:n_rows], batch])], preset=preset)
    np.testing.assert_array_equal(result.mapped[1], unbroken.mapped[0])


@pytest.mark.parametrize("speed", [0, 0.5])
@pytest.mark.parametrize("counts", [(60, 0, 0), (0, 30, 30), (80, 15, 5)])
def test_class_shares_may_change_and_come_back(fit, blobs, counts, speed):
    model = fit(*blobs((30, 30, 30)))
    for step, now in enumerate([counts] * 5 + [(20, 20, 20)], start=1):
        batch, truth = blobs(now, speed * step * SHIFT)
        np.testing.assert_array_equal(model.adapt(batch).predict(batch), truth)
        shares = model.history_[-1].class_shares
        np.testing.assert_allclose(shares, np.divide(now, sum(now)), atol=0.03)


@pytest.mark.parametrize("far", [100, 1e9])
@pytest.mark.parametrize("where", ["source", "batch"])
def test_one_outlier_leaves_the_others_alone(pair, where, far):
    X, y, batch, truth = pair
    (X if where == "source" else batch)[0] = far
    np.testing.assert_array_equal(labels_after(X, y, batch)[1:], truth[1:])


def test_the_same_batch_again_and_again_changes_nothing(blobs):
    (X, y), (batch, truth) = blobs((30, 30)), blobs()
    result = cdot.fit_sequence(X, y, [batch] * 30)
    np.testing.assert_array_equal(result.labels[-1], truth)
    np.testing.assert_allclose(result.mapped[-1].std(axis=0), X.std(axis=0), rtol=0.05)


@both_presets
@pytest.mark.parametrize(
    ("X", "y", "batch"),
    [
        (np.ones((8, 3)), [0, 1] * 4, np.ones((5, 3))),
        (np.ones((8, 3)), [0, 1] * 4, np.arange(15).reshape(5, 3)),
        ([[0.0], [1.0]], [0, 1], [[0.1], [0.9], [1.2]]),
        ([[0, 0], [4, 4]] * 40, [0, 1] * 40, [[1, 1]] * 9),
    ],
)
def test_degenerate_clouds_give_valid_probabilities(X, y, batch, preset):
    with warnings.catch_warnings(action="ignore", category=cdot.TrackingWarning):
        model = cdot.CDOT(preset).fit(X, y, warmup=[batch] * 3)
    np.testing.assert_allclose(model.predict_proba(batch).sum(axis=1), 1)
    assert np.isfinite(model.mapped_).all()


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"reg": 0}, "reg must be"),
        ({"time_reg": -1}, "time_reg must be"),
        ({"preset": "best"}, "preset must be"),
        ({"cost": "static"}, "paper"),
        ({"max_rows": 2.5}, "max_rows must be"),
        ({"drifting": [2]}, "numbered from 0 to 1"),
        ({"drifting": "load"}, "must be a list of columns"),
        ({"drifting": [0], "preset": "paper"}, "for the default"),
        ({"settings": {"tail": 3}}, "settings must be"),
        ({"regg": 1}, "regg"),
    ],
)
def test_bad_options_are_named(pair, params, cause):
    with pytest.raises(ValueError, match=cause):
        labels_after(*pair[:3], **params)


def test_bad_data_is_named(pair):
    X, y, batch, truth = pair
    model = cdot.CDOT().fit(X, y)
    for call, cause in [
        (lambda: cdot.CDOT().fit(X, y[1:]), "60 rows and 59 labels"),
        (lambda: model.fit(X[:, :1], 0 * y), "one class"),
        (lambda: cdot.CDOT("paper").fit(pd.DataFrame({"a": X[:, 0], "site": "x"}), y), "'site'"),
        (lambda: model.adapt(batch[:, :1]), "1 features"),
        (lambda: model.adapt(batch, truth[1:]), "50 rows and 49 labels"),
        (lambda: model.adapt(batch, truth - 1), "-1 in batch 0 is not one of"),
        (lambda: model.correct(batch, truth), "no step"),
        (lambda: model.suggest_labels(batch, -1), "n must be"),
        (lambda: cdot.fit_sequence(X, y, batch), r"\[X\]"),
        (lambda: cdot.fit_sequence(X, y, [batch]).predict(batch, step=1), "no step 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert model.score(X, y) == 1


@pytest.mark.parametrize("names", [["a", "b"], [10, 20]])
def test_columns_are_matched_by_name(pair, names):
    X, y, batch, truth = pair
    source, frame = (pd.DataFrame(rows, columns=names) for rows in (X, batch))
    model = cdot.CDOT().fit(source, y).adapt(frame[names[::-1]])
    np.testing.assert_array_equal(model.predict(frame[names[::-1]]), truth)
    with pytest.raises(ValueError, match=r"missing .* unknown \['c'\]"):
        model.predict(frame.set_axis([names[0], "c"], axis=1))


@both_presets
def test_the_callers_arrays_and_the_model_are_independent(pair, preset):
    X, y, batch, truth = pair
    originals = X.copy(), y.copy(), batch.copy()
    model = cdot.CDOT(preset).fit(X, y).adapt(batch)
    mapped = model.mapped_.copy()
    for array, original in zip((X, y, batch), originals, strict=True):
        np.testing.assert_array_equal(array, original)
        array[:] = 0
    model.mapped_[:] = 0
    np.testing.assert_array_equal(model.mapped_, mapped)
    np.testing.assert_array_equal(model.predict(originals[2]), truth)


@both_presets
def test_transform_moves_unseen_rows_with_the_drift(blobs, preset):
    (X, y), (unseen, _) = blobs((100, 100)), blobs()
    model = cdot.CDOT(preset, reg=0.01 if preset == "paper" else None).fit(X, y).adapt(X + SHIFT)
    moved = model.transform(unseen)
    assert np.median(np.linalg.norm(moved - unseen - SHIFT, axis=1)) < 0.3
    np.testing.assert_allclose(model.transform(unseen[:1]), moved[:1])
    assert np.median(np.linalg.norm(model.inverse_transform(moved) - unseen, axis=1)) < 0.3
    assert np.isfinite(model.transform([[1e9, -1e9]])).all()
