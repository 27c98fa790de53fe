"""Watching the memory of a run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

SAMPLE_SECONDS = 0.01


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
