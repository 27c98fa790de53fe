"""Time `cdot.solve` on CUDA against POT's torch back end and GeomLoss, as solver.py does."""

import argparse
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
import solver
import solver_peers as peers
import torch

import cdot


def finished(plan: torch.Tensor) -> torch.Tensor:
    torch.cuda.synchronize()
    return plan


def run_geomloss(source, target, a, b, reg: float, iterations: float) -> torch.Tensor:
    backend = "online" if find_spec("pykeops") else "tensorized"
    f, g = peers.geomloss_potentials(source, target, a, b, reg, iterations, backend)
    f, g = (f - source.square().sum(1)) / reg, (g - target.square().sum(1)) / reg
    return torch.addmm(g, source, target.T, alpha=2 / reg).add_(f[:, None]).exp_()


def compare(case: peers.Case, patience: float) -> str:
    import ot

    source, target, a, b = inputs = [torch.tensor(x).cuda() for x in peers.arrays(case, "float32")]
    weights = case.reg, case.class_reg, case.time_reg

    def run_cdot(tol: float) -> torch.Tensor:
        return finished(cdot.solve(source, target, case.labels, *weights, tol=tol).plan)

    def run_pot(tol: float) -> torch.Tensor:
        cost, threshold = ot.dist(source, target), tol / len(b) ** 0.5
        return finished(ot.sinkhorn(a, b, cost, case.reg, numItermax=20_000, stopThr=threshold))

    optimum = run_cdot(2e-5)

    def arrived(plan: torch.Tensor) -> bool:
        return float((plan - optimum).abs().sum()) <= solver.ACCURACY

    ours = solver.time_to_accuracy(run_cdot, arrived, np.inf)
    limit = patience * ours
    if case.class_reg:
        groups, best = torch.eye(10, device="cuda")[case.labels], np.inf
        for step, tol in product((3.0, 1.0), (1e-3, 1e-4)):
            plans = peers.pot_loop(*inputs, groups, weights, step, tol)
            best = min(best, peers.seconds_to_arrive(plans, arrived, min(limit, best)))
        theirs = {"POT loop": best}
    else:
        geomloss = partial(run_geomloss, *inputs, case.reg)
        theirs = {
            "POT": solver.time_to_accuracy(run_pot, arrived, limit),
            "GeomLoss": solver.time_to_accuracy(
                lambda tol: finished(geomloss(3 / tol**0.5)), arrived, limit
            ),
        }
    return f"{1e3 * ours:.1f} | {solver.against(ours, theirs, limit)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", nargs="+", type=int, default=(10_000, 20_000))
    parser.add_argument("--reg", nargs="+", type=float, default=(0.1, 0.02))
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--patience", type=float, default=8)
    options = parser.parse_args()
    print(
        torch.cuda.get_device_name(), "\nproblem | n x m x d | reg | cdot, ms | peers, ms | ratio"
    )
    problems = {"plain": {}, "full": {"class_reg": 0.1, "time_reg": 1.0}}
    for name, n, d, reg in product(problems, options.points, (2, 64), options.reg):
        case = peers.clustered_case(n, n, d, options.seed, reg=reg, **problems[name])
        print(name, f"{n}x{n}x{d}", reg, compare(case, options.patience), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
