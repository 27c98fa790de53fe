"""Every method on every data set and seed: serially, in parallel or on a cluster."""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from cdot.datasets.catalogue import Dataset, NameOrPath, as_dataset, by_title, get_dataset
from cdot.datasets.files import Folder
from cdot.datasets.stream import Stream
from cdot.workers import Workers

from .provenance import code_digest
from .registry import as_method, get_method
from .results import Results, write_atomically
from .run import Record, Run, execute, release_stream

# Names go into CSV and Markdown, where none may read as a formula or as markup.
VALID_NAME = re.compile(r"\w[\w .,:=+()/%-]*")


def run_benchmark(
    datasets: Iterable[NameOrPath] | Mapping[str, NameOrPath | Dataset | Stream] | NameOrPath,
    methods: Iterable[str] | Mapping[str, Any],
    seeds: int | Iterable[int] = 3,
    *,
    out: str | os.PathLike[str] | None = None,
    folder: Folder = None,
    jobs: int = 1,
    scheduler: str | None = None,
    threads: int = 1,
    full_matrix: bool | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Results:
    """Run each method on each data set, once for each seed.

    `datasets` and `methods` are names, or map names of your own to objects. In place of a data
    set's name may stand the path of an .npz stream, or of a folder of them. A seed draws the
    stream and seeds the method, so methods are compared on identical streams. A run that fails
    becomes a record like any other. With `out`, each record is saved as it arrives, and a
    later call repeats only the runs whose code, settings or data have changed.

    `jobs` is a number of local processes (-1 for one a core), and `scheduler` the address of a
    Dask cluster. Each run has `threads` threads wherever it is, so all of these agree.
    """
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(map(int, seeds)))
    if not seeds or min(seeds) < 0:
        raise ValueError("Give at least one seed. Seeds must be 0 or more.")
    if threads < 1:
        raise ValueError("threads must be at least 1.")
    workers = Workers(jobs, scheduler)
    if not isinstance(datasets, Mapping):
        datasets = by_title([datasets] if isinstance(datasets, str | os.PathLike) else datasets)
    recipes = _by_name(datasets, "data set", get_dataset, as_dataset)
    entries = _by_name(methods, "method", get_method, as_method)
    code = {name: code_digest(method.estimator) for name, method in entries.items()}
    sweep_id = uuid.uuid4().hex
    runs = [
        Run(sweep_id, data, recipe, name, method, code[name], seed, folder, threads, full_matrix)
        for data, recipe in recipes.items()
        for seed in seeds
        for name, method in entries.items()
    ]
    store = _Store(out)
    records: dict[int, Record] = {}
    tasks = [partial(execute, run, store.read(run)) for run in runs]
    with closing(workers.run(range(len(runs)), tasks.__getitem__, release_stream)) as done:
        for index, result in done:
            record = runs[index].failure(result) if isinstance(result, Exception) else result
            store.write(runs[index], record)
            records[index] = record
            on_record(record)
    results = Results([records[index] for index in range(len(runs))])
    if out is not None:
        results.save(out)
    return results


def _by_name(
    given: Iterable[str] | Mapping[str, Any],
    kind: str,
    find: Callable[[Any], Any],
    wrap: Callable[[Any], Any],
) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        given = {name: name for name in ([given] if isinstance(given, str) else given)}
    if not given:
        raise ValueError(f"Name at least one {kind}.")
    found = {
        name: find(it) if isinstance(it, str | os.PathLike) else wrap(it)
        for name, it in given.items()
    }
    for name in found:
        if not VALID_NAME.fullmatch(name):
            raise ValueError(
                f"The {kind} name {name!r} must start with a letter or a digit, and go on with "
                "these, spaces and _.,:=+()/%- only."
            )
    return found


class _Store:
    """One JSON file a run, under `out/runs`."""

    def __init__(self, out: str | os.PathLike[str] | None) -> None:
        self.folder = None if out is None else Path(out, "runs")
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def read(self, run: Run) -> Record | None:
        try:
            return json.loads((self.folder / run.file_name).read_bytes()) if self.folder else None
        except (FileNotFoundError, ValueError):
            return None

    def write(self, run: Run, record: Record) -> None:
        # A failure, such as a data folder that is absent today, must not replace a result.
        if self.folder and record["status"] == "ok" and not record.get("resumed"):
            write_atomically(self.folder / run.file_name, json.dumps(record))
