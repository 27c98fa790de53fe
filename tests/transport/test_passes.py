"""The fused passes and steps against the plain ones that define them."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import wrightomega

from cdot.transport import fused, fused_steps, passes, steps
from cdot.transport.pace import Pace

CLASSES = slice(0, 1), slice(1, 70), slice(70, 131)


def run_all(module, convert, dtype="float32", around=lambda run: run()):
    """Every pass once, on sizes that no tile divides. Returns all that they wrote."""
    rng, (n, m, d), pace = np.random.default_rng(0), (131, 77, 5), Pace(0.1, 0.8, 0.5)

    def matrix(*shape):
        return convert(rng.uniform(size=shape).astype(dtype))

    kernel, held, velocity = matrix(n, m), matrix(n, m), matrix(n, m)
    pull, target = 60 * (matrix(n, d) - 0.5), matrix(m, d)
    a, v = convert(rng.uniform(size=n) / n), convert(rng.uniform(0.5, 2, m))
    moments, omegas = matrix(n, d + 1), [60 * (matrix(n, m) - 0.5) for _ in range(2)]
    plan, goal, *others = (matrix(n, m) for _ in range(4))
    state = passes.RowState(a, *(matrix(n, d) for _ in range(5)), 10 * a)

    def run():
        module.product(pull, target.T, kernel)
        peaks = module.exponentiate(kernel, held, 2.0, v)
        row_sums, column_sums = module.sweep(kernel, a, v)
        by_class = module.step_classes(kernel, a / row_sums, v, CLASSES, held, velocity, 3.0, pace)
        by_row = module.step_rows(moments, row_sums, state, 0.7, pace)
        squares = module.column_squares(kernel, a / row_sums, v) * 1e4
        module.rescale(kernel, a / row_sums, v, kernel)
        module.rescale(kernel, 100 * n * a, v, goal)
        by_line = [module.along_line(plan, goal, classes, 0.3) for classes in (CLASSES, ())]
        by_user = module.read_gradient(plan, held, goal, velocity, *others)
        module.step_toward(held, *others, pace)
        for logits, strength in zip(omegas, (2.0, 40.0), strict=True):
            module.subtract_omega(logits, pull[:, 0] + 0, target[:, 0] + 0, strength)
        passed = kernel, peaks, row_sums, column_sums, by_class, held, velocity, by_row, *state
        return (
            *passed,
            squares,
            goal,
            *by_line,
            by_user,
            *others,
            *omegas,
            module.row_entropies(plan),
        )

    return [np.array(array.tolist()) for array in around(run)]


def assert_same(results, dtype="float32"):
    tolerance = {"float32": 3e-4, "float64": 1e-10}[dtype]
    for result, expected in zip(results, run_all(passes, np.asarray, dtype), strict=True):
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numba(dtype):
    assert_same(run_all(fused, np.asarray, dtype), dtype)


@pytest.mark.parametrize("module", [passes, fused])
@pytest.mark.parametrize("strength", [0.01, 3.0, 500.0])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_omega_is_wrights(module, strength, dtype, tolerance):
    z = np.concatenate([np.linspace(-80, 12, 999), np.linspace(12, 600, 999)]).astype(dtype)
    logits = np.zeros((1, len(z)), dtype)
    module.subtract_omega(logits, logits[0, :1].copy(), z, strength)
    expected = np.minimum(wrightomega(z.astype(float)), strength)
    np.testing.assert_allclose(-logits[0], expected, rtol=tolerance, atol=tolerance / 10)


def test_a_sweep_over_a_long_row_keeps_the_mass(to_backend):
    rng = np.random.default_rng(0)
    kernel = to_backend(np.exp(3 * rng.normal(size=(8, 200_000)) - 12).astype("float32"))
    a, v = to_backend(np.full(8, 1 / 8)), to_backend(rng.uniform(0.5, 2, 200_000))
    module = fused if isinstance(kernel, np.ndarray) else passes
    assert abs(float(module.sweep(kernel, a, v)[1] @ v) - 1) < 4e-7


def run_steps(module, convert):
    """Three rounds of Anderson's history, then an extrapolation that is cut and one that is not."""
    rng, (n, m) = np.random.default_rng(0), (31, 19)

    def vectors(count, size=m):
        return [convert(rng.uniform(0.5, 2, size)) for _ in range(count)]

    a, row_sums = vectors(2, n)
    history = *vectors(1), convert(np.zeros((2, 5, m))), convert(np.zeros((5, 5)))
    for slot in range(3):
        module.learn(*history, slot, *vectors(4))
    results = [*history, *module.lift(*vectors(2))]
    results += module.appraise(a, *vectors(3), row_sums, *vectors(1))
    for temperature in 1e-3, 1.0, 1e12:
        results += module.tilt(convert(np.arange(m) / (m * (m - 1) / 2)), *vectors(1), temperature)
    for radius in 0.01, 100.0:
        results += module.extrapolate(*history, 3, *vectors(2), radius)
    return [np.array(item if isinstance(item, float) else item.tolist()) for item in results]


def test_compiled_steps(to_backend):
    compiled, plain = run_steps(fused_steps, np.asarray), run_steps(steps, to_backend)
    for result, expected in zip(compiled, plain, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-12)


def test_every_back_end(to_backend):
    assert_same(run_all(passes, to_backend))


def test_triton_in_its_interpreter():
    pytest.importorskip("triton")
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("the kernels are tested on the GPU itself")
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


def test_triton_is_passed_over_where_it_cannot_run():
    pytest.importorskip("triton")
    import torch

    from cdot.transport import fused_cuda

    assert not fused_cuda.runs_on(torch.device("cpu"))


def test_cuda_passes_never_wait_for_the_device():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    from cdot.transport import fused_cuda

    assert fused_cuda.runs_on(torch.device("cuda"))

    def without_waiting(run):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return run()
        finally:
            torch.cuda.set_sync_debug_mode("default")

    for module in passes, fused_cuda:
        assert_same(run_all(module, lambda x: torch.as_tensor(x).cuda(), around=without_waiting))


if __name__ == "__main__":
    import torch

    from cdot.transport import fused_cuda

    assert fused_cuda.runs_on(torch.device("cpu"))
    assert_same(run_all(fused_cuda, torch.as_tensor))
