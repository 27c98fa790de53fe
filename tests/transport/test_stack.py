"""Many problems in one call, against each by itself."""

import numpy as np
import pytest

import cdot

pytestmark = pytest.mark.filterwarnings("error")


def draw_stack(count=5, n=11, m=8):
    rng = np.random.default_rng(0)
    return {
        "source": rng.normal(size=(count, n, 3)) + 5,
        "target": rng.normal(size=(count, m, 3)) + 4,
        "source_weights": 2 * rng.dirichlet([5] * n, count),
        "target_weights": 2 * rng.dirichlet([5] * m, count),
    }


def assert_each_as_alone(stacked, shared):
    solutions = cdot.solve(**stacked, **shared)
    assert solutions.converged.all()
    assert (solutions.gap < 1e-2).all()
    for k in range(len(solutions.plan)):
        alone = cdot.solve(**{name: stacked[name][k] for name in stacked}, **shared, tol=1e-7)
        assert type(solutions.plan) is type(alone.plan)
        assert solutions.plan.dtype == alone.plan.dtype
        assert abs(solutions.plan[k] - alone.plan).sum() < 2e-3
        assert solutions.objective[k] == pytest.approx(alone.objective, abs=3e-3)
        assert solutions.transport_cost[k] == pytest.approx(alone.transport_cost, abs=3e-3)
        sums = [
            f[..., :, None] + g[..., None, :] for f, g in (solutions.potentials, alone.potentials)
        ]
        used = alone.plan > 1e-3
        assert abs(sums[0][k][used] - sums[1][used]).max() < 2e-2
        if alone.mapped is None:
            assert solutions.mapped is None
        else:
            assert abs(solutions.mapped[k] - alone.mapped).max() < 5e-3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shared",
    [{"reg": 0.5}, {"reg": 0.02}, {"labels": np.arange(11) % 2, "class_reg": 0.2, "time_reg": 0.5}],
)
def test_points(to_backend, dtype, shared):
    stack = draw_stack()
    assert_each_as_alone(
        stack | {k: to_backend(stack[k].astype(dtype)) for k in ("source", "target")}, shared
    )


def test_shared_arrays_costs_and_unusual_problems():
    stack, rng = draw_stack(), np.random.default_rng(1)
    assert_each_as_alone({"source": stack["source"]}, {"target": stack["target"][0], "reg": 0.5})
    weights = {name: stack[name] for name in ("source_weights", "target_weights")}
    assert_each_as_alone(weights, {"cost": rng.random((11, 8))})
    cost = rng.random((5, 11, 8))
    cost[1, 2, 3] = np.inf
    weights["target_weights"][3, :2] = 0, weights["target_weights"][3, :2].sum()
    assert_each_as_alone({"cost": cost, **weights}, {})


def test_a_large_stack_matches_pot():
    import ot

    source, target = np.random.default_rng(0).normal(size=(2, 200, 30, 2))
    plans = cdot.solve(source, target, reg=0.5).plan
    for k in 0, 100, 199:
        expected = ot.sinkhorn([], [], ot.dist(source[k], target[k]), 0.5)
        assert np.abs(plans[k] - expected).sum() < 1e-3


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("source", np.nan, "source holds NaN"),
        ("target", np.inf, "target holds NaN"),
        ("source_weights", -0.1, "source_weights must not be negative"),
        ("target_weights", 7.0, "source_weights sum to 2 and target_weights to"),
    ],
)
def test_a_bad_problem_is_named(name, value, cause):
    stack = draw_stack()
    stack[name][3, 1] = value
    with pytest.raises(ValueError, match=f"Problem 3 of the stack: {cause}"):
        cdot.solve(**stack)


def test_unequal_stacks_are_refused_and_a_shortfall_warns_once():
    stack = draw_stack()
    with pytest.raises(ValueError, match=r"as many in each: got .'source': 5, 'target': 4"):
        cdot.solve(stack["source"], stack["target"][:4])
    with pytest.warns(UserWarning, match="5 of the stack's problems fell short") as caught:
        solutions = cdot.solve(**stack, time_reg=1, max_iter=2)
    assert len(caught) == 1
    assert not solutions.converged.any()
