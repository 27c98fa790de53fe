"""Share a loop over rows among the cores."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

ROWS_PER_PARTIAL_SUM = 64
_ENTRIES_PER_THREAD = 400_000
_WORTH_HOLDING_BLAS = 100_000
_blas_is_held = threading.Lock()


def share_out(loop: Callable[..., Any], count: int, work: int, *arguments: Any) -> Any:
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


@contextmanager
def single_threaded_blas(entries: int) -> Iterator[None]:
    """Leave the cores to `share_out`: BLAS's threads spin between calls, and move rows' caches."""
    if entries < _WORTH_HOLDING_BLAS or not _blas_is_held.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_is_held.release()


_thread_pools = cache(ThreadpoolController)


@cache
def thread_count() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork.

    Numba's own pools abort after a fork, or when two threads call them at once.
    """
    return ThreadPoolExecutor(max(thread_count() - 1, 1), thread_name_prefix="cdot")
