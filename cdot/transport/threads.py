"""Share a loop over rows among the cores."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba

ROWS_PER_PARTIAL_SUM = 64
_ENTRIES_PER_THREAD = 400_000


def share_out(loop: Callable[..., Any], count: int, work: int, arguments: tuple) -> Any:
    """Run `loop` over range(count), in threads where that pays, and add up what it returns."""
    threads = min(thread_count(), work // _ENTRIES_PER_THREAD)
    if threads < 2:
        return loop(0, count, *arguments)
    # Shares start where partial sums do, so that the number of threads hardly touches rounding.
    share = math.ceil(count / threads / ROWS_PER_PARTIAL_SUM) * ROWS_PER_PARTIAL_SUM
    others = [
        _pool(os.getpid()).submit(loop, start, min(start + share, count), *arguments)
        for start in range(share, count, share)
    ]
    own = loop(0, min(share, count), *arguments)
    return sum((other.result() for other in others), own)


@cache
def thread_count() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork.

    Numba's own pools abort after a fork, or when two threads call them at once.
    """
    return ThreadPoolExecutor(max(thread_count() - 1, 1), thread_name_prefix="cdot")
