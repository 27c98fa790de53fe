"""Time `cdot.solve` and its peers to the same accuracy: L1 1e-3 from the optimal plan.

Every contender gets the same threads, its faster dtype, its best settings, and the loosest
stopping rule that arrives. Times run from points to plan. It needs the `peers` extra.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import solver_peers as peers
from solver_peers import Case

import cdot

ACCURACY = 1e-3
PROBLEMS = "full", "plain", "floor"
SIZES = "500x50", "500x500", "1000x1000", "2000x2000"
# Settings are searched in full up to this many entries. Larger cases keep the best two.
FULL_SEARCH = 500 * 500
SHORTLIST = 2


def judge(case: Case) -> Callable[[np.ndarray], bool]:
    optimum = peers.run_cdot(case, tol=1e-6, dtype="float64")
    return lambda plan: bool(np.abs(plan - optimum).sum() <= ACCURACY)


def stopwatch(run: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = run()
    return time.perf_counter() - started, result


def best_of_several(measure: Callable[[], float]) -> float:
    times = [measure()]
    while len(times) < 9 and sum(times) < 0.4:
        times.append(measure())
    return min(times)


def time_to_accuracy(run: Callable[..., np.ndarray], arrived: Callable, limit: float) -> float:
    """The time of `run` at the loosest tolerance that arrives, or infinity past the limit."""
    run(1.0)  # compiles
    for tol in peers.TOLERANCES:
        seconds, plan = stopwatch(partial(run, tol))
        if arrived(plan):
            return min(seconds, best_of_several(lambda tol=tol: stopwatch(partial(run, tol))[0]))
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
            default = best_of_several(lambda: stopwatch(partial(peers.run_cdot, case, 1e-4))[0])  # noqa: B023
            limit = max(options.patience * ours, 0.3)
            theirs = time_peers(case, arrived, limit, ranking)
            best, setting = min(theirs.values(), key=lambda entry: entry[0])
            ratios.append((best if np.isfinite(best) else limit) / ours)
            versus = against(ours, {peer: entry[0] for peer, entry in theirs.items()}, limit)
            row = f"{size}x{d}", reg, f"{1e3 * ours:.1f}", f"{1e3 * default:.1f}", versus, setting
            print(*row, sep=" | ", flush=True)
    print(f"least ratio {min(ratios):.1f}, geometric mean {np.exp(np.log(ratios).mean()):.1f}")


def report_floor(options: argparse.Namespace) -> None:
    print("\nfloor: n x m x d | one outer iteration, ms | one product and one exp, ms | ratio")
    weights = {"reg": 0.1, "class_reg": options.class_reg, "time_reg": options.time_reg}
    for d, size in product(options.dimensions, options.sizes):
        n, m = map(int, size.split("x"))
        case = peers.clustered_case(n, m, d, options.seed, **weights)
        source, target, _, _ = peers.arrays(case, "float32")
        buffer = np.zeros((n, m), "float32")

        def iteration(clouds=(source, target), labels=case.labels) -> float:
            return np.diff(cdot.solve(*clouds, labels, **weights).trace.seconds).mean()

        def floor(source=source, target=target, buffer=buffer) -> float:
            return stopwatch(lambda: np.exp(np.matmul(source, target.T, out=buffer), out=buffer))[0]

        ours, least = best_of_several(iteration), best_of_several(floor)
        print(f"{size}x{d} | {1e3 * ours:.2f} | {1e3 * least:.2f} | {ours / least:.1f}", flush=True)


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
        if name == "floor":
            report_floor(options)
        else:
            report(name, options)


if __name__ == "__main__":
    main()
