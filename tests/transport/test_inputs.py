"""Awkward and wrong arguments."""

from unittest.mock import Mock

import numpy as np
import pytest

import cdot

pytestmark = pytest.mark.filterwarnings("error")

BOTH = {"class_reg": 0.1, "time_reg": 1.0}
NO_POINTS = {"source": None, "target": None, "anchor": None, "cost": np.zeros((12, 9))}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reg": 0}, "reg must be .* above zero"),
        ({"reg": float("nan")}, "reg must be"),
        ({"reg": "0.1"}, "reg must be"),
        ({"class_reg": -1}, "class_reg must be"),
        ({"time_reg": float("inf")}, "time_reg must be"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"method": "newton"}, "method must be"),
        ({"method": "cgs", "step": 1.0}, "step is for"),
        ({"step": -1}, "step must be"),
        ({"labels": None, "class_reg": 1}, "class_reg needs labels"),
        ({"labels": [0, 1]}, "labels must have shape"),
        ({"labels": [0.0] * 11 + [np.nan], **BOTH}, "labels must all be known"),
        ({"labels": ["a"] * 11 + [None], **BOTH}, "labels must all be known"),
        ({"target": np.zeros((9, 3))}, "source has 2 features and target has 3"),
        ({"target": np.zeros((0, 2))}, "target must be a matrix"),
        ({"source": np.zeros(12)}, "source must be a matrix"),
        ({"source": [[1, 2], [3]]}, "source is not an array of numbers"),
        ({"source": np.full((12, 2), "a")}, "source must hold real numbers"),
        ({"source": np.full((12, 2), 1j)}, "source must hold real numbers"),
        ({"source": np.eye(12, 2) * 1e200}, "source is so large"),
        ({"target": np.where(np.eye(9, 2, -3), np.inf, 0)}, r"target holds NaN .* \[3, 0\]"),
        ({"anchor": np.zeros((3, 2))}, "anchor must have shape"),
        ({"cost": np.zeros((9, 12))}, "cost must have shape"),
        ({"cost": np.full((12, 9), np.nan)}, "cost holds NaN"),
        ({"cost": np.where(np.eye(12, 9, 2), -np.inf, 0)}, r"cost holds NaN or -inf.* \[0, 2\]"),
        ({"source": None}, "needs both source and target"),
        ({"target": None, "cost": np.zeros((12, 9))}, "needs both source and target"),
        ({**NO_POINTS, "cost": None}, "needs both source and target, or else cost"),
        ({**NO_POINTS, "cost": np.zeros(12)}, "cost must be a matrix"),
        ({**NO_POINTS, "time_reg": 1}, "time_reg and anchor need points"),
        ({**NO_POINTS, "anchor": np.zeros((12, 2))}, "time_reg and anchor need points"),
        *(
            ({"unbalanced": wrong}, "unbalanced must be a number above zero, or a pair")
            for wrong in (0, -1, np.nan, True, "1", (1, None), (1, 2, 3))
        ),
        ({"unbalanced": 1, "method": "cgs"}, "unbalanced is for"),
        ({"unbalanced": 1, "regularizer": Mock(value=0, gradient=0)}, "one marginal exact"),
        ({"source_weights": -np.ones(12)}, "source_weights must not be negative"),
        ({"target_weights": np.ones(3)}, "target_weights must have shape"),
        ({"target_weights": np.ones(9)}, "equal sums"),
        ({"memory": -1}, "memory must be"),
        ({"memory": 10, "method": "cgs"}, "more than memory=. Without method='cgs'"),
        ({"memory": 10, "cost": np.zeros((12, 9)), "step": 1}, "Without cost= and step="),
        ({"source_weights": np.full(12, 1e308)}, "source_weights are so large"),
        ({"regularizer": np.sum}, "regularizer must have the methods"),
    ],
)
def test_a_bad_argument_is_named(draw, change, cause):
    with pytest.raises(ValueError, match=cause):
        cdot.solve(**(draw(0) | change))


def test_a_problem_too_large_is_refused_with_its_size():
    points = np.zeros((2_000_000, 1), "float32")
    with pytest.raises(ValueError, match=r"2,000,000 x 2,000,000 .* 1e\+12 pairs .* sample"):
        cdot.solve(points, points)
    with pytest.raises(ValueError, match=r"needs 32,000.0 GB .* Without method='cgs'"):
        cdot.solve(points, points, method="cgs")


def test_zero_weights_leave_empty_rows_and_columns(method):
    points = np.array([[0.0, 0], [1, 0], [5, 5]])
    weights = {"source_weights": [0.5, 0.5, 0], "target_weights": [0.5, 0, 0.5]}
    solution = cdot.solve(points, points, [1, 0, 1], **BOTH, **weights, method=method)
    without = cdot.solve(points[:2], points[::2], [1, 0], **BOTH)
    np.testing.assert_allclose(solution.plan[:2, ::2], without.plan, atol=1e-4)
    assert not solution.plan[2].any()
    assert not solution.plan[:, 1].any()
    assert np.isfinite(solution.mapped).all()
    assert solution.gap < 1e-2


@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 5), (5, 1), (6, 4)])
def test_identical_points_are_coupled_evenly(method, n, m):
    solution = cdot.solve(np.ones((n, 2)), np.full((m, 2), 3.0), [0] * n, **BOTH, method=method)
    np.testing.assert_allclose(solution.plan, 1 / (n * m), rtol=1e-5)
    np.testing.assert_allclose(solution.mapped, 3.0)


@pytest.mark.parametrize(("dtype", "offset"), [("uint8", 0), ("int16", 500), ("float32", 1e4)])
def test_narrow_dtypes_give_the_plan_of_floats(dtype, offset):
    source, target = np.random.default_rng(0).integers(256, size=(2, 30, 3))
    expected = cdot.solve(source / 1.0, target / 1.0, reg=2000, time_reg=1).plan
    clouds = (source + offset).astype(dtype), (target + offset).astype(dtype)
    assert np.abs(cdot.solve(*clouds, reg=2000, time_reg=1).plan - expected).sum() < 1e-4


def test_frames_lists_read_only_arrays_and_text_labels(draw):
    import pandas as pd

    arguments = draw(0)
    expected = cdot.solve(**arguments, **BOTH).plan
    arguments["source_weights"].flags.writeable = False
    arguments["source"] = pd.DataFrame(arguments["source"])
    arguments["target"] = arguments["target"].tolist()
    arguments["anchor"] = np.asfortranarray(arguments["anchor"])
    arguments["labels"] = pd.Series(arguments["labels"]).map({0: "z", 1: "y", 2: "x"})
    assert np.abs(cdot.solve(**arguments, **BOTH).plan - expected).sum() < 1e-4


@pytest.mark.parametrize(("side", "far"), [("source", 100), ("target", 10)])
def test_one_far_point_does_not_stop_convergence(draw, side, far):
    arguments = draw(0, n=60, m=50) | {"anchor": None}
    arguments[side][0] = far
    assert cdot.solve(**arguments, **BOTH).converged


def test_a_very_far_target_point_is_never_passed_off_as_solved(draw):
    arguments = draw(0, n=60, m=50) | {"anchor": None}
    arguments["target"][0] = 100
    with pytest.warns(UserWarning, match="stopped after 300"):
        solution = cdot.solve(**arguments, **BOTH, max_iter=300)
    assert not solution.converged
    np.testing.assert_allclose(solution.plan.sum(0), arguments["target_weights"], atol=1e-6)


def test_tensors_that_need_gradients_are_read_as_values(draw):
    torch = pytest.importorskip("torch")
    arguments = draw(0)
    source = torch.tensor(arguments["source"], requires_grad=True)
    plan = cdot.solve(source, arguments["target"]).plan
    expected = cdot.solve(arguments["source"], arguments["target"]).plan
    assert np.abs(plan.numpy() - expected).sum() < 3e-4
