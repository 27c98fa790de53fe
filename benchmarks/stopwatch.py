"""The one stopwatch of the benchmark scripts."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def timed(
    run: Callable[[], Result], clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Result]:
    """The seconds that `run` takes, and what it returns."""
    started = clock()
    result = run()
    return clock() - started, result


def best_of_several(measure: Callable[[], float]) -> float:
    """The shortest of up to 9 measurements. It stops once they add up to 0.4 s."""
    times = [measure()]
    while len(times) < 9 and sum(times) < 0.4:
        times.append(measure())
    return min(times)
