"""Streams on which following the clusters would ruin a good classifier."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import cdot
from cdot.tracking import Settings
from cdot.tracking.settings import PIECES

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


def two_classes(rng, n, share=0.5, d=4, gap=2.6):
    y = rng.random(n) < share
    return rng.standard_normal((n, d)) + gap * np.outer(y, np.eye(d)[0]), y


def new_shares_and_idle_drift(rng):
    X, y = two_classes(rng, 400, share=0.12)
    return [two_classes(rng, 500), (X + np.array([0, -3, 2, 1]), y)]


def a_class_stays_away(rng):
    def shift(day):
        y = (rng.random(300) < 0.4) & (day not in (2, 3))
        wandering = rng.normal(0, 0.05, (300, 2)).cumsum(axis=0) + rng.normal(0, 1, 2)
        return np.c_[rng.normal(30 * y, 1), wandering + y[:, None]], y

    return [shift(day) for day in range(6)]


def a_threshold_under_seasons(rng):
    def season(mean):
        level = rng.normal(mean, 1, 400)
        return np.c_[rng.normal(level, 0.3, (3, 400)).T, rng.normal(4 * mean, 1, 400)], level > 0

    return [season(mean) for mean in (0, 0.4, 0.9, -0.3, -0.8)]


def repeated_rows(rng):
    X, y = two_classes(rng, 70, d=8, gap=3.2)
    return [
        (X.repeat(8, axis=0), y.repeat(8)),
        *(two_classes(rng, 200, d=8, gap=3.2) for _ in range(3)),
    ]


@pytest.mark.parametrize(
    "make",
    [new_shares_and_idle_drift, a_class_stays_away, a_threshold_under_seasons, repeated_rows],
)
def test_the_classifier_is_not_made_worse(make):
    gains = []
    for seed in range(3):
        source, *later = make(np.random.default_rng(seed))
        model = cdot.CDOT().fit(*source)
        plain = LogisticRegression().fit(*source) if make is repeated_rows else model.forecast()
        gains += [model.adapt(X).score(X, y) - plain.score(X, y) for X, y in later]
    assert np.mean(gains) > -0.025


@pytest.mark.parametrize("speed", [0, 1.5])
@pytest.mark.parametrize("spoil", [lambda x: 1000 * x, lambda x: 0 * x - 999, lambda x: x * np.nan])
def test_one_bad_batch_does_not_spoil_later_ones(fit, blobs, spoil, speed):
    model = fit(*blobs((100, 100, 100)))
    for step in range(1, 10):
        X, y = blobs((40, 40, 40), shift=(speed * step, 0))
        if step == 6:
            X[:, 0] = spoil(X[:, 0])
        model.adapt(X)
        assert step == 6 or model.score(X, y) > 0.97


def test_new_shares_after_a_followed_drift_are_not_taken_for_a_move():
    rng = np.random.default_rng(0)
    model = cdot.CDOT().fit(*two_classes(rng, 800))
    for shift, share in [(0.5, 0.5), (1, 0.5), (1.5, 0.5), (2, 0.5), (2, 0.5), (2, 0.88)]:
        X, y = two_classes(rng, 300, share)
        model.adapt(X := X + shift * np.eye(4)[0])
    assert model.score(X, y) > 0.87


def test_a_rare_far_class_is_no_outlier(blobs):
    centres = [(0, 0), (7, 0), (-90, 70)]
    model = cdot.CDOT().fit(*blobs((200, 200, 25), centres=centres))
    step = model.adapt(blobs((150, 150, 20), centres=centres)[0]).history_[0]
    assert (step.status, step.class_shares[2]) == ("ok", pytest.approx(20 / 320, abs=0.01))


@pytest.mark.parametrize("piece", PIECES)
def test_any_piece_can_be_left_out(blobs, piece):
    model = cdot.CDOT(settings=Settings(without=(piece,))).fit(*blobs())
    for step in (1, 2):
        X, y = blobs(shift=0.5 * step)
        model.adapt(X, [*y[:4], *[None] * 46])
    assert model.score(X, y) == 1
    assert piece not in model.history_[-1].weights
    assert sum(model.history_[-1].weights.values()) == pytest.approx(1)


def test_a_sequence_keeps_no_covariances_and_still_answers_for_each_step(blobs):
    centres = 2 * np.random.default_rng(0).standard_normal((12, 40))
    (X, y), *later = (blobs([8] * 12, 0.2 * step, centres) for step in range(16))
    batches = [batch for batch, _ in later]
    short, result = (cdot.fit_sequence(X, y, batches[:n], label_reach=1) for n in (3, 15))
    growth = (len(pickle.dumps(result)) - len(pickle.dumps(short))) / 12
    assert growth < 2 * batches[0].nbytes < 12 * 40 * 40 * 8
    np.testing.assert_array_equal(result.mapped[2], short.mapped[-1])
    for step in (5, 0, -1):
        np.testing.assert_array_equal(result.predict(batches[step], step), result.labels[step])
