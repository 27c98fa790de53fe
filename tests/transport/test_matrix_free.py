"""Solves that keep no n x m matrix."""

import pickle
import tracemalloc

import numpy as np
import pytest

import cdot
from cdot.transport import memory, methods, warm_start

pytestmark = pytest.mark.filterwarnings("error")

BOTH = {"class_reg": 0.3, "time_reg": 1.0}


@pytest.mark.parametrize("unbalanced", [(np.inf, np.inf), (0.5, 2.0), (0.5, np.inf), (np.inf, 1.0)])
@pytest.mark.parametrize("weights", [{"reg": 0.1}, {"reg": 0.1, **BOTH}, {"reg": 0.02, **BOTH}])
def test_it_matches_cvxpy(draw, convex_optimum, weights, unbalanced):
    arguments = draw(0)
    plan, least, evaluate = convex_optimum(arguments, **weights, unbalanced=unbalanced)
    solution = cdot.solve(**arguments, **weights, unbalanced=unbalanced, memory=0)
    assert np.abs(solution.plan - plan).sum() < 1e-3
    assert solution.objective == pytest.approx(evaluate(solution.plan), abs=1e-6)
    assert least - 1e-3 < solution.objective - solution.gap <= least + 1e-6


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{}, BOTH, {**BOTH, "unbalanced": 2.0}])
def test_from_a_sample_it_agrees_with_the_dense_solve(
    draw, to_backend, monkeypatch, options, dtype
):
    monkeypatch.setattr(warm_start, "_SMALLEST_SAMPLE", 16)
    arguments = draw(1, n=260, m=420, d=3)
    arguments["target_weights"][:2] = 0, arguments["target_weights"][:2].sum()
    for name in "source_weights", "target_weights":
        arguments[name] *= 3
    dense = cdot.solve(**arguments, **options, tol=1e-7)
    for name in "source", "target":
        arguments[name] = to_backend(arguments[name].astype(dtype))
    free = cdot.solve(**arguments, **options, memory=0)
    assert free.plan.dtype == free.mapped.dtype == arguments["source"].dtype
    assert abs(free.plan - to_backend(dense.plan)).sum() < 3 * 2e-4
    assert abs(free.mapped - to_backend(dense.mapped)).mean() < 1e-4
    assert free.transport_cost == pytest.approx(dense.transport_cost, abs=1e-3)
    assert free.objective == pytest.approx(dense.objective, abs=1e-3)
    assert free.gap < 1e-3


@pytest.mark.parametrize("budget", [None, 0])
def test_apply_is_the_product_with_the_plan(draw, budget):
    arguments, rng = draw(2, n=70, m=50), np.random.default_rng(0)
    arguments["target_weights"][:2] = 0, arguments["target_weights"][:2].sum()
    solution = pickle.loads(pickle.dumps(cdot.solve(**arguments, **BOTH, memory=budget)))
    for values in rng.normal(size=50), rng.normal(size=(50, 3)):
        np.testing.assert_allclose(solution.apply(values), solution.plan @ values, atol=1e-9)
    values = rng.normal(size=(70, 2))
    product = solution.apply(values, transpose=True)
    np.testing.assert_allclose(product, solution.plan.T @ values, atol=1e-9)
    with pytest.raises(ValueError, match="values must be a vector or a matrix with 50 rows"):
        solution.apply(values)


def test_an_unfinished_solve_has_its_marginals_and_its_barycentres(draw):
    arguments = draw(3, n=70, m=50)
    solution = cdot.solve(**arguments, **BOTH, memory=0, max_iter=2, warn=False)
    a, plan = arguments["source_weights"], solution.plan
    assert not solution.converged
    np.testing.assert_allclose(plan.sum(1), a, atol=1e-8)
    np.testing.assert_allclose(plan.sum(0), arguments["target_weights"], atol=1e-8)
    np.testing.assert_allclose(solution.mapped, plan @ arguments["target"] / a[:, None], atol=1e-5)
    assert solution.gap >= solution.objective - cdot.solve(**arguments, **BOTH).objective > 0


def test_short_of_memory_it_is_chosen_and_only_the_plan_is_refused(draw, monkeypatch):
    arguments = draw(0, n=2000, m=2000)
    cdot.solve(**draw(0), **BOTH, memory=0).gap  # noqa: B018, compiles
    for module in memory, methods:
        monkeypatch.setattr(module, "ALWAYS_FITS", 0)
        monkeypatch.setattr(module, "free_bytes", lambda _: 8e6)
    tracemalloc.start()
    solution = cdot.solve(**arguments, **BOTH, tol=1e-2)
    assert solution.gap < 1e-2
    np.testing.assert_allclose(
        solution.apply(np.ones(2000)), arguments["source_weights"], rtol=1e-5
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    with pytest.raises(ValueError, match=r"2,000 x 2,000 plan needs .* apply"):
        solution.plan  # noqa: B018


def test_the_papers_method_uses_it(monkeypatch):
    stream = cdot.datasets.moons(n_steps=2)
    dense = cdot.fit_sequence(stream.X, stream.y, stream.targets, preset="paper")
    monkeypatch.setattr(methods, "ALWAYS_FITS", 0)
    monkeypatch.setattr(methods, "free_bytes", lambda _: 0)
    monkeypatch.setattr(methods, "StoredKernel", None)
    free = cdot.fit_sequence(stream.X, stream.y, stream.targets, preset="paper")
    np.testing.assert_allclose(free.mapped[-1], dense.mapped[-1], atol=2e-3)


def test_progress_goes_to_standard_error(draw, capsys):
    solution = cdot.solve(**draw(0), **BOTH, memory=0, progress=True)
    printed = capsys.readouterr()
    assert f"Iteration {solution.n_iter}: residual" in printed.err
    assert not printed.out
