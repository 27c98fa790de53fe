"""EM, the motion prior, the transport step and the weights, against independent answers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_t, ortho_group

from cdot.tracking import Settings
from cdot.tracking.coupling import Solver
from cdot.tracking.em import MStep
from cdot.tracking.mixture import Mixture
from cdot.tracking.models import MODELS, Hypothesis
from cdot.tracking.motion import Momentum, MotionPrior, rigid_image
from cdot.tracking.probability import estimate_shares
from cdot.tracking.sampling import LEVELS, Quantiles
from cdot.tracking.space import fit_warp, warp_loss
from cdot.tracking.weights import Belief

SHAPE = {"individuality": 1.0, "ridge": 0.0, "tail": 7.0}


def classes(rng, n_classes=3, d=4, size=60, gap=8):
    y = np.arange(n_classes * size) % n_classes
    return gap * rng.standard_normal((n_classes, d))[y] + rng.standard_normal((len(y), d)), y


def test_densities_are_student_t_up_to_one_constant():
    X, y = classes(np.random.default_rng(0), size=100_000)
    X[y == 1] *= [3, 1, 1, 0.5]
    mixture = Mixture.fit(X, y, 1, **SHAPE)
    theirs = [
        multivariate_t(X[y == c].mean(axis=0), np.cov(X[y == c].T), df=7).logpdf(X[:30])
        for c in range(3)
    ]
    assert np.ptp(mixture.log_likelihoods(X[:30]) - np.transpose(theirs)) < 0.02


def test_a_row_is_scored_as_if_it_had_been_left_out():
    rng = np.random.default_rng(0)
    X, y = classes(rng, n_classes=2, d=8, size=20_000)
    start = Mixture.fit(X, y, 1, **SHAPE)
    batch, weights = X[:80] + 30 * rng.standard_normal((2, 8))[y[:80]], np.eye(2)[y[:80]]

    def refit(rows):
        m_step = MStep(start, batch[rows])
        return m_step.reshape(m_step.at(weights.T @ batch / 40), weights[rows], memory=0.002)

    whole = refit(np.arange(80))
    left_out = [
        refit(np.delete(np.arange(80), i)).mixture.distances(batch)[i, y[i]] for i in range(20)
    ]
    own = np.arange(20), y[:20]
    np.testing.assert_allclose(whole.distances[own], left_out, rtol=0.04)
    assert whole.mixture.distances(batch)[own].mean() < 0.9 * np.mean(left_out)


def test_em_climbs_to_the_moved_means():
    rng = np.random.default_rng(1)
    X, y = classes(rng, size=500)
    moves = rng.standard_normal((3, 4))
    m_step = MStep(start := Mixture.fit(X, y, 1, **SHAPE), X + moves[y])
    fit, evidence = m_step.at(start.means), []
    for _ in range(6):
        evidence.append(fit.evidence(np.full(3, 1 / 3)))
        fit = m_step.move(fit, fit.weights(softmax(fit.log_likelihoods, axis=1)))
    assert (np.diff(evidence) > -1e-3).all()
    assert fit.is_settled
    np.testing.assert_allclose(fit.mixture.means - start.means, moves, atol=0.06)


@pytest.mark.parametrize("own_scale", [0, 3])
def test_the_motion_prior_pools_moves_only_where_they_are_common(own_scale):
    rng = np.random.default_rng(2)
    prior = MotionPrior(Mixture.fit(*classes(rng, n_classes=12, d=20), 1, **SHAPE))
    moves = rng.standard_normal(20) + own_scale * rng.standard_normal((12, 20))
    seen = moves + 0.5 * rng.standard_normal((12, 20))
    for _ in range(20):
        smoothed, leverage = prior.smooth(seen, np.full(12, 0.25), common=False)
    # The posterior variance of a move is its leverage times the noise.
    expected = 1 / 12 + 11 / 12 * own_scale**2 / (own_scale**2 + 0.25)
    assert leverage.mean() == pytest.approx(expected, abs=0.06)
    assert np.mean((smoothed - moves) ** 2) == pytest.approx(0.25 * expected, rel=0.5)


def test_a_rigid_motion_is_recovered_and_then_forecast():
    rng = np.random.default_rng(3)
    mixture = Mixture.fit(*classes(rng, n_classes=8, d=3), 1, **SHAPE)
    mixture = replace(mixture, covariances=np.tile(np.eye(3), (8, 1, 1)))
    turn = ortho_group.rvs(3, random_state=0)
    turn = np.linalg.qr(np.eye(3) + 0.2 * (turn - turn.T))[0]
    turn *= np.sign(turn.diagonal())
    np.testing.assert_allclose(
        rigid_image(mixture, mixture.means @ turn + 5).means, mixture.means @ turn + 5, atol=0.02
    )
    momentum = Momentum.none(mixture)
    for _ in range(5):
        momentum = momentum.after(mixture, mixture.means @ turn, gain=0.2)
        mixture = mixture.at(mixture.means @ turn)
    assert momentum.is_proven
    np.testing.assert_allclose(momentum.velocity, mixture.means @ turn - mixture.means, atol=0.03)


def test_the_warp_has_the_right_gradient_and_finds_a_hidden_zero():
    rng = np.random.default_rng(4)
    y = np.arange(900) % 3
    X = np.exp(
        0.8 * rng.standard_normal((900, 1)) + 0.1 * rng.standard_normal((900, 3)) + y[:, None] / 3
    )
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    for rows in (900, 6):
        data, at = (standardised[:rows], np.eye(3)[y[:rows]]), rng.normal(0, 0.5, 6)
        numeric = approx_fprime(at, lambda p, data=data: warp_loss(p, *data)[0], 1e-6)
        np.testing.assert_allclose(warp_loss(at, *data)[1], numeric, atol=1e-3)
    origins, _, gain = fit_warp(standardised, y)
    np.testing.assert_allclose(origins, -X.mean(axis=0) / X.std(axis=0), atol=0.08)
    assert gain > 0.3


def test_class_shares_and_quantiles():
    rng = np.random.default_rng(5)
    y = rng.choice(2, 20_000, p=[0.85, 0.15])
    x = rng.normal(2 * y)[:, None]
    shares = estimate_shares(-((x - [0, 2]) ** 2) / 2, np.full(2, 0.5), n_rounds=50)
    assert shares[1] == pytest.approx(0.15, abs=0.01)
    weights = rng.random(len(x))
    theirs = np.quantile(x[y == 0], LEVELS, axis=0, weights=weights[y == 0], method="inverted_cdf")
    np.testing.assert_array_equal(Quantiles(np.where(y[:, None], np.nan, x))(weights), theirs)


@pytest.mark.parametrize("relaxation", [0.3, 5.0])
def test_the_assignment_is_the_optimum_and_extends_to_new_rows(relaxation):
    cp = pytest.importorskip("cvxpy")
    scores, shares = np.random.default_rng(6).normal(0, 2, (30, 3)), np.array([0.7, 0.2, 0.1])
    plan = cp.Variable((30, 3), nonneg=True)
    value = cp.sum(cp.multiply(plan, scores) + cp.entr(plan))
    value -= relaxation * cp.sum(cp.kl_div(cp.sum(plan, axis=0), shares))
    cp.Problem(cp.Maximize(value), [cp.sum(plan, axis=1) == 1 / 30]).solve()
    found = Solver(1.0, 0.0, 0.0).assign(scores, 0.0, shares, relaxation)
    np.testing.assert_allclose(found.proba, 30 * plan.value, atol=0.01)
    np.testing.assert_allclose(softmax(scores + found.offsets, axis=1), found.proba, atol=1e-3)


class Weighing(SimpleNamespace):
    """A step of 50 rows in which two models give fixed answers."""

    settings, last = Settings(), SimpleNamespace(models={})

    def __init__(self, lead, n_apart=0, n_labels=0, hedge=0.0):
        models = MODELS["no drift"](), MODELS["covariate shift"]()
        self.hypotheses = {
            "no drift": Hypothesis(models[0], 0.0),
            "covariate shift": Hypothesis(models[1], lead, hedge={"no drift": hedge}),
        }
        self.labels = {
            "no drift": np.zeros(50, int),
            "covariate shift": 1 * (np.arange(50) < n_apart),
        }
        self.labelled = np.arange(50) < n_labels

    def __len__(self):
        return 50

    def held_out(self, weights):
        return sum(weight * np.eye(2)[self.labels[name]] for name, weight in weights.items())

    def label_fit(self, proba):
        return np.log(proba[self.labelled, 1] + 0.05).sum()


def log_odds(belief):
    return belief.log_weights["covariate shift"] - belief.log_weights["no drift"]


def test_weights_follow_bayes_rule_with_a_fading_past():
    even = Belief({"no drift": 0.0, "covariate shift": 0.0}, {})
    once = even.after(Weighing(0.02))
    assert log_odds(once) == pytest.approx(50 * 0.02)
    assert log_odds(once.after(Weighing(0.02))) == pytest.approx(1 + 0.5**0.5)
    hedged = even.after(Weighing(0.02, hedge=0.25)).weights
    assert hedged["covariate shift"] == pytest.approx(0.75 / (1 + np.exp(-1)))


def test_relabelling_costs_evidence_and_labels_overrule_it():
    settled = Belief({"no drift": 0.0, "covariate shift": -20.0}, {})
    alike, apart = (log_odds(settled.after(Weighing(0.3, n_apart=n))) for n in (0, 25))
    assert alike - apart == pytest.approx(50 * 0.5 * 0.5**2)
    assert settled.after(Weighing(-1e4, n_apart=25, n_labels=10)).leader == "covariate shift"
    assert settled.after(Weighing(1e4)).after(Weighing(-1.0)).leader == "no drift"
