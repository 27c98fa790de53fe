"""Limiting the threads of a run, and watching its memory."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
from threadpoolctl import threadpool_limits

SAMPLE_SECONDS = 0.01


@contextmanager
def limited_threads(n_threads: int) -> Iterator[None]:
    """Sums round differently on different numbers of threads, so every run fixes the number."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        undo.enter_context(threadpool_limits(n_threads))
        yield


@contextmanager
def watching_memory() -> Iterator[dict[str, float]]:
    """Yield a dict that, on exit, holds the process's peak resident memory and its rise."""
    process, finished = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not finished.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    usage: dict[str, float] = {}
    try:
        yield usage
    finally:
        finished.set()
        watcher.join()
        peak = max(peak, process.memory_info().rss)
        usage.update(peak_memory_mb=peak / 1e6, added_memory_mb=(peak - start) / 1e6)
