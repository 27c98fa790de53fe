"""Time the matrix-free solve. It needs the `peers` extra, and a C++ compiler for KeOps.

`full`: its time for each entry, its peak memory and its answer, against a dense solve.
`plain`: against OTT-JAX's online mode and GeomLoss with KeOps, to a marginal error of 1e-3 in L1.
Each peer has the setting that was fastest on a small problem, and runs in a process of its own
that is stopped at its time limit. Compiling is not timed.
"""

import argparse
import multiprocessing
import resource
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import solver_peers as peers
from stopwatch import timed

import cdot

ERROR, DENSE_POINTS, TRIAL_POINTS = 1e-3, 6000, 1000
FULL = {"reg": 0.1, "class_reg": 0.1, "time_reg": 1.0}


def clouds(case: peers.Case, device: str) -> tuple[Any, ...]:
    arrays = peers.arrays(case, "float32")
    if device == "cpu":
        return arrays
    import torch

    return tuple(torch.tensor(array, device=device) for array in arrays)


def run_cdot(case: peers.Case, device: str, **options: Any) -> tuple[float, cdot.Solution]:
    weights = case.reg, case.class_reg, case.time_reg
    return timed(partial(cdot.solve, *clouds(case, device)[:2], case.labels, *weights, **options))


def report_full(options: argparse.Namespace) -> None:
    draw = partial(peers.clustered_case, d=16, seed=options.seed, **FULL)
    for memory in None, 0:
        run_cdot(
            draw(7000, 7000) if memory == 0 else draw(400, 400),
            options.device,
            memory=memory,
            tol=0.1,
        )
    points = options.points or 100_000
    budget = 0 if options.device != "cpu" or points < 30_000 else None
    seconds, large = run_cdot(draw(points, points), options.device, memory=budget, progress=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{points:,} a side: {seconds:.1f} s, {peak:.2f} GB, {large.trace.passes[-1]} passes,",
        large,
    )
    small = draw(DENSE_POINTS, DENSE_POINTS)
    dense_seconds, dense = min(
        (run_cdot(small, options.device) for _ in range(2)), key=lambda r: r[0]
    )
    apart = abs(run_cdot(small, options.device, memory=0)[1].mapped - dense.mapped).max()
    each, dense_each = 1e9 * seconds / points**2, 1e9 * dense_seconds / DENSE_POINTS**2
    print(f"ns an entry: {each:.2f}, dense {dense_each:.2f}, ratio {each / dense_each:.2f}")
    print(f"mapped points at {DENSE_POINTS:,} a side are at most {apart:.1e} apart")
    print("objective, in %.1f s: %.6f" % timed(lambda: large.objective))  # noqa: UP031
    print("gap, in %.1f s: %.1e" % timed(lambda: large.gap), flush=True)  # noqa: UP031


def ott(case: peers.Case, device: str, momentum: float, batch: int) -> Callable[[], tuple]:
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.acceleration import Momentum
    from ott.solvers.linear.sinkhorn import Sinkhorn

    def potentials(source: np.ndarray, target: np.ndarray) -> tuple:
        solver = Sinkhorn(threshold=ERROR, inner_iterations=3, momentum=Momentum(value=momentum))
        geometry = PointCloud(source, target, epsilon=case.reg, batch_size=batch)
        return solver(LinearProblem(geometry)).potentials

    points = peers.arrays(case, "float32")[:2]
    program = jax.jit(potentials).lower(*points).compile()
    return lambda: tuple(map(np.asarray, program(*points)))


def geomloss(case: peers.Case, device: str, iterations: int) -> Callable[[], tuple]:
    import torch

    source, target, a, b = (torch.as_tensor(array) for array in clouds(case, device))

    def potentials(rows: slice = slice(None)) -> tuple:
        inputs = source[rows], target[rows], a[rows], b[rows]
        f, g = peers.geomloss_potentials(*inputs, case.reg, iterations, "online")
        return f.cpu().numpy(), g.cpu().numpy()

    potentials(slice(100))
    return potentials


PEERS = {
    "OTT-JAX": (ott, peers.grid(momentum=(1.4, 1.7, 1.0), batch=(64, 512))),
    "GeomLoss": (geomloss, peers.grid(iterations=(15, 25, 40, 60, 90, 140, 200, 300, 500))),
}


def marginal_error(case: peers.Case, device: str, f: np.ndarray, g: np.ndarray) -> float:
    """Of the worse marginal of exp((f + g − C) / reg)."""
    import torch

    source, target, f, g = (
        torch.tensor(x).float().to(device) for x in (case.source, case.target, f, g)
    )
    f, g = (f - source.square().sum(1)) / case.reg, (g - target.square().sum(1)) / case.reg
    rows, columns = [], 0 * g.double()
    for block, offsets in zip(source.split(200), f.split(200), strict=True):
        plan = torch.addmm(g, block, target.T, alpha=2 / case.reg).add_(offsets[:, None]).exp_()
        rows.append(plan.sum(1))
        columns += plan.sum(0)
    return max(float((sums - 1 / len(sums)).abs().sum()) for sums in (torch.cat(rows), columns))


def best_setting(name: str, case: peers.Case, device: str) -> tuple[float, dict]:
    prepare, settings = PEERS[name]
    best = np.inf, settings[-1]
    for setting in settings:
        seconds, potentials = timed(prepare(case, device, **setting))
        if seconds < best[0] and marginal_error(case, device, *potentials) <= 2 * ERROR:
            best = seconds, setting
            if name == "GeomLoss":  # more iterations only take longer
                break
    return best


def in_child(name: str, case: peers.Case, device: str, setting: dict, pipe: Any) -> None:
    run = PEERS[name][0](case, device, **setting)
    pipe.send("compiled")
    pipe.send(timed(run))


def within(limit: float, name: str, case: peers.Case, device: str, setting: dict) -> str:
    context = multiprocessing.get_context("spawn")
    pipe, childs_end = context.Pipe()
    child = context.Process(target=in_child, args=(name, case, device, setting, childs_end))
    child.start()
    childs_end.close()
    pipe.recv()
    result = pipe.recv() if pipe.poll(limit) else None
    child.kill()
    if result is None:
        return f"not there in {limit:.1f} s"
    return f"{result[0]:.2f} s, error {marginal_error(case, device, *result[1]):.1e}"


def report_plain(options: argparse.Namespace) -> None:
    points, device = options.points or 50_000, options.device
    for d in 3, 64:
        trial, case = (
            peers.clustered_case(n, n, d, options.seed, reg=0.1) for n in (TRIAL_POINTS, points)
        )
        # The solver holds the marginals to half of tol.
        solve = partial(run_cdot, device=device, tol=2 * ERROR, memory=0)
        small = min(solve(trial)[0] for _ in range(2))
        solve(peers.clustered_case(7000, 7000, d, 0, reg=0.1))
        seconds, solution = solve(case)
        potentials = (np.array(potential.tolist()) for potential in solution.potentials)
        error = marginal_error(case, device, *potentials)
        print(
            f"d = {d}: cdot {seconds:.2f} s, error {error:.1e}, {solution.trace.passes[-1]} passes"
        )
        for name in options.peers:
            theirs, setting = best_setting(name, trial, device)
            verdict = within(options.patience * seconds, name, case, device, setting)
            print(
                f"  {name} {setting}: {verdict}; {theirs / small:.0f}x at {TRIAL_POINTS:,}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=["full", "plain"])
    parser.add_argument("--points", type=int, help="a side; 100,000 for full and 50,000 for plain")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--patience", type=float, default=4, help="in multiples of cdot's time")
    options = parser.parse_args()
    {"full": report_full, "plain": report_plain}[options.problem](options)


if __name__ == "__main__":
    main()
