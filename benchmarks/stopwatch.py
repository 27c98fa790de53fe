"""The one stopwatch of the benchmark scripts."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
# `cdot adapt` exits with 3 if it wrote its output but the tracking is uncertain.
FINISHED = (0, 3)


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


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def timed_process(command: Sequence[str], folder: Path | None = None, **variables: str) -> Usage:
    """Run `command` in `folder`, with more environment `variables`, and drop its output."""

    def run() -> Any:
        options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "env": os.environ | variables}
        return os.wait4(subprocess.Popen(command, cwd=folder, **options).pid, 0)

    seconds, (_, status, usage) = timed(run)
    if os.waitstatus_to_exitcode(status) not in FINISHED:
        sys.exit(f"This command failed: {shlex.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, peak)
