"""The objective as a loss."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cdot

torch = pytest.importorskip("torch")

BOTH = {"reg": 0.2, "class_reg": 0.3, "time_reg": 0.7}


def assert_gradients(arguments, options, to_backend=torch.as_tensor):
    rng, names = np.random.default_rng(0), [name for name in arguments if name != "labels"]
    tensors = {
        name: torch.as_tensor(to_backend(arguments[name])).requires_grad_() for name in names
    }
    objective = cdot.solve(**arguments | tensors, **options, tol=1e-9).objective
    mix = rng.uniform(1, 2, objective.shape)
    (objective * torch.as_tensor(mix).to(objective)).sum().backward()
    for name in names:
        nudge = 1e-5 * rng.normal(size=arguments[name].shape)
        if "weights" in name and "unbalanced" not in options:
            nudge -= nudge.mean(axis=-1, keepdims=True)
        above, below = (
            cdot.solve(**arguments | {name: arguments[name] + step}, **options, tol=1e-11).objective
            for step in (nudge, -nudge)
        )
        predicted = (tensors[name].grad.cpu().numpy() * nudge).sum()
        assert predicted == pytest.approx(np.sum(mix * (above - below)) / 2, rel=1e-4, abs=1e-10), (
            name
        )


@pytest.mark.parametrize(
    "options",
    [{}, BOTH, {**BOTH, "memory": 0}, {**BOTH, "unbalanced": 0.8}, {"unbalanced": (np.inf, 0.8)}],
)
@pytest.mark.parametrize("anchored", [False, True])
def test_points_and_weights(draw, to_backend, options, anchored):
    arguments = draw(0)
    for name in "source_weights", "target_weights":
        arguments[name] *= 2
    if not anchored:
        del arguments["anchor"]
    assert_gradients(arguments, options, to_backend)


@pytest.mark.parametrize("with_points", [False, True])
def test_a_cost_with_a_forbidden_pair(draw, with_points):
    arguments = draw(1)
    arguments["cost"] = cdist(arguments["source"], arguments["target"], "cityblock")
    arguments["cost"][0, 1] = np.inf
    if not with_points:
        arguments = {name: arguments[name] for name in ("cost", "source_weights")}
    assert_gradients(arguments, BOTH if with_points else {})


@pytest.mark.parametrize("options", [{}, {"time_reg": 0.5}])
def test_a_stack_with_a_shared_target(options):
    rng = np.random.default_rng(0)
    arguments = {"source": rng.normal(size=(3, 7, 2)), "target": rng.normal(size=(5, 2))}
    assert_gradients(
        arguments | {"source_weights": rng.dirichlet([9] * 7, 3)}, {"reg": 1, **options}
    )


def test_a_point_with_no_weight_has_a_finite_gradient(draw):
    arguments = draw(0)
    source = torch.tensor(arguments["source"], dtype=torch.float32, requires_grad=True)
    weights = torch.tensor([0.0] + [1 / 11] * 11, requires_grad=True)
    objective = cdot.solve(
        source, arguments["target"], source_weights=weights, time_reg=1
    ).objective
    objective.backward()
    assert objective.dtype == torch.float32
    assert not source.grad[0].any()
    assert source.grad[1:].isfinite().all()
    assert weights.grad.isfinite().all()


def test_it_is_a_float_where_no_gradient_is_wanted_and_has_no_second_derivative(draw):
    source, target = torch.tensor(draw(0)["source"], requires_grad=True), draw(0)["target"]
    with torch.no_grad():
        assert isinstance(cdot.solve(source, target).objective, float)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(cdot.solve(source, target).objective, source, create_graph=True)
