"""The contenders of solver.py. Each is a function of a case and its own settings."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

import cdot

DTYPES = "float32", "float64"
TOLERANCES = 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6


@dataclass(frozen=True, eq=False)
class Case:
    source: np.ndarray
    target: np.ndarray
    labels: np.ndarray
    reg: float
    class_reg: float = 0.0
    time_reg: float = 0.0


def clustered_case(n: int, m: int, d: int, seed: int, **weights: float) -> Case:
    """Ten overlapping classes of unit total variance, each of which has drifted its own way."""
    rng = np.random.default_rng(seed)
    centres, labels = rng.normal(size=(10, d)) * (2 if d == 2 else 1), rng.integers(10, size=n)
    source = centres[labels] + rng.normal(size=(n, d))
    centres += 0.3 * rng.normal(size=centres.shape)
    target = centres[rng.integers(10, size=m)] + rng.normal(size=(m, d))
    spread = np.sqrt(source.var(axis=0).sum())
    return Case(source / spread, target / spread, labels, **weights)


@cache
def arrays(case: Case, dtype: str) -> tuple[np.ndarray, ...]:
    """The clouds and their even weights, in one dtype."""
    clouds = case.source.astype(dtype), case.target.astype(dtype)
    return *clouds, *(np.full(cloud.shape[:-1], 1 / cloud.shape[-2], dtype) for cloud in clouds)


def run_cdot(case: Case, tol: float, dtype: str = "float32", **options: object) -> np.ndarray:
    source, target, _, _ = arrays(case, dtype)
    weights = case.reg, case.class_reg, case.time_reg
    return cdot.solve(source, target, case.labels, *weights, tol=tol, **options).plan


def run_pot(case: Case, tol: float, dtype: str, method: str) -> np.ndarray:
    import ot

    source, target, a, b = arrays(case, dtype)
    cost = ot.dist(source, target)
    with warnings.catch_warnings(action="ignore"):
        # POT's threshold is on the L2 norm of the marginal's error.
        return ot.sinkhorn(a, b, cost, case.reg, method, 20_000, tol / np.sqrt(len(b)))


def run_pot_batch(case: Case, tol: float, dtype: str, method: str) -> np.ndarray:
    import ot

    source, target, a, b = arrays(case, dtype)
    cost, threshold = ot.dist_batch(source, target), tol / np.sqrt(b.shape[1])
    with warnings.catch_warnings(action="ignore"):
        return ot.solve_batch(cost, case.reg, a, b, 5000, threshold, method).plan


def run_ott(case: Case, tol: float, dtype: str, log_domain: bool, momentum: float) -> np.ndarray:
    source, target, _, _ = arrays(case, dtype)
    return np.asarray(
        _jitted_ott(log_domain, momentum, source.ndim == 3)(source, target, case.reg, tol)
    )


@cache
def _jitted_ott(log_domain: bool, momentum: float, stacked: bool) -> Callable[..., object]:
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.acceleration import Momentum
    from ott.solvers.linear.sinkhorn import Sinkhorn

    def plan(source: np.ndarray, target: np.ndarray, reg: float, tol: float) -> object:
        relaxation = (
            Momentum(value=momentum) if momentum else Momentum(start=20, inner_iterations=5)
        )
        solver = Sinkhorn(
            log_domain, tol, inner_iterations=5, max_iterations=5000, momentum=relaxation
        )
        return solver(LinearProblem(PointCloud(source, target, epsilon=reg))).matrix

    return jax.jit(jax.vmap(plan, (0, 0, None, None)) if stacked else plan)


def run_regot(case: Case, tol: float, method: str) -> np.ndarray:
    import ot
    import regot

    source, target, a, b = arrays(case, "float64")
    cost = ot.dist(target, source).T  # column-major, as regot wants it
    return getattr(regot, method)(cost, a, b, case.reg, tol=tol / np.sqrt(len(b))).plan


def geomloss_potentials(source, target, a, b, reg: float, iterations: float, backend: str) -> tuple:
    """The f and g for which its plan is exp((f + g − C) / reg)."""
    from geomloss import SamplesLoss

    # GeomLoss halves the squared distance, and has a schedule in place of a stopping rule.
    # It gets to the optimum soonest when the schedule stays at the final blur.
    blur = (reg / 2) ** 0.5
    schedule = {"diameter": blur * np.exp(1e-4), "scaling": np.exp(-1e-4 / iterations)}
    loss = SamplesLoss(blur=blur, debias=False, potentials=True, backend=backend, **schedule)
    f, g = (2 * potential.ravel() for potential in loss(a, source, b, target))
    return f + reg * a.log(), g + reg * b.log()


def grid(**axes: tuple) -> list[dict]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


PLAIN_PEERS = {
    "POT": (run_pot, grid(dtype=DTYPES, method=("sinkhorn", "sinkhorn_stabilized"))),
    # A momentum of 0 stands for OTT's adaptive rule.
    "OTT-JAX": (
        run_ott,
        grid(dtype=("float32",), log_domain=(False, True), momentum=(1.7, 1.4, 0)),
    ),
    "regot": (run_regot, grid(method=("sinkhorn_splr", "sinkhorn_lbfgs_dual"))),
}
STACK_PEERS = {
    "POT": (run_pot_batch, grid(dtype=DTYPES, method=("sinkhorn", "log_sinkhorn"))),
    "OTT-JAX": PLAIN_PEERS["OTT-JAX"],
}
LOOP_SETTINGS = grid(dtype=DTYPES, tol=(1e-3, 1e-4), step=(1.0, 3.0, 0.3, 10.0))


def pot_loop(
    source, target, a, b, groups, weights: tuple[float, float, float], step: float, tol: float
) -> Iterator:
    """The paper's Algorithm 1 on `ot.sinkhorn`, for NumPy or torch. `groups` is one-hot."""
    import ot

    xp, (reg, class_reg, time_reg) = ot.backend.get_backend(source), weights
    tiny = 1e-30 if source.itemsize == 4 else 1e-300
    cost, plan = ot.dist(source, target), xp.outer(a, b)
    while True:
        gradient = class_reg * plan / (groups @ xp.sqrt(groups.T @ plan**2 + tiny))
        gradient += 2 * time_reg * (plan @ target / a[:, None] - source) @ target.T
        proximal = step * (cost + gradient) - xp.log(plan + tiny)
        proximal -= xp.min(proximal, axis=1)[:, None]  # keeps POT's kernel from underflowing
        with warnings.catch_warnings(action="ignore"):
            plan = ot.sinkhorn(a, b, proximal, 1 + step * reg, stopThr=tol / len(b) ** 0.5)
        yield plan


def seconds_to_arrive(plans: Iterator, arrived: Callable[..., bool], limit: float) -> float:
    """The time spent making plans until one has arrived. Judging them is not counted."""
    spent = 0.0
    while spent < limit:
        started = time.perf_counter()
        plan = next(plans)
        total = float(plan.sum())  # also waits for a GPU
        spent += time.perf_counter() - started
        if arrived(plan):
            return spent
        if not np.isfinite(total):
            break
    return np.inf
