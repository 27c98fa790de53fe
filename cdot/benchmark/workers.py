"""Where runs execute. `execute` catches a method's errors; these catch a worker's death."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial

import joblib

from .run import Record, Run, execute, release_stream

# Numbered runs, each with the record that an earlier sweep saved for it.
Tasks = dict[int, tuple[Run, Record | None]]
Finished = Generator[tuple[int, Record], None, None]

CONNECT_SECONDS = 10


def on_this_machine(tasks: Tasks, jobs: int) -> Finished:
    pending = dict(tasks)
    try:
        for index, record in _in_parallel(tasks, jobs):
            del pending[index]
            yield index, record
    except Exception:
        # One death ends the whole pool. Running the rest singly shows which run caused it.
        for index, task in pending.items():
            try:
                yield from _in_parallel({index: task}, jobs)
            except Exception as error:
                yield index, task[0].failure(error)
    finally:
        release_stream()


def on_cluster(tasks: Tasks, scheduler: str) -> Finished:
    # Dask's own futures, because joblib's Dask backend waits for ever on a run that kills a worker.
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ImportError('A scheduler needs Dask: pip install ".[cluster]"') from error

    with Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        numbers = {
            client.submit(partial(execute, *task), pure=False, priority=-index): index
            for index, task in tasks.items()
        }
        for future in as_completed(numbers, loop=client.loop):
            index = numbers[future]
            try:
                record = future.result()
            except Exception as error:
                record = tasks[index][0].failure(error)
            yield index, record
        with suppress(OSError, RuntimeError):  # the records are in, even if the cluster has gone
            client.run(release_stream, on_error="ignore")


def _in_parallel(tasks: Tasks, jobs: int) -> Iterator[tuple[int, Record]]:
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown, as one does on importing torch, and warns of it.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield from parallel(joblib.delayed(_execute_numbered)(i, *t) for i, t in tasks.items())


def _execute_numbered(index: int, run: Run, saved: Record | None) -> tuple[int, Record]:
    return index, execute(run, saved)
