"""Where tasks execute: in this process, in joblib's, or on a Dask cluster."""

import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Key = TypeVar("Key")
Result = TypeVar("Result")
Finished = Generator[tuple[Key, Result | Exception], None, None]
# Makes a key's task, which must pickle. It is asked only when a worker is nearly free.
Tasks = Callable[[Key], Callable[[], Result]]

CONNECT_SECONDS = 10
# The tasks that wait on a cluster, beyond two a thread. They make an adaptive one grow.
BACKLOG = 16

# Thread limits, warning filters, memory and torch's generator all belong to the process, so the
# threads of a Dask worker take turns.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Workers:
    """`jobs` local processes (-1 for one a core), or else the Dask cluster at `scheduler`."""

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.jobs, Integral) or self.jobs == 0:
            raise ValueError(
                f"jobs must not be {self.jobs!r}. It counts processes, and -1 uses every core."
            )

    def run(
        self,
        keys: Iterable[Key],
        tasks: Tasks[Key, Result],
        release: Callable[[], None] | None = None,
    ) -> Finished[Key, Result]:
        """Each key with its result, as they finish, or with the error if its worker died.

        `release` frees what the tasks have cached, here or on each of a cluster's workers.
        """
        if self.scheduler:
            yield from _on_cluster(iter(keys), tasks, self.scheduler, release)
            return
        try:
            yield from _on_this_machine(iter(keys), tasks, self.jobs)
        finally:
            if release:
                release()


@contextmanager
def limited_threads(n_threads: int) -> Iterator[None]:
    """Sums round differently on different numbers of threads, so every task fixes the number."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=n_threads))
        yield


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small task, and only an import adds one."""
    return ThreadpoolController()


def _on_this_machine(keys: Iterator[Key], tasks: Tasks[Key, Result], jobs: int) -> Finished:
    started: dict[Key, None] = {}
    while True:
        try:
            for key, result in _in_parallel(
                (started.setdefault(key) or key for key in keys), tasks, jobs
            ):
                del started[key]
                yield key, result
            return
        except Exception:
            if not started:
                raise
        # One death ends the whole pool. Running its tasks singly shows which caused it.
        for key in started:
            try:
                yield from _in_parallel([key], tasks, jobs)
            except Exception as error:
                yield key, error
        started.clear()


def _in_parallel(keys: Iterable[Key], tasks: Tasks[Key, Result], jobs: int) -> Finished:
    from .tracking.filters import keeping_filters  # here, since a worker may need no model

    # By default, each large array would stay in shared memory until the last task ended.
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with keeping_filters():
        # joblib replaces a worker that has grown, as one does on importing torch, and warns of it.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield from parallel(joblib.delayed(_execute)(key, tasks(key)) for key in keys)


def _on_cluster(
    keys: Iterator[Key], tasks: Tasks[Key, Result], scheduler: str, release: Callable | None
) -> Finished:
    # Dask's own futures, since joblib's Dask backend waits for ever on a task that kills a worker.
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ImportError('A scheduler needs Dask: pip install ".[cluster]"') from error

    with Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        numbered, finished = enumerate(keys), as_completed(loop=client.loop)
        pending: dict[Any, Key] = {}
        while True:
            room = BACKLOG + 2 * sum(client.nthreads().values()) - len(pending)
            for index, key in islice(numbered, max(room, 0)):
                task = partial(_execute, key, tasks(key))
                future = client.submit(task, pure=False, priority=-index)
                pending[future] = key
                finished.add(future)
            if not pending:
                break
            key = pending.pop(future := next(finished))
            try:
                result = future.result()[1]
            except Exception as error:
                result = error
            yield key, result
        if release:
            with suppress(OSError, RuntimeError):  # all is in, even if the cluster has gone
                client.run(release, on_error="ignore")


def _execute(key: Key, task: Callable[[], Result]) -> tuple[Key, Result]:
    with _one_at_a_time:
        return key, task()
