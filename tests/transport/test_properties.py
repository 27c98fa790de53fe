"""What holds for every problem."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import cdot
from cdot.transport import regularizers, threads

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

quick = settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
shapes = st.tuples(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(1, 6))
strengths = st.fixed_dictionaries(
    {
        "reg": st.floats(0.02, 2),
        "class_reg": st.sampled_from([0, 0.1, 1]),
        "time_reg": st.sampled_from([0, 0.1, 1]),
    }
)


def distance(solution, plan):
    return np.abs(solution.plan - plan).sum()


@quick
@given(shapes, strengths)
def test_converged_means_within_tol(draw, shape, weights):
    arguments = draw(*shape)
    solution = cdot.solve(**arguments, **weights)
    assert solution.converged
    assert solution.plan.min() >= 0
    assert np.abs(solution.plan.sum(1) - arguments["source_weights"]).sum() < 1e-6
    assert np.abs(solution.plan.sum(0) - arguments["target_weights"]).sum() < 1e-4
    assert distance(solution, cdot.solve(**arguments, **weights, tol=1e-7).plan) < 3e-4


@quick
@given(shapes, strengths, st.floats(-1e6, 1e6), st.integers(-100, 100))
def test_translation_and_units_change_nothing(draw, shape, weights, shift, exponent):
    arguments, unit = draw(*shape), 10.0**exponent
    solution = cdot.solve(**arguments, **weights)
    for name in "source", "target", "anchor":
        arguments[name] = (arguments[name] + shift) * unit
    weights = weights | {name: weights[name] * unit**2 for name in ("reg", "class_reg")}
    moved = cdot.solve(**arguments, **weights)
    assert distance(moved, solution.plan) < 3e-4
    np.testing.assert_allclose(moved.mapped / unit - shift, solution.mapped, atol=5e-3)


@quick
@given(shapes, strengths)
def test_order_changes_nothing(draw, shape, weights):
    arguments, rng = draw(*shape), np.random.default_rng(0)
    rows, columns = rng.permutation(shape[1]), rng.permutation(shape[2])
    shuffled = {
        name: value[columns if name.startswith("target") else rows]
        for name, value in arguments.items()
    }
    expected = cdot.solve(**arguments, **weights).plan[rows][:, columns]
    assert distance(cdot.solve(**shuffled, **weights), expected) < 3e-4


def test_gradients_match_finite_differences(draw):
    arguments, rng = draw(0), np.random.default_rng(1)
    a, target, anchor = arguments["source_weights"], arguments["target"], arguments["anchor"]
    plan, classes = rng.uniform(0.1, 1, (12, 9)), (slice(0, 5), slice(5, 6), slice(6, 12))
    terms = [
        (
            lambda plan: sum(np.linalg.norm(plan[rows], axis=0).sum() for rows in classes),
            regularizers.class_gradient(plan, classes),
        ),
        (
            lambda plan: regularizers.time_penalty(plan @ target / a[:, None], anchor, a),
            regularizers.time_gradient(plan @ target / a[:, None], anchor) @ target.T,
        ),
    ]
    for value, gradient in terms:
        for nudge in 1e-6 * rng.normal(size=(5, 12, 9)):
            change = (value(plan + nudge) - value(plan - nudge)) / 2
            assert change == pytest.approx((gradient * nudge).sum(), rel=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("reg", [1e-300, 1e-12, 1e-5, 1e-3, 1e12, 1e300])
@pytest.mark.parametrize("strength", [0.0, 1.0])
def test_any_reg_gives_a_finite_plan_with_its_mass(draw, method, reg, strength):
    arguments = draw(1, n=40, m=30)
    weights = {"reg": reg, "class_reg": strength, "time_reg": strength}
    solution = cdot.solve(**arguments, **weights, method=method, max_iter=20)
    assert np.isfinite([solution.objective, solution.gap, *solution.mapped.ravel()]).all()
    assert np.abs(solution.plan.sum(1) - arguments["source_weights"]).sum() < 1e-6
    assert np.abs(solution.plan.sum(0) - arguments["target_weights"]).sum() < 1e-4


def test_a_sharp_plan_is_the_exact_one(draw):
    import ot

    arguments = draw(2, n=60, m=50)
    cost = ot.dist(arguments["source"], arguments["target"])
    solution = cdot.solve(**arguments, reg=1e-5 * np.median(cost))
    exact = ot.emd2(arguments["source_weights"], arguments["target_weights"], cost)
    assert solution.converged
    assert (solution.plan * cost).sum() == pytest.approx(exact, rel=1e-3)


def test_a_stall_in_float32_goes_on_in_float64(draw, monkeypatch):
    monkeypatch.setattr("cdot.transport.descent._float32_may_do", lambda *_: True)
    assert cdot.solve(**draw(0), class_reg=0.5, time_reg=1.0, tol=1e-9).converged


def test_the_safeguard_tames_steps_that_are_too_bold(draw, monkeypatch):
    arguments, weights = draw(0), {"reg": 0.05, "time_reg": 1.0}
    expected = cdot.solve(**arguments, **weights).plan
    monkeypatch.setattr("cdot.transport.forward_backward._BOLDEST", 4.0)
    assert distance(cdot.solve(**arguments, **weights), expected) < 3e-4


@pytest.mark.parametrize(
    ("classes", "options"), [(2, {}), (50, {}), (400, {}), (50, {"method": "cgs"})]
)
def test_peak_memory_is_under_four_buffers(draw, classes, options):
    arguments = draw(0, n=800, m=700) | {"labels": np.arange(800) % classes}
    for name in "source", "target":
        arguments[name] = arguments[name].astype("float32")
    weights = {"reg": 0.5, "class_reg": 0.1, "time_reg": 0.1, **options}
    cdot.solve(**draw(0), **weights)  # compiles
    tracemalloc.start()
    solution = cdot.solve(**arguments, **weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * solution.plan.nbytes


def test_threads_change_nothing_and_blas_gets_its_own_back(draw, monkeypatch):
    arguments, weights = draw(0, n=400, m=300), {"class_reg": 0.2, "time_reg": 1.0}
    monkeypatch.setattr("cdot.transport.threads._ENTRIES_PER_THREAD", 1000)
    pool = Mock(wraps=threads._helpers)
    monkeypatch.setattr(threads, "_helpers", pool)
    with threadpool_limits(1):
        alone = cdot.solve(**arguments, **weights)
    assert not pool.called
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as callers:
        before = threadpool_info()
        for shared in callers.map(lambda _: cdot.solve(**arguments, **weights), range(3)):
            assert distance(shared, alone.plan) < 1e-4
        assert threadpool_info() == before
    assert pool.called


def test_a_solution_pickles_and_owns_its_data(draw):
    arguments = draw(0) | {"cost": np.random.default_rng(0).random((12, 9))}
    before = {name: value.copy() for name, value in arguments.items()}
    expected = cdot.solve(**before, class_reg=0.1, time_reg=1.0).objective
    solution = cdot.solve(**arguments, class_reg=0.1, time_reg=1.0)
    for name, value in arguments.items():
        np.testing.assert_array_equal(value, before[name])
        value[...] = 0
    assert pickle.loads(pickle.dumps(solution)).objective == expected
