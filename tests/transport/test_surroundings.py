"""The solver under what a program or a machine has set."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cdot
from cdot.transport import back_ends, memory, threads


def marginal_error(plan):
    plan = plan.double()
    return float(sum((sums - 1 / len(sums)).abs().sum() for sums in (plan.sum(0), plan.sum(1))))


@pytest.mark.parametrize("budget", [None, 0])
def test_reduced_precision_in_torch_does_not_reach_the_plan(draw, to_backend, budget):
    torch = pytest.importorskip("torch")
    arguments = draw(0, n=400, m=300, d=32)
    source, target = (
        torch.as_tensor(to_backend(arguments[k])).float() for k in ("source", "target")
    )
    expected, before = cdot.solve(source, target, time_reg=1), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(source.device.type):
            solution = cdot.solve(source, target, time_reg=1, memory=budget)
            assert solution.converged
            assert marginal_error(solution.plan) < 1e-4
            assert (solution.plan - expected.plan).abs().sum() < 2e-4
            assert solution.objective == pytest.approx(expected.objective, abs=1e-4)
    finally:
        torch.set_float32_matmul_precision(before)


def test_a_product_that_drops_bits_is_noticed():
    torch = pytest.importorskip("torch")
    assert back_ends.has_true_float32(torch.ones(1))
    with torch.autocast("cpu"):
        assert not back_ends.has_true_float32(torch.ones(1))


@pytest.mark.parametrize("budget", [None, 0])
@pytest.mark.parametrize("mass", [1e40, 1e-50])
def test_a_mass_beyond_float32_is_kept_or_refused(draw, mass, budget):
    arguments = draw(0)
    expected = cdot.solve(**arguments).plan
    for name in "source_weights", "target_weights":
        arguments[name] *= mass
    assert np.abs(cdot.solve(**arguments, memory=budget).plan / mass - expected).sum() < 1e-4
    narrow = {name: arguments[name].astype("float32") for name in ("source", "target")}
    with pytest.raises(ValueError, match=r"a plan of float32.* cannot hold"):
        cdot.solve(**arguments | narrow)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/pod/job",
            {"pod/memory.max": 5000, "pod/memory.current": 3000, "pod/job/memory.max": "max"},
        ),
        (
            "5:cpu:/job\n4:memory:/elsewhere",
            {"memory/memory.limit_in_bytes": 5000, "memory/memory.usage_in_bytes": 3000},
        ),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, own, files):
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
        (tmp_path / name).with_name("memory.stat").write_text(
            "inactive_file 500\ntotal_inactive_file 500\n"
        )
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.free_bytes(np.zeros(1)) == 2500


@pytest.mark.parametrize(
    ("setting", "openmp", "expected"),
    [
        ({}, [], 8),
        ({"VECLIB_MAXIMUM_THREADS": "3"}, [8], 3),
        ({"OMP_NUM_THREADS": "1"}, [], 1),
        ({}, [2], 2),
    ],
)
def test_limits_hold_where_blas_cannot_be_asked(monkeypatch, setting, openmp, expected):
    found = {"blas": [], "openmp": [SimpleNamespace(num_threads=count) for count in openmp]}
    monkeypatch.setattr(
        threads, "_libraries", lambda kind: SimpleNamespace(lib_controllers=found[kind])
    )
    monkeypatch.setattr(threads, "os", SimpleNamespace(environ=setting, cpu_count=lambda: 8))
    assert threads._allowance() == expected


AFTER_MAIN = """
import threading
import numpy as np
from threadpoolctl import threadpool_limits
import cdot

def work():
    threading.main_thread().join()
    source, target = np.random.default_rng(0).normal(size=(2, 700, 2))
    with threadpool_limits(2):
        print(cdot.solve(source, target, reg=1, time_reg=0.1).converged)

threading.Thread(target=work).start()
"""


def test_a_thread_may_solve_after_the_main_one_has_returned():
    result = subprocess.run([sys.executable, "-c", AFTER_MAIN], capture_output=True, text=True)
    assert result.stdout == "True\n", result.stderr
