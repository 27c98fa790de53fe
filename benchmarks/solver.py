"""Time `cdot.solve` and its peers to the same accuracy: L1 1e-3 from the optimal plan.

Every contender gets the same threads, its faster dtype, its best settings, and the loosest
stopping rule that arrives. Times run from points to plan. It needs the `peers` extra.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import solver_peers as peers
from solver_peers import Case
from stopwatch import best_of_several, timed

import cdot

ACCURACY = 1e-3
PROBLEMS = "full", "plain", "stack", "iteration"
SIZES = "500x50", "500x500", "1000x1000", "2000x2000"
# Settings are searched in full up to this many entries. Larger cases keep the best two.
FULL_SEARCH = 500 * 500
SHORTLIST = 2


def judge(case: Case) -> Callable[[np.ndarray], bool]:
    optimum = peers.run_cdot(case, tol=1e-6, dtype="float64")
    return lambda plan: bool(np.abs(plan - optimum).sum((-2, -1)).max() <= ACCURACY)


def time_to_accuracy(run: Callable[..., np.ndarray], arrived: Callable, limit: float) -> float:
    """The time of `run` at the loosest tolerance that arrives, or infinity past the limit."""
    run(1.0)  # compiles
    for tol in peers.TOLERANCES:
        seconds, plan = timed(partial(run, tol))
        if arrived(plan):
            return min(seconds, best_of_several(lambda tol=tol: timed(partial(run, tol))[0]))
        if seconds > limit or not np.isfinite(float(plan.sum())):
            break
    return np.inf


def fastest(
    measure: Callable[[dict, float], float], settings: list[dict], case: Case, limit: float
) -> tuple[float, dict]:
    """The best time and setting. It leaves `settings` best first, for the next size."""
    searching = len(case.source) * len(case.target) <= FULL_SEARCH
    times: list[float] = []
    for setting in settings if searching else settings[:SHORTLIST]:
        times.append(measure(setting, min([limit, *(2 * seconds for seconds in times)])))
    settings[: len(times)] = [settings[i] for i in np.argsort(times, kind="stable")]
    return min(times), settings[0]


def time_plain(case: Case, arrived: Callable, limit: float, ranking: dict) -> dict:
    def measure(run: Callable, setting: dict, limit: float) -> float:
        return time_to_accuracy(partial(run, case, **setting), arrived, limit)

    return {
        name: fastest(partial(measure, run), ranking.setdefault(name, list(settings)), case, limit)
        for name, (run, settings) in peers.PLAIN_PEERS.items()
    }


def time_full(case: Case, arrived: Callable, limit: float, ranking: dict) -> dict:
    def measure(setting: dict, limit: float) -> float:
        dtype, weights = setting["dtype"], (case.reg, case.class_reg, case.time_reg)
        inputs = *peers.arrays(case, dtype), np.eye(10, dtype=dtype)[case.labels], weights
        loop = partial(peers.pot_loop, *inputs, setting["step"], setting["tol"])
        return best_of_several(lambda: peers.seconds_to_arrive(loop(), arrived, limit))

    settings = ranking.setdefault("POT loop", list(peers.LOOP_SETTINGS))
    return {"POT loop": fastest(measure, settings, case, limit)}


def against(ours: float, theirs: dict[str, float], limit: float) -> str:
    """The peers' milliseconds and the best one's ratio to ours; > marks one that never arrived."""

    def show(seconds: float, unit: float) -> str:
        return f"{seconds / unit:.1f}" if np.isfinite(seconds) else f">{limit / unit:.0f}"

    times = ", ".join(f"{peer} {show(seconds, 1e-3)}" for peer, seconds in theirs.items())
    return f"{times} | {show(min(theirs.values()), ours)}"


def report(name: str, options: argparse.Namespace) -> None:
    time_peers = time_full if name == "full" else time_plain
    weights = (
        {"class_reg": options.class_reg, "time_reg": options.time_reg} if name == "full" else {}
    )
    print(
        f"\n{name}: n x m x d | reg | cdot, ms | cdot at default tol | peers, ms | ratio | settings"
    )
    ratios = []
    for d, reg in product(options.dimensions, options.reg):
        ranking: dict = {}
        for size in options.sizes:
            n, m = map(int, size.split("x"))
            case = peers.clustered_case(n, m, d, options.seed, reg=reg, **weights)
            arrived = judge(case)
            ours = time_to_accuracy(partial(peers.run_cdot, case), arrived, np.inf)
            default = best_of_several(lambda: timed(partial(peers.run_cdot, case, 1e-4))[0])  # noqa: B023
            limit = max(options.patience * ours, 0.3)
            theirs = time_peers(case, arrived, limit, ranking)
            best, setting = min(theirs.values(), key=lambda entry: entry[0])
            ratios.append((best if np.isfinite(best) else limit) / ours)
            versus = against(ours, {peer: entry[0] for peer, entry in theirs.items()}, limit)
            row = f"{size}x{d}", reg, f"{1e3 * ours:.1f}", f"{1e3 * default:.1f}", versus, setting
            print(*row, sep=" | ", flush=True)
    print(f"least ratio {min(ratios):.1f}, geometric mean {np.exp(np.log(ratios).mean()):.1f}")


def report_stack(options: argparse.Namespace) -> None:
    print("\nstack of 1,000: n x m x d | reg | cdot, ms | peers, ms | ratio")
    for d, reg in product(options.dimensions, options.reg):
        cases = [peers.clustered_case(50, 50, d, options.seed + k, reg=reg) for k in range(1000)]
        stacks = np.array([(case.source, case.target) for case in cases]).swapaxes(0, 1)
        case = Case(*stacks, labels=None, reg=reg)
        arrived = judge(case)
        ours = time_to_accuracy(partial(peers.run_cdot, case), arrived, np.inf)
        limit, theirs = options.patience * ours, {}
        for name, (run, settings) in peers.STACK_PEERS.items():
            theirs[name] = np.inf
            for setting in settings:
                patience = min(limit, theirs[name])
                seconds = time_to_accuracy(partial(run, case, **setting), arrived, patience)
                theirs[name] = min(theirs[name], seconds)
        print(f"50x50x{d} | {reg} | {1e3 * ours:.1f} | {against(ours, theirs, limit)}", flush=True)


class Ridge:
    """A user's regularizer that counts its own seconds."""

    def __init__(self, weight: float) -> None:
        self.weight, self.seconds = weight, 0.0

    def value(self, plan: np.ndarray) -> float:
        return self._timed(lambda: self.weight * np.vdot(plan, plan))

    def gradient(self, plan: np.ndarray) -> np.ndarray:
        return self._timed(lambda: 2 * self.weight * plan)

    def _timed(self, run: Callable) -> np.ndarray:
        seconds, result = timed(run)
        self.seconds += seconds
        return result


def report_iteration(options: argparse.Namespace) -> None:
    print(
        "\niteration: n x m x d | forward-backward, ms | CGS over it | with a regularizer over it"
    )
    weights = {"reg": 0.1, "class_reg": options.class_reg, "time_reg": options.time_reg}

    def iteration(case: Case, regularizer: Ridge | None = None, **method: str) -> float:
        clouds = peers.arrays(case, "float32")[:2]
        trace = cdot.solve(*clouds, case.labels, **weights, regularizer=regularizer, **method).trace
        return (trace.seconds[-1] - getattr(regularizer, "seconds", 0)) / len(trace.seconds)

    for d, size in product(options.dimensions, options.sizes):
        n, m = map(int, size.split("x"))
        run = partial(iteration, peers.clustered_case(n, m, d, options.seed, **weights))
        runs = run, partial(run, method="cgs"), lambda run=run, weight=n: run(Ridge(weight))
        own, cgs, user = (best_of_several(run) for run in runs)
        print(f"{size}x{d} | {1e3 * own:.2f} | {cgs / own:.1f} | {user / own:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="smallest first")
    parser.add_argument("--dimensions", nargs="+", type=int, default=(2, 64))
    parser.add_argument("--reg", nargs="+", type=float, default=(0.1, 0.02))
    parser.add_argument("--class-reg", type=float, default=0.1)
    parser.add_argument("--time-reg", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument(
        "--patience",
        type=float,
        default=60,
        help="a peer's time limit, in multiples of cdot's time",
    )
    options = parser.parse_args()
    for name in options.problems:
        reports = {"stack": report_stack, "iteration": report_iteration}
        reports.get(name, partial(report, name))(options)


if __name__ == "__main__":
    main()
