"""What the default follows, and what it leaves alone."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsClassifier

import cdot
from cdot.benchmark import evaluate
from cdot.datasets import load, moons, rotate_points, synthetic


def online_accuracy(fit, stream, units=1):
    model = fit(stream.X * units, stream.y)
    scores = [model.adapt(d.X * units).score(d.X_test * units, d.y_test) for d in stream.domains]
    assert all(step.status == "ok" or scores[step.step] < 0.95 for step in model.history_)
    return np.mean(scores)


@pytest.mark.parametrize("units", [(1, 1), (1e4, 1e-3)])
def test_follows_moons_through_a_whole_turn_in_any_units(fit, units):
    assert online_accuracy(fit, moons(n_steps=20, random_counts=True), np.array(units)) > 0.99


@pytest.mark.parametrize(("seed", "batch_size"), [(4, 50), (38, 50), (302, 30)])
def test_moons_half_a_turn_on_are_not_taken_for_the_source(fit, seed, batch_size):
    stream = moons(n_steps=12, batch_size=batch_size, random_counts=True, random_state=seed)
    assert online_accuracy(fit, stream) > 0.98


@pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")
@pytest.mark.parametrize("n_features", [2, 20])
@pytest.mark.parametrize(
    ("drift", "least"),
    [("translation", 0.99), ("rotation", 0.98), ("crossing", 0.88), ("class-shares", 0.99)],
)
def test_follows_gaussian_classes(fit, drift, least, n_features):
    """While classes cross, no classifier can average more than about 0.915."""
    assert online_accuracy(fit, synthetic(drift, n_features=n_features)) > least


def test_a_symmetric_cloud_that_turns_is_not_taken_for_the_source(blobs):
    square = np.array([[5, 5], [-5, 5], [-5, -5], [5, -5]])
    model = cdot.CDOT().fit(*blobs([50] * 4, centres=square))
    for angle in range(15, 200, 15):
        batch, truth = blobs([25] * 4, centres=rotate_points(square, angle))
        assert model.adapt(batch).score(batch, truth) == 1


@pytest.mark.parametrize("seed", range(4))
def test_batches_show_the_low_density_gaps_that_a_small_source_cannot(seed):
    rng, corners = np.random.default_rng(seed), np.array([[2.1, 0], [0, 2.1], [-2.1, 0], [0, -2.1]])

    def draw(n, step):
        y = np.arange(n) % 4
        centres = rotate_points(corners, 3 * step) * (1 + step / 20)
        return centres[y] + rng.standard_normal((n, 2)), y

    model = cdot.CDOT().fit(*draw(200, 0), warmup=[draw(400, step)[0] for step in range(1, 31)])
    assert model.score(*draw(1000, 30)) > 0.98


@pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")
@pytest.mark.parametrize(("gain", "offset"), [(0, 2), (0.4, 1)])
def test_follows_skewed_sensors_whose_zeros_and_gains_drift(gain, offset):
    """The columns are tracked as logarithms, and the offsets carry some of them through zero."""
    X, y = load_breast_cancer(return_X_y=True)
    rates = np.random.default_rng(0).standard_normal((2, X.shape[1]))

    def read(rows, time):
        return rows * np.exp(gain * time * rates[0]) + offset * time * rates[1] * X.std(axis=0)

    batches = [read(X[1::2], time) for time in np.linspace(0.1, 1, 10)]
    result = cdot.fit_sequence(X[::2], y[::2], batches)
    assert min((labels == y[1::2]).mean() for labels in result.labels) > 0.93


def test_new_zeros_and_gains_are_recovered(blobs, tmp_path):
    (X, y), gains, zeros = blobs((300, 300, 300)), np.array([1.5, 0.7]), np.array([3, -2])
    result = cdot.fit_sequence(X, y, [blobs((300, 300, 300))[0] * gains + zeros])
    assert result.steps[0].weights == {"zero and gain": 1}
    assert np.abs(result.mapped[0] - (X * gains + zeros)).mean() < 0.15
    result.model.save(tmp_path / "model")
    model = cdot.load(tmp_path / "model")
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)


@pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")
@pytest.mark.parametrize(("name", "least"), [("keystroke", 0.89), ("gas", 0.75), ("weather", 0.75)])
def test_follows_real_streams(data_folder, name, least):
    assert evaluate(cdot.CDOT(), load(name), full_matrix=False).online >= least


def undrifted(kind, n_rows):
    rng = np.random.default_rng(1)
    if kind == "binary":
        y = rng.integers(3, size=n_rows)
        return 1.0 * (rng.random((n_rows, 20)) < rng.uniform(0.2, 0.8, (3, 20))[y]), y
    if kind == "forty classes":
        y = np.arange(n_rows) % 40
        return rng.standard_normal((40, 12))[y] + rng.standard_normal((n_rows, 12)), y
    if kind == "seasons":
        X = rng.standard_normal((n_rows, 3)) + np.sin(np.arange(n_rows) / 200)[:, None]
        return X, X[:, 0] + 0.3 * rng.standard_normal(n_rows) > 0
    options = {"overlapping": {"class_sep": 0.5}, "unbalanced": {"weights": [0.93]}}[kind]
    return make_classification(n_rows, 8, random_state=1, **options)


@pytest.mark.parametrize(
    "kind", ["overlapping", "unbalanced", "binary", "forty classes", "seasons"]
)
def test_does_no_harm_where_nothing_drifts(kind):
    X, y = undrifted(kind, 800 + 30 * 100)
    with warnings.catch_warnings(action="error"):
        # Nothing tells these seasons from a drifting sensor, and the user is told so.
        if kind == "seasons":
            warnings.filterwarnings("ignore", ".*a real change fit the batch alike")
        result = cdot.fit_sequence(X[:800], y[:800], np.split(X[800:], 30))
    unadapted = max(
        model.fit(X[:800], y[:800]).score(X[800:], y[800:])
        for model in (KNeighborsClassifier(), LogisticRegression())
    )
    assert (np.concatenate(result.labels) == y[800:]).mean() > unadapted - 0.01


def test_drift_is_the_move_over_the_spread_of_the_source(blobs):
    X, y = blobs((300, 300), centres=[(0, 0), (8, 8)])
    steps = cdot.fit_sequence(X, y, [X, X + np.array([3, 0])]).steps
    assert steps[0].drift == 0
    assert steps[1].drift == pytest.approx(3 / np.sqrt(X.var(axis=0).sum()), rel=0.05)


def test_a_bounded_summary_keeps_a_rare_class(blobs):
    model = cdot.CDOT(max_rows=200).fit(*blobs((10_000, 10_000, 12)))
    assert len(model.mapped_) <= 200
    assert (model.mapped_labels_ == 2).sum() == 12
    batch, truth = blobs((10_000, 10_000, 30), shift=(2, 1))
    labels = model.adapt(batch).predict(batch)
    assert (labels == truth).mean() > 0.999
    assert (labels[truth == 2] == 2).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_of_a_large_batch_does_as_well_as_the_true_means(seed):
    rng = np.random.default_rng(seed)
    centres, moves = rng.normal(0, [[[0.7]], [[0.2]]], (2, 10, 32))
    y = np.arange(20_000) % 10
    X, batch = (
        means[y] + rng.standard_normal((len(y), 32)) for means in (centres, centres + moves)
    )
    best = (pairwise_distances_argmin(batch, centres + moves) == y).mean()
    assert cdot.CDOT().fit(X[:2500], y[:2500]).adapt(batch).score(batch, y) > best - 0.005


def test_many_columns_are_tracked_on_their_main_axes(blobs):
    centres = np.random.default_rng(0).standard_normal((3, 600))
    model = cdot.CDOT().fit(*blobs((80, 80, 80), centres=centres))
    for step in range(1, 5):
        batch, truth = blobs((50, 50, 50), step / 4 * (centres[1] - centres[0]), centres)
        assert model.adapt(batch).score(batch, truth) == 1
    assert model.mapped_.shape == (240, 600)
