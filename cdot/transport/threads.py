"""Share a loop over rows among as many threads as BLAS is allowed."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

ROWS_PER_PARTIAL_SUM = 64
_ENTRIES_PER_THREAD = 100_000
_WORTH_BORROWING = 100_000

_threads = ContextVar("threads", default=1)
_borrowed = threading.Lock()


@contextmanager
def borrowing_blas_threads(entries: int) -> Iterator[None]:
    """Hold BLAS to one thread, and give its allowance to `share_out`.

    BLAS's own threads spin between calls, on the very cores that the compiled loops need.
    """
    if entries < _WORTH_BORROWING or not _borrowed.acquire(blocking=False):
        yield
        return
    try:
        allowed = _allowance()
        with _libraries("blas").limit(limits=1), _using(allowed):
            yield
    finally:
        _borrowed.release()


def _allowance() -> int:
    """BLAS's threads. Apple's Accelerate cannot be asked, so OpenMP's and its own limit count."""
    # The most, since some packages bring along a BLAS that was built without threads.
    if counts := [library.num_threads for library in _libraries("blas").lib_controllers]:
        return max(counts)
    counts = [library.num_threads for library in _libraries("openmp").lib_controllers]
    settings = (os.environ.get(f"{name}_THREADS", "") for name in ("VECLIB_MAXIMUM", "OMP_NUM"))
    counts += [int(setting) for setting in settings if setting.isdecimal()]
    return min(filter(None, [*counts, os.cpu_count()]), default=1)


@contextmanager
def _using(threads: int) -> Iterator[None]:
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def share_out(loop: Callable[..., Any], count: int, work: int, *arguments: Any) -> Any:
    """Run `loop` over range(count), in threads where that pays, and add up what it returns."""
    threads = min(_threads.get(), work // _ENTRIES_PER_THREAD)
    if threads < 2:
        return loop(0, count, *arguments)
    helpers = _helpers(os.getpid()).hire(threads - 1)
    # Shares start where partial sums do, so that the number of threads hardly touches rounding.
    share = math.ceil(count / (1 + len(helpers)) / ROWS_PER_PARTIAL_SUM) * ROWS_PER_PARTIAL_SUM
    replies: list[SimpleQueue] = []
    for helper, start in zip(helpers, range(share, count, share), strict=False):
        replies.append(SimpleQueue())
        helper.put((partial(loop, start, min(start + share, count), *arguments), replies[-1]))
    total = loop(0, min(share, count), *arguments)
    for reply in replies:
        if isinstance(part := reply.get(), BaseException):
            raise part
        total = total + part
    return total


class _Helpers(list[SimpleQueue]):
    """Daemon threads, each behind its own queue.

    The standard pool refuses work once the main thread has returned, and Numba's pools abort
    after a fork or when two threads call them at once.
    """

    def hire(self, count: int) -> list[SimpleQueue]:
        while len(self) < count:
            tasks: SimpleQueue = SimpleQueue()
            try:
                threading.Thread(target=_serve, args=[tasks], name="cdot", daemon=True).start()
            except RuntimeError:  # Python 3.12 starts no thread after the main one has returned
                break
            self.append(tasks)
        return self[:count]


def _serve(tasks: SimpleQueue) -> None:
    while True:
        _answer(*tasks.get())


def _answer(task: Callable[[], Any], reply: SimpleQueue) -> None:
    try:
        reply.put(task())
    except BaseException as error:
        reply.put(error)


@cache
def _libraries(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)


@cache
def _helpers(process: int) -> _Helpers:
    """A set for each process, since threads do not survive a fork."""
    return _Helpers()
